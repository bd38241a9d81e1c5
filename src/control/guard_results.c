#include "control/guard_results.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Noise of 20% can put a period at 0.8 / 1.2 of the others. */
#define SLOWER_READING 0.65
#define SLOWER_SAVE 0.5
#define FASTER_READING 1.1
/* A save is timed in ticks, and may reach into one more at each end. */
#define SAVE_SLACK_S 0.5
/* Below this a job is slow by its own choice. */
#define WAITING_MIN 0.05
#define OVERRULED_SHARE_MAX 0.25

enum {
	known_periods_min = 3,
	strikes_max = 3,
	bench_periods = 4,
	bench_doublings_max = 4,
	bench_s_max = 6 * 3600,
	forgiving_periods = 16,
};

static int compare_rates(const void *first, const void *second)
{
	double a = *(const double *)first, b = *(const double *)second;
	return (a > b) - (a < b);
}

static double median(const double *rates, size_t count)
{
	double sorted[yardstick_periods];
	count = min_u64(count, yardstick_periods);
	memcpy(sorted, rates, count * sizeof(*rates));
	qsort(sorted, count, sizeof(*sorted), compare_rates);
	return sorted[(count - 1) / 2];
}

static void learn(struct yardstick *yardstick, const struct period *period)
{
	size_t at = yardstick->count++ % yardstick_periods;
	yardstick->read_rates[at] = period->read_bytes / period->seconds;
	yardstick->save_rates[at] = period->save_s > 0 ? period->save_bytes / period->save_s : 0;
}

/* If so, it says why in `guard`. */
static bool is_worse(struct results_guard *guard, const struct yardstick *yardstick,
                     const struct period *period)
{
	if (yardstick->count < known_periods_min || period->wait_s < WAITING_MIN * period->seconds)
		return false;
	double read_rate = period->read_bytes / period->seconds;
	double usual_read_rate = median(yardstick->read_rates, yardstick->count);
	if (read_rate < SLOWER_READING * usual_read_rate) {
		snprintf(guard->reason, sizeof(guard->reason),
		         "the job reads at %.0f%% of its earlier pace",
		         100 * read_rate / usual_read_rate);
		return true;
	}
	double usual_save_rate = median(yardstick->save_rates, yardstick->count);
	if (read_rate > FASTER_READING * usual_read_rate ||
	    (period->save_s - SAVE_SLACK_S) * SLOWER_SAVE * usual_save_rate <= period->save_bytes)
		return false;
	snprintf(guard->reason, sizeof(guard->reason), "saves run at %.0f%% of their earlier speed",
	         100 * period->save_bytes / period->save_s / usual_save_rate);
	return true;
}

/* What the heuristic then achieves becomes the yardstick: the job itself may have changed. */
static void bench(struct results_guard *guard, bool for_saves)
{
	guard->periods_left = bench_periods << min_u64(guard->benchings++, bench_doublings_max);
	guard->for_saves = for_saves;
	guard->benched_s = 0;
	guard->yardsticks[for_saves] = (struct yardstick){0};
}

static void judge(struct results_guard *guard, const struct period *period)
{
	bool has_save = period->save_s > 0, benched = guard->periods_left;
	struct yardstick *yardstick = &guard->yardsticks[has_save];
	guard->periods_left -= benched && has_save == guard->for_saves;
	bool counts =
		yardstick->is_warm && period->overruled_s <= OVERRULED_SHARE_MAX * period->seconds;
	yardstick->is_warm = true;
	if (!counts)
		return;
	if (!benched && is_worse(guard, yardstick, period)) {
		guard->good_periods = 0;
		if (++yardstick->strikes == strikes_max)
			bench(guard, has_save);
		return;
	}
	yardstick->strikes = 0;
	learn(yardstick, period);
	if (!benched && has_save == guard->for_saves && ++guard->good_periods >= forgiving_periods)
		guard->benchings = 0;
}

const char *results_guard_watch(struct results_guard *guard, const struct reading *reading,
                                bool overruled)
{
	struct period period;
	if (period_cut(&guard->cutter, reading, overruled, &period))
		judge(guard, &period);
	guard->benched_s += reading->flows[FLOW_SECONDS];
	if (guard->benched_s > bench_s_max)
		guard->periods_left = 0;
	return guard->periods_left ? guard->reason : NULL;
}
