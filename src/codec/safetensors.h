/*
 * Reads the header of a safetensors file: 8 bytes of length, then JSON. Safe on any input and on a
 * fiber's stack. Parsing takes at most five times the header's size from the heap, and 1 MiB, so a
 * caller with a budget looks at the size first.
 */
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "codec/tensor.h"

enum {
	safetensors_prefix_size = 8,
	safetensors_json_size_max = 100 * 1000 * 1000, /* as in the format's own library */
	safetensors_rank_max = 64,
};

struct safetensors_dtype {
	const char *name; /* as in the file: "BF16", "I64", "F8_E4M3" */
	uint32_t bits;    /* of an element; 4 and 6 occur */
	enum tensor_kind kind;
};

struct safetensors_tensor {
	struct str name; /* UTF-8, followed by a zero byte and holding none */
	const struct safetensors_dtype *dtype;
	const uint64_t *shape;
	uint32_t rank;
	uint64_t offset, size; /* in bytes, from the start of the file */
};

struct safetensors {
	struct safetensors_tensor *tensors; /* in order of offset; none overlap */
	size_t count;
	struct str metadata; /* the unparsed JSON of "__metadata__", or STR_NONE */

	const struct safetensors_tensor **by_name;
	struct arena arena;
};

/*
 * From the first `size` bytes of a file, the size of its header with the prefix. Fails, cheaply,
 * for nearly every file of another format.
 */
bool safetensors_header_size(const void *start, size_t size, uint64_t file_size,
                             uint64_t *header_size, struct problem *problem);

/*
 * `start` is the first `size` bytes of the file, at least its header, and is not needed afterwards.
 * After a failure there is nothing to free.
 */
bool safetensors_parse(const void *start, size_t size, uint64_t file_size, struct safetensors *file,
                       struct problem *problem);
void safetensors_free(struct safetensors *file);

/* NULL if there is none. */
const struct safetensors_tensor *safetensors_find(const struct safetensors *file, struct str name);

/* The layout of the tensor that has the most bytes in this block of the file, or TENSOR_RAW. */
struct tensor_layout safetensors_layout(const struct safetensors *file, uint64_t offset,
                                        uint64_t size);
