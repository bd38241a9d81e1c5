#include "tier/checkpoints.h"
#include "base/clock.h"
#include "index/index.h"
#include "jobs/job.h"

enum {
	interval_ms = 200,
	thorough_interval_ms = 15 * 1000,
	/* It rests this many times as long as it has worked, up to a limit. */
	rest_factor = 10,
	rest_max_ms = 3000,
};

/* It has a thread of its own, since a huge bucket takes minutes. */
void job_find_checkpoints(const struct job *job)
{
	do {
		struct arena arena = {0};
		struct bucket *buckets;
		size_t count = 0;
		store_bucket_list(job->store, &arena, &buckets, &count);
		for (size_t i = 0; i < count && !job->signals->stopping; i++)
			tier_find_checkpoints(job->tier, &buckets[i]);
		arena_clear(&arena);
	} while (job_rest(job, interval_ms, NULL));
}

static bool tend_buckets(const struct job *job, bool thorough)
{
	struct arena arena = {0};
	struct bucket *buckets;
	size_t count;
	bool waits = store_bucket_list(job->store, &arena, &buckets, &count) != STATUS_OK;
	for (size_t i = 0; i < count && !job->signals->stopping; i++)
		waits |= tier_tend_checkpoints(job->tier, &buckets[i], thorough,
		                               &job->signals->stopping);
	arena_clear(&arena);
	return waits;
}

void job_tend_checkpoints(const struct job *job)
{
	uint64_t seen_generation = 0, thorough_at_ms = 0, worked_ms = 0;
	bool waits = false;
	do {
		uint64_t began_ms = clock_steady_ms();
		uint64_t generation = index_generation(store_index(job->store));
		bool thorough = began_ms >= thorough_at_ms;
		if (thorough)
			thorough_at_ms = began_ms + thorough_interval_ms;
		if (thorough || waits || generation != seen_generation)
			waits = tend_buckets(job, thorough);
		seen_generation = generation;
		worked_ms = clock_steady_ms() - began_ms;
	} while (job_rest(job, interval_ms + min_u64(worked_ms * rest_factor, rest_max_ms), NULL));
}
