/* Objects of one size that are written side by side, each by one worker and part after part. */
#pragma once

#include <stdatomic.h>

#include "bench/workload.h"

#define SHARDS_PART_SIZE (32 * MIB)

struct shards {
	const struct bench *bench;
	const char *folder;
	uint64_t first_number, count, size; /* the numbers are those of their patterns */
	uint64_t part_size; /* SHARDS_PART_SIZE if left 0, and more if S3 needs that */

	uint64_t part_count;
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

/* The steps of a put, for workers that share the parts of one shard. `key` must outlast `upload`.
 */
bool shards_begin(const struct shards *shards, uint64_t index, struct key *key,
                  struct s3client_upload *upload, struct worker *worker);
bool shards_put_part(struct shards *shards, uint64_t index, uint64_t part,
                     const struct s3client_upload *upload, struct worker *worker);
/* Completes the upload, or aborts it if the crew has stopped. */
bool shards_end(const struct shards *shards, uint64_t index, struct s3client_upload *upload,
                struct worker *worker);
