/* How many bytes objects have, how many are stored for them, and why those differ. Any thread. */
#pragma once

#include "store/store.h"

struct savings {
	uint64_t logical_bytes;
	uint64_t stored_bytes; /* of data, without descriptors, padding and dead space in packs */
	uint64_t clone_bytes, dedup_bytes, compression_bytes;
};

/* From counters. Until the space of a deleted object is reclaimed, what it saved still counts. */
enum status savings_of_store(struct store *store, struct savings *savings);

/* Reads the records of all its objects. What other buckets hold too is split between them. */
yields enum status savings_of_bucket(struct store *store, const struct bucket *bucket,
                                     struct savings *savings);
