/*
 * Works off a bucket's queue: deduplicates, gathers what is left of thinned blobs, and compresses,
 * in that order, so that nothing is compressed only to be freed. One plain thread owns the store's
 * one shrinker. Whatever a crash or a failure cuts short is still queued, and is begun again.
 */
#pragma once

#include "store/shrink_rows.h"

struct shrinker;

struct shrink_tally {
	uint64_t done_bytes, total_bytes; /* of the work: an object counts once for each means */
	uint64_t damaged_objects;         /* left as they were, and logged */
};

struct shrink_order {
	uint64_t bucket_id;
	struct str prefix;
	uint64_t age_ms; /* what was queued since is left for later */
	/*
	 * Called about once a MiB, with the bytes read since its last call, and with 0 where to
	 * stop would waste no work. It may sleep. If it says no, the run ends with STATUS_BUSY.
	 */
	bool (*proceed)(void *context, uint64_t read_bytes);
	void *context;
	/* Also looks again at blobs that were left, since nothing tells when a clone lets go. */
	bool thorough;
	struct shrink_tally tally;
};

struct shrinker *shrinker_create(struct store *store);
void shrinker_destroy(struct shrinker *shrinker);

/* Moves `*bucket_id` up to the next bucket with work of that age. False if there is none. */
bool shrinker_find_work(struct shrinker *shrinker, uint64_t age_ms, uint64_t *bucket_id);

/* Goes on past an object that fails, and returns the first failure that may pass. */
yields enum status shrinker_run(struct shrinker *shrinker, struct shrink_order *order);
