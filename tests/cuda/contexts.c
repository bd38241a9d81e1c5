/* The stand-in driver's start, faults and contexts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/inside.h"

struct stand_in stand_in;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t process;
static struct CUctx_st primaries[2];
static _Thread_local struct CUctx_st *stack[8];
static _Thread_local unsigned depth;

void rule_broken(const char *rule)
{
	fprintf(stderr, "a rule of CUDA was broken: %s\n", rule);
	abort();
}

enum stand_in_fault call_begin(const char *name)
{
	RULE(process || !strcmp(name, "cuInit"), "cuInit comes first");
	RULE(!process || process == getpid(), "no call may follow a fork");
	pthread_mutex_lock(&lock);
	enum stand_in_fault fault = stand_in.fault;
	if (!fault || (stand_in.fault_call && strcmp(name, stand_in.fault_call)) ||
	    stand_in.spared--)
		return FAULT_NONE;
	stand_in.fault = FAULT_NONE;
	stand_in.dead |= fault == FAULT_DEAD;
	return fault;
}

void call_end(const enum stand_in_fault *fault)
{
	(void)fault;
	pthread_mutex_unlock(&lock);
}

unsigned fault_result(enum stand_in_fault fault)
{
	return fault == FAULT_NO_MEMORY ? NV_CUDA_ERROR_OUT_OF_MEMORY
	       : fault == FAULT_DEAD    ? ERROR_ILLEGAL_ADDRESS
	       : fault                  ? ERROR_UNKNOWN
	                                : 0;
}

unsigned work_result(enum stand_in_fault fault)
{
	return stand_in.dead ? ERROR_ILLEGAL_ADDRESS : fault_result(fault);
}

unsigned cuInit(unsigned flags)
{
	if (process && process != getpid())
		return NV_CUDA_ERROR_NOT_INITIALIZED;
	CALL();
	RULE(!flags, "cuInit has no flags");
	if (!fault && !process)
		process = getpid();
	return fault_result(fault);
}

unsigned cuGetErrorName(unsigned result, const char **name)
{
	*name = result == NV_CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
	        : result == ERROR_ILLEGAL_ADDRESS     ? "CUDA_ERROR_ILLEGAL_ADDRESS"
	                                              : NULL;
	return *name ? 0 : ERROR_INVALID_VALUE;
}

unsigned cuGetErrorString(unsigned result, const char **text)
{
	*text = result == NV_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : NULL;
	return *text ? 0 : ERROR_INVALID_VALUE;
}

unsigned cuDeviceGetCount(int *count)
{
	*count = COUNT_OF(primaries);
	return 0;
}

/* A device's handle need not be its ordinal. */
enum {
	first_handle = 40
};

unsigned cuDeviceGet(int *device, int ordinal)
{
	CALL();
	if (fault || ordinal < 0 || ordinal >= (int)COUNT_OF(primaries))
		return fault ? fault_result(fault) : ERROR_INVALID_DEVICE;
	*device = first_handle + ordinal;
	return 0;
}

static struct CUctx_st *primary_of(int device)
{
	RULE((unsigned)(device - first_handle) < COUNT_OF(primaries), "cuDeviceGet names a device");
	return &primaries[device - first_handle];
}

unsigned cuDevicePrimaryCtxRetain(struct CUctx_st **context, int device)
{
	static unsigned long long last_id;
	CALL();
	if (fault)
		return fault_result(fault);
	*context = primary_of(device);
	if (!(*context)->active)
		**context = (struct CUctx_st){++last_id, device - first_handle, true};
	return 0;
}

unsigned cuDevicePrimaryCtxReset(int device)
{
	CALL();
	struct CUctx_st *context = primary_of(device);
	streams_reset(context);
	memory_reset(context);
	context->active = false;
	return 0;
}

unsigned cuCtxGetId(struct CUctx_st *context, unsigned long long *id)
{
	CALL();
	if (fault || !context->active)
		return fault ? fault_result(fault) : ERROR_CONTEXT_IS_DESTROYED;
	*id = context->id;
	return 0;
}

struct CUctx_st *current_context(void)
{
	RULE(depth && stack[depth - 1]->active, "a live context must be current");
	return stack[depth - 1];
}

unsigned cuCtxPushCurrent(struct CUctx_st *context)
{
	CALL();
	RULE(context && depth < COUNT_OF(stack), "every push has its pop");
	if (!fault)
		stack[depth++] = context;
	return fault_result(fault);
}

/* Like all that undoes something, it acts even when it reports an error. */
unsigned cuCtxPopCurrent(struct CUctx_st **context)
{
	CALL();
	RULE(depth, "every pop has its push");
	*context = stack[--depth];
	return fault_result(fault);
}

unsigned cuCtxGetCurrent(struct CUctx_st **context)
{
	*context = depth ? stack[depth - 1] : NULL;
	return 0;
}

unsigned cuCtxSetCurrent(struct CUctx_st *context)
{
	RULE(depth <= 1, "the library left its context on the stack");
	stack[0] = context;
	depth = context != NULL;
	return 0;
}

unsigned cuCtxSynchronize(void)
{
	CALL();
	if (!fault)
		streams_finish(current_context());
	return work_result(fault);
}
