/*
 * The CUDA kernels, for whoever loads and launches them. The CMake target is stoker_kernels, which
 * builds with or without nvcc; include this as "kernels/kernels.h".
 *
 * Each kernel takes one parameter, its struct below, by value. Launch it with a grid of
 * (kernel_grid_size, 1, 1), blocks of (kernel_threads, 1, 1) and no dynamic shared memory. Any grid
 * of at least one block gives the same result. Addresses are CUdeviceptr values, and need no
 * alignment unless it says so.
 */
#pragma once

#include "codec/crc.h"
#include "codec/tensor_container.h"

enum {
	kernel_threads = 32, /* one warp, which takes one block of data or one frame at a time */
	kernel_grid_size_max = 1 << 16,
};

/* The caller stores this in `*first_bad` before a launch, and finds it there if all was well. */
#define KERNEL_NONE_BAD UINT32_MAX

struct kernel_verify_args {
	uint64_t data;
	uint64_t checksums; /* aligned uint32_t, one for each block; the last block may be short */
	uint64_t first_bad; /* aligned uint32_t, lowered to the number of each block that differs */
	uint64_t size;
	uint32_t block_size; /* not 0 */
	uint32_t crc_kind;   /* CRC_32 or CRC_32C */
};

/*
 * Decodes and verifies a container; it is safe on any bytes. Check the head on the host first, by
 * tensor_container_inspect: the kernel goes by these sizes.
 */
struct kernel_decode_args {
	uint64_t container;
	uint64_t data;      /* room for `size` bytes */
	uint64_t first_bad; /* aligned uint32_t, lowered to the number of each damaged frame */
	uint64_t size;
	uint64_t stored_size;
};

/*
 * KERNEL_ENCODE, KERNEL_PLACE and KERNEL_GATHER, in that order on one stream and with the same
 * arguments, write what tensor_container_encode would. Then copy the container's head to the host,
 * where tensor_container_inspect gives its size.
 */
struct kernel_encode_args {
	uint64_t data;
	uint64_t scratch;   /* room for kernel_scratch_size(size) bytes */
	uint64_t container; /* room for tensor_container_size_max(size) bytes */
	uint64_t size;
	uint32_t kind; /* enum tensor_kind */
};

static inline uint64_t kernel_scratch_size(uint64_t size)
{
	return size + tensor_container_frame_count(size) * tensor_frame_head_size;
}

enum kernel_id {
	KERNEL_VERIFY,
	KERNEL_DECODE,
	KERNEL_ENCODE,
	KERNEL_PLACE,
	KERNEL_GATHER,
	KERNEL_COUNT,
};

/* `units` is the number of blocks to verify, or of frames. */
static inline uint32_t kernel_grid_size(enum kernel_id id, uint64_t units)
{
	return id == KERNEL_PLACE || !units ? 1 : (uint32_t)min_u64(units, kernel_grid_size_max);
}

struct kernel {
	const char *name; /* for cuModuleGetFunction */
	size_t args_size;
	size_t address_count; /* its struct starts with so many addresses */
	/* Runs a whole launch of the same source on this thread. Addresses are the host's. */
	void (*run_on_host)(const void *args, uint32_t grid_size);
};

extern const struct kernel kernels[KERNEL_COUNT];

/* For cuModuleLoadData: code for sm_80 and sm_90, and PTX. NULL if the build had no nvcc. */
const void *kernel_image(size_t *size);
