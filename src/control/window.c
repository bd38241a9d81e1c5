#include "control/window.h"

#include <math.h>
#include <string.h>

#define AMOUNT_MAX 1e18
#define SECONDS_MIN 1e-3

enum {
	quiet_ticks_between_saves = 2
};

static double bounded(double amount)
{
	return fmin(fmax(amount, 0), AMOUNT_MAX);
}

static struct reading cleaned(struct reading reading)
{
	for (enum flow i = 0; i < flow_count; i++)
		reading.flows[i] = bounded(reading.flows[i]);
	for (enum stock i = 0; i < stock_count; i++)
		reading.stocks[i] = bounded(reading.stocks[i]);
	for (enum lever i = 0; i < lever_count; i++)
		reading.in_force.levels[i] = fminf(fmaxf(reading.in_force.levels[i], -1), 1);
	reading.flows[FLOW_SECONDS] = fmax(reading.flows[FLOW_SECONDS], SECONDS_MIN);
	return reading;
}

static float share(double part, double whole)
{
	return (float)fmin(part / fmax(whole, 1), 1);
}

static float magnitude(double amount, double unit)
{
	return (float)log1p(amount / unit);
}

static void measure(const struct reading *reading, float *features)
{
	const double *flows = reading->flows, *stocks = reading->stocks;
	double seconds = flows[FLOW_SECONDS], mebibyte_a_second = (double)MIB * seconds;
	features[MEASURE_READ_RATE] = magnitude(flows[FLOW_READ_BYTES], mebibyte_a_second);
	features[MEASURE_WRITE_RATE] = magnitude(flows[FLOW_WRITTEN_BYTES], mebibyte_a_second);
	features[MEASURE_FETCH_RATE] = magnitude(flows[FLOW_FETCHED_BYTES], mebibyte_a_second);
	features[MEASURE_DRAIN_RATE] = magnitude(flows[FLOW_DRAINED_BYTES], mebibyte_a_second);
	features[MEASURE_READ_SIZE] =
		magnitude(flows[FLOW_READ_BYTES], (double)(64 * KIB) * fmax(flows[FLOW_READS], 1));
	features[MEASURE_BACKING_WAIT] = magnitude(flows[FLOW_BACKING_WAIT_S], seconds);
	features[MEASURE_ROOM_WAIT] = magnitude(flows[FLOW_ROOM_WAIT_S], seconds);
	features[MEASURE_DRIVE_WAIT] = magnitude(flows[FLOW_DRIVE_WAIT_S], seconds);
	features[MEASURE_SEQUENTIAL_SHARE] = share(flows[FLOW_SEQUENTIAL_READS], flows[FLOW_READS]);
	features[MEASURE_MISS_SHARE] =
		share(flows[FLOW_MISS_BYTES], flows[FLOW_HIT_BYTES] + flows[FLOW_MISS_BYTES]);
	features[MEASURE_DIRTY_SHARE] =
		share(stocks[STOCK_DIRTY_BYTES], stocks[STOCK_CAPACITY_BYTES]);
	features[MEASURE_FREE_SHARE] =
		share(stocks[STOCK_FREE_BYTES], stocks[STOCK_CAPACITY_BYTES]);
	features[MEASURE_SAVING] = reading_shows_a_save(reading);
	memcpy(features + measure_count, reading->in_force.levels, sizeof reading->in_force.levels);
}

static void follow_saves(struct window *window, const struct reading *reading)
{
	if (window->saves_seen && ++window->since_onset >= window_period_ticks_max)
		window->saves_seen = window->since_onset = window->period_ticks = 0;
	window->read_bytes += reading->flows[FLOW_READ_BYTES];
	if (!reading_shows_a_save(reading)) {
		if (reading->flows[FLOW_READ_BYTES] > 0 &&
		    window->training_ticks < window_period_ticks_max)
			window->training_ticks++;
		window->save_ends_in = less_u64(window->save_ends_in, 1);
		return;
	}
	if (!window->save_ends_in) {
		window->previous_save_bytes = window->saves_seen ? window->save_bytes : 0;
		window->previous_read_bytes = window->read_bytes;
		window->previous_training_ticks = window->training_ticks;
		window->save_bytes = window->read_bytes = window->training_ticks = 0;
		window->period_ticks = window->since_onset;
		window->since_onset = 0;
		window->saves_seen = min_u64(window->saves_seen + 1, 2);
	}
	window->save_ends_in = quiet_ticks_between_saves;
	window->save_bytes += reading->flows[FLOW_WRITTEN_BYTES];
}

const float *window_push(struct window *window, const struct reading *reading)
{
	struct reading clean = cleaned(*reading);
	window->newest = (window->newest + 1) % window_period_ticks_max;
	measure(&clean, window->ring[window->newest]);
	follow_saves(window, &clean);
	window->capacity_bytes = clean.stocks[STOCK_CAPACITY_BYTES];
	return window->ring[window->newest];
}

/* Of the ticks whose age is `from` or more, and less than `to`. */
static void average(const struct window *window, size_t from, size_t to, float *features)
{
	double sums[tick_feature_count] = {0};
	for (size_t age = from; age < to; age++) {
		const float *tick = window->ring[(window->newest + window_period_ticks_max - age) %
		                                 window_period_ticks_max];
		for (size_t i = 0; i < tick_feature_count; i++)
			sums[i] += tick[i];
	}
	for (size_t i = 0; i < tick_feature_count; i++)
		features[i] = (float)(sums[i] / (double)(to - from));
}

static void find_rhythms(const struct window *window, float *rhythms)
{
	rhythms[RHYTHM_SINCE_SAVE] = magnitude(window->training_ticks, 1);
	if (!window->saves_seen)
		return;
	uint64_t ticks_left = less_u64(window->previous_training_ticks, window->training_ticks);
	/* A save that is under way is expected to grow as large as the one before. */
	double expected = window->save_ends_in ? window->previous_save_bytes : 0;
	rhythms[RHYTHM_SAVES_SEEN] = (float)window->saves_seen;
	rhythms[RHYTHM_UNTIL_SAVE] = magnitude((double)ticks_left, 1);
	rhythms[RHYTHM_READ_PROGRESS] = share(window->read_bytes, window->previous_read_bytes);
	rhythms[RHYTHM_SAVE_SHARE] =
		share(fmax(window->save_bytes, expected), window->capacity_bytes);
}

void window_tokens(const struct window *window, size_t count, float tokens[][feature_count])
{
	size_t period =
		max_u64(max_u64(window->period_ticks, window->since_onset + 1), window_slices);
	float rhythms[rhythm_count] = {0};
	if (count > 1)
		find_rhythms(window, rhythms);
	for (size_t i = 0; i < count; i++) {
		size_t slice = i - window_recent_ticks;
		if (i < window_recent_ticks)
			average(window, i, i + 1, tokens[i]);
		else
			average(window, slice * period / window_slices,
			        (slice + 1) * period / window_slices, tokens[i]);
		memcpy(tokens[i] + tick_feature_count, rhythms, sizeof rhythms);
	}
}
