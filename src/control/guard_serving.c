#include "control/guard_serving.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "control/period.h"

#define LATE_FACTOR 3.0
#define LATE_MARGIN_S 0.002
/* Lateness builds up in real time, and ebbs at half that pace. */
#define ENGAGING_S 0.7
#define LATE_S_MAX 1.5
#define AFTERMATH_S 1.0

enum {
	baseline_ticks_min = 8,
	baseline_ticks_max = 32,
	baseline_age_s_max = 600,
	baseline_life_s = 2 * 3600,
	uploads_max = 2,
	readahead_bytes_max = MIB,
};

/* One that nothing renews is dropped: a drain that is held back may never pause to allow that. */
static void follow(struct baseline *baseline, const struct reading *reading, bool applies)
{
	baseline->age_s += reading->flows[FLOW_SECONDS];
	if (baseline->age_s > baseline_life_s)
		*baseline = (struct baseline){0};
	if (!applies)
		return;
	baseline->ticks += baseline->ticks < baseline_ticks_max;
	baseline->log_p99_s +=
		(log(reading->stocks[STOCK_SERVING_P99_S]) - baseline->log_p99_s) / baseline->ticks;
	baseline->age_s = 0;
}

/* An old baseline may be of other requests than today's. */
static double usual_p99_s(const struct serving_guard *guard)
{
	bool knows_lull = guard->lull.ticks >= baseline_ticks_min;
	if (guard->quiet.ticks >= baseline_ticks_min &&
	    (guard->quiet.age_s < baseline_age_s_max || !knows_lull))
		return exp(guard->quiet.log_p99_s);
	return knows_lull ? exp(guard->lull.log_p99_s) : INFINITY;
}

static bool goes_on(double *left_s, bool is_seen, double seconds)
{
	*left_s = is_seen ? AFTERMATH_S : fmax(*left_s - seconds, 0);
	return *left_s > 0;
}

const char *serving_guard_watch(struct serving_guard *guard, const struct reading *reading)
{
	const double *flows = reading->flows;
	double seconds = flows[FLOW_SECONDS], p99_s = reading->stocks[STOCK_SERVING_P99_S];
	bool saving =
		goes_on(&guard->saving_s,
	                reading_shows_a_save(reading) || flows[FLOW_DRAINED_BYTES] > 0, seconds);
	bool busy = goes_on(&guard->busy_s, reading_shows_work(reading), seconds) || saving;
	bool served = flows[FLOW_SERVING_REQUESTS] > 0 && p99_s > 0;
	double usual_s = usual_p99_s(guard);
	bool late = served && busy && p99_s > fmax(LATE_FACTOR * usual_s, usual_s + LATE_MARGIN_S);
	follow(&guard->quiet, reading, served && !busy);
	follow(&guard->lull, reading, served && !saving);

	/* One long tick is one observation. */
	double step_s = late ? fmin(seconds, control_tick_ms / 1e3) : -seconds / 2;
	guard->late_s = fmin(fmax(guard->late_s + step_s, 0), LATE_S_MAX);
	if (!guard->is_engaged && guard->late_s >= ENGAGING_S) {
		snprintf(guard->reason, sizeof(guard->reason), "serving's p99 rose from %s to %s",
		         units_format_duration((uint64_t)(usual_s * 1e9)).text,
		         units_format_duration((uint64_t)(p99_s * 1e9)).text);
		guard->is_engaged = true;
	}
	guard->is_engaged &= guard->late_s > 0;
	return guard->is_engaged ? guard->reason : NULL;
}

static void limit(struct choice *choice, enum lever lever, double value)
{
	float most = lever_level(lever, value);
	if (choice->levels[lever] > most)
		choice->levels[lever] = most;
}

struct choice serving_guard_limit(struct choice wanted)
{
	limit(&wanted, LEVER_UPLOAD_CONCURRENCY, uploads_max);
	limit(&wanted, LEVER_READAHEAD_BYTES, readahead_bytes_max);
	return wanted;
}
