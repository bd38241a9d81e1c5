#include "base/clock.h"
#include "base/log.h"
#include "index/index.h"
#include "jobs/job.h"
#include "store/backup.h"

enum {
	first_copy_ms = 4000,
	busy_commits_per_second = 100,
	lull_wait_seconds_max = 600,
	interval_ms_min = 60 * 1000,
	interval_factor = 100, /* copying takes at most a hundredth of the time */
};

#define COPY_AT_STOP_BYTES_MAX (256 * MIB)

/* No page is reused while a copy runs, so a busy index grows. False once the jobs stop. */
static bool await_lull(const struct job *job, struct index *index)
{
	for (unsigned second = 0; second < lull_wait_seconds_max; second++) {
		uint64_t generation = index_generation(index);
		if (!job_rest(job, 1000, NULL))
			return false;
		if (index_generation(index) - generation < busy_commits_per_second)
			break;
	}
	return true;
}

void job_copy_index(const struct job *job)
{
	struct index *index = store_index(job->store);
	uint64_t copied = 0, rest_ms = first_copy_ms;
	for (bool running = true; running;) {
		running = job_rest(job, rest_ms, NULL) && await_lull(job, index);
		uint64_t generation = index_generation(index), started_ms = clock_steady_ms();
		if (generation == copied ||
		    (!running && index_disk_bytes(index) > COPY_AT_STOP_BYTES_MAX))
			continue;
		enum status status = store_copy_index(job->store);
		if (status == STATUS_NOT_FOUND)
			return;
		if (status)
			log_warning("cannot copy the index to a second drive: %s",
			            status_text(status));
		else
			copied = generation;
		rest_ms = max_u64(interval_ms_min,
		                  (clock_steady_ms() - started_ms) * interval_factor);
	}
}
