#include "store/scrub.h"

#include "base/clock.h"
#include "jobs/job.h"
#include "telemetry/knobs.h"

enum {
	settle_ms = 5000, /* a start is busy enough */
	save_interval_ms = 30 * 1000,
	/* Between passes the scrub rests many times as long as a pass took, within these bounds. */
	rest_factor = 50,
	rest_ms_min = 30 * 1000,
	rest_ms_max = 7 * 24 * 3600 * 1000,
};

/* Short if the clock has gone back, so that it cannot put the scrub off for long. */
static uint64_t time_until_pass(const struct scrub *scrub)
{
	uint64_t now_ms = clock_wall_ms();
	if (scrub->bucket.size || now_ms < scrub->finished_ms)
		return 0;
	uint64_t rest_ms = scrub->worked_ms * rest_factor;
	rest_ms = min_u64(max_u64(rest_ms, rest_ms_min), rest_ms_max);
	return rest_ms - min_u64(rest_ms, now_ms - scrub->finished_ms);
}

static void run_pass(const struct job *job, struct scrub *scrub)
{
	uint64_t saved_ms = clock_steady_ms(), counted_ms = saved_ms, owed_bytes = 0;
	for (uint64_t rate, cost;
	     (rate = knob(KNOB_SCRUB_BYTES_PER_SECOND)) && (cost = scrub_step(scrub));) {
		owed_bytes += cost;
		uint64_t rest_ms = owed_bytes * 1000 / rate;
		rest_ms = rest_ms < 20 ? 0 : rest_ms; /* small objects share a rest */
		owed_bytes = rest_ms ? 0 : owed_bytes;
		if (!job_rest(job, rest_ms, NULL))
			break;
		uint64_t now_ms = clock_steady_ms();
		scrub->worked_ms += now_ms - counted_ms;
		counted_ms = now_ms;
		if (now_ms > saved_ms + save_interval_ms) {
			scrub_save(scrub);
			saved_ms = now_ms;
		}
	}
	scrub_save(scrub);
}

void job_scrub(const struct job *job)
{
	struct scrub scrub;
	scrub_open(&scrub, job->store);
	while (job_rest(job, max_u64(time_until_pass(&scrub), settle_ms), NULL))
		if (knob(KNOB_SCRUB_BYTES_PER_SECOND))
			run_pass(job, &scrub);
	scrub_close(&scrub);
}
