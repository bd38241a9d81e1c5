/* What the files of the stand-ins share. One lock guards all of it. */
#pragma once

#include "base/list.h"
#include "cuda/stand_in.h"

enum {
	ERROR_INVALID_VALUE = 1,
	ERROR_INVALID_DEVICE = 101,
	ERROR_NOT_FOUND = 500,
	ERROR_ILLEGAL_ADDRESS = 700,
	ERROR_CONTEXT_IS_DESTROYED = 709,
	ERROR_UNKNOWN = 999,
};

/* Each function is defined under its plain name and exported under the library's. */
#define CUDA_EXPORT(name, suffix, ...) unsigned name(__VA_ARGS__) __asm__(#name suffix);
CUDA_FUNCTIONS(CUDA_EXPORT)
CUDA_TEST_FUNCTIONS(CUDA_EXPORT)

struct CUctx_st {
	unsigned long long id;
	int ordinal;
	bool active;
};

_Noreturn void rule_broken(const char *rule);
#define RULE(holds, rule) ((holds) ? (void)0 : rule_broken(rule))

/* Opens every call: takes the lock until the function returns, and sets `fault`. */
#define CALL()                                                                                     \
	__attribute__((cleanup(call_end), unused)) enum stand_in_fault fault = call_begin(__func__)
enum stand_in_fault call_begin(const char *name);
void call_end(const enum stand_in_fault *fault);

/* The CUresult of a fault, or of work on a GPU that an earlier one has killed. */
unsigned fault_result(enum stand_in_fault fault);
unsigned work_result(enum stand_in_fault fault);

struct CUctx_st *current_context(void); /* there must be one */

/* Where the bytes of a range really are. It must lie in one allocation of the current context. */
char *device_bytes(cuda_address address, size_t size);
void count_registration(cuda_address address, int change);
bool is_pinned(const void *bytes, size_t size);
void memory_reset(const struct CUctx_st *context);

void streams_finish(const struct CUctx_st *context);
bool streams_touch(const void *bytes, size_t size); /* by work that is still queued */
void streams_reset(const struct CUctx_st *context);
