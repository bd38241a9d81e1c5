/*
 * Cuts an object so that equal bytes give equal chunks wherever they lie: a safetensors file at its
 * tensors, and anything else where a rolling hash says. Other rules would lose no data, but would
 * not find the chunks that are stored already.
 */
#pragma once

#include "base/str.h"

enum {
	chunk_size_min = 128 * 1024, /* where the hash decides */
	chunk_size_max = 1024 * 1024,
	chunk_tensor_size_min = 16 * 1024, /* smaller tensors that are neighbours form one chunk */
};

struct chunker {
	uint64_t *cuts; /* ascending, up to the object's size; NULL unless it has tensors */
	size_t next_cut;
	uint64_t offset;
};

/* `start` is the beginning of the object. A header that does not lie within it is not used. */
void chunker_open(struct chunker *chunker, struct str start, uint64_t object_size);
void chunker_close(struct chunker *chunker);

/* The size of the next chunk. `rest` has chunk_size_max bytes or more, or all that are left. */
size_t chunker_next(struct chunker *chunker, struct str rest);
