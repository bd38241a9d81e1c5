/*
 * Plays the program that owns the GPU. With STOKER_TEST_GPU=1 that is a real one, and otherwise the
 * stand-in.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "cuda/stand_in.h"
#include "device/device.h"
#include "unit.h"

#define RIG_MEMBER(name, suffix, ...) unsigned (*(name))(__VA_ARGS__);
extern struct program_functions {
	CUDA_FUNCTIONS(RIG_MEMBER) CUDA_TEST_FUNCTIONS(RIG_MEMBER)
} program;

extern struct stand_in *fake; /* NULL on a real GPU */

/* Loads the libraries, and calls nothing in them. */
void rig_load(bool with_cufile);
/* A group's setup, and each test's teardown, which fails on a leak. */
int rig_start(void **state);
int rig_tidy(void **state);
#define device_test(name) cmocka_unit_test_teardown(name, rig_tidy)

/* Makes this GPU's primary context current, or none for -1. */
struct CUctx_st *rig_use_gpu(int ordinal);
/* With STOKER_TEST_NO_CUFILE=1 it stays off. */
void rig_use_cufile(bool on);
bool rig_has_kernels(void);
/* Skips the test if this build or machine lacks it. */
void rig_need_kernels(void);

/* Device memory of the current GPU at `skew` past an allocation's start, between guard bytes. */
struct buffer {
	struct CUctx_st *context;
	cuda_address allocation;
	void *pointer;
	size_t skew, size;
};

struct buffer buffer_make(size_t skew, size_t size, const void *contents);
struct device_memory buffer_memory(const struct buffer *buffer);
/* And that the guards are whole. */
void buffer_expect(const struct buffer *buffer, const void *contents);
void buffer_free(const struct buffer *buffer);

/* A whole stage in one call. */
enum status rig_copy_in(struct device_memory memory, const void *data, struct problem *problem);
enum status rig_copy_out(struct device_memory memory, void *out, struct problem *problem);

enum {
	weights_size = 9 << 20
};

/* BF16 numbers that shrink as a model's do. */
const char *weights(void);

/* An unnamed blob's file that holds the first `size` bytes of the weights. */
struct device_file blob_make(uint64_t size, enum crc_kind kind, bool direct);
void blob_flip(const struct device_file *file, uint64_t offset);
void blob_free(const struct device_file *file);

#define assert_says(text, words)                                                                   \
	do {                                                                                       \
		if (!strstr(text, words))                                                          \
			fail_msg("\"%s\" lacks \"%s\"", text, words);                              \
	} while (0)

#define assert_ok(call, problem)                                                                   \
	do {                                                                                       \
		if (call)                                                                          \
			fail_msg("%s: %s", #call, (problem).text);                                 \
	} while (0)
