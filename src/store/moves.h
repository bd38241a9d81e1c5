/* Where ranges of blobs have been copied to. */
#pragma once

#include "store/records.h"

struct move {
	struct extent from;
	uint64_t to_blob;
	uint32_t to_offset;
};

struct moves {
	struct move *items; /* in order of blob and offset; the owner frees it */
	size_t count, capacity;
};

/* The `ranges`, which follow all earlier ones, now lie side by side in the extents of `copy`. */
void moves_add(struct moves *moves, const struct extent *ranges, size_t count, struct str copy);

/* Replaces `out` with the same bytes at their new places. What was not copied stays. */
void moves_translate(const struct moves *moves, struct str extents, struct text *out);
