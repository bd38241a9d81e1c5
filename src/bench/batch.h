/* The client's side of the batch read: names objects of one size, and verifies them as they come.
 */
#pragma once

#include "base/text.h"
#include "bench/crew.h"

struct batch {
	struct str bucket;
	uint64_t object_size;

	struct text document;
	struct batch_member {
		struct pattern pattern;
		uint64_t offset; /* of its data in the answer */
	} * members;
	size_t count, capacity;
	uint64_t answer_size; /* without the end of the stream */
};

void batch_add(struct batch *batch, struct str key, struct pattern pattern);

/* Counts each object as a request, and leaves the batch empty. */
void batch_read(struct batch *batch, struct worker *worker);
void batch_free(struct batch *batch);
