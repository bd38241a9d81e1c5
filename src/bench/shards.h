/* Objects of one size that are written side by side, each by one worker and part after part. */
#pragma once

#include <stdatomic.h>

#include "bench/workload.h"

struct shards {
	const struct bench *bench;
	const char *folder;
	uint64_t first_number, count, size; /* the numbers are those of their patterns */

	uint64_t part_size, part_count;
	struct s3client_part *parts; /* of one shard after another */
	atomic_uint_fast64_t next;
};

struct s3client_name shards_name(const struct shards *shards, uint64_t index, struct key *key);

static inline struct pattern shards_pattern(const struct shards *shards, uint64_t index,
                                            uint64_t offset)
{
	return (struct pattern){shards->bench->place->seed, shards->first_number + index, offset};
}

/* Hashes the parts with the bench's crew, so that no put pays for that. Always end with a free. */
bool shards_prepare(struct shards *shards);
void shards_free(struct shards *shards);

/* Leaves no upload open. False if the crew has stopped. */
bool shards_put(struct shards *shards, uint64_t index, struct worker *worker);
