#include "control/heuristic.h"

#include <math.h>

#define PAUSE_S 1.0       /* a shorter one is part of a save */
#define LEAD_S 60.0       /* before a save, to make its room */
#define OVERDUE_PERIODS 3 /* after which the job counts as ended */
#define SIZE_RATIO_MAX 2  /* of two saves that make a rhythm */
#define MINOR_SHARE 0.125 /* of the last save: a smaller burst is none */
#define MEMORY_S 7200.0   /* unless that save is older */
#define ROOM_MARGIN 1.1
#define DRAIN_SHARE 1.1 /* of a period: the link is free during the next save */
#define DRAIN_S_MAX 120.0
#define STRIPES_IN_A_SAVE 64
#define READAHEAD_S 2.0
#define FAST_MEAN_S 0.5
#define SLOW_MEAN_S 4.0
#define UPLOADS_UP 1.15 /* factors, in one tick */
#define UPLOADS_DOWN 0.5
#define LANDING_S 1.0 /* from a drain's last byte until its room is free */

#define X(constant, name, least, initial, most) (double)(initial),
static const double defaults[] = {KNOBS(X)};
#undef X

static bool is_minor(const struct rhythm *rhythm)
{
	return rhythm->written_bytes < MINOR_SHARE * rhythm->last_bytes &&
	       rhythm->since_onset_s < MEMORY_S;
}

static void follow_rhythm(struct rhythm *rhythm, const struct reading *reading)
{
	double seconds = reading->flows[FLOW_SECONDS];
	bool shows = reading_shows_a_save(reading);
	rhythm->since_onset_s += seconds;
	if (!shows && !rhythm->burst_s)
		return;
	rhythm->burst_s += seconds;
	rhythm->quiet_s = shows ? 0 : rhythm->quiet_s + seconds;
	rhythm->written_bytes += reading->flows[FLOW_WRITTEN_BYTES];
	if (!rhythm->saving && !is_minor(rhythm)) {
		rhythm->saving = true;
		rhythm->period_s = rhythm->last_bytes ? rhythm->since_onset_s - rhythm->burst_s : 0;
		rhythm->since_onset_s = rhythm->burst_s;
	}
	if (rhythm->quiet_s < PAUSE_S)
		return;
	if (rhythm->saving) {
		rhythm->prior_bytes = rhythm->last_bytes;
		rhythm->last_bytes = rhythm->written_bytes;
	}
	rhythm->saving = false;
	rhythm->burst_s = rhythm->written_bytes = 0;
}

/* 0 unless saves recur. One burst is no reason to give up cached data. */
static double expected_bytes(const struct rhythm *rhythm)
{
	double larger = fmax(rhythm->last_bytes, rhythm->prior_bytes);
	bool recur = fmin(rhythm->last_bytes, rhythm->prior_bytes) * SIZE_RATIO_MAX >= larger &&
	             rhythm->since_onset_s < OVERDUE_PERIODS * rhythm->period_s + LEAD_S;
	return recur ? larger : 0;
}

static double until_save_s(const struct rhythm *rhythm)
{
	return fmax(rhythm->period_s - rhythm->since_onset_s, 0);
}

static void average(double *mean, const struct reading *reading, enum flow flow, double span_s)
{
	double seconds = reading->flows[FLOW_SECONDS];
	*mean += (reading->flows[flow] - *mean * seconds) / fmax(span_s, seconds);
}

static void observe(struct heuristic *seen, const struct reading *reading)
{
	follow_rhythm(&seen->rhythm, reading);
	average(&seen->reads, reading, FLOW_READS, SLOW_MEAN_S);
	average(&seen->sequential_reads, reading, FLOW_SEQUENTIAL_READS, SLOW_MEAN_S);
	average(&seen->read_bytes, reading, FLOW_READ_BYTES, SLOW_MEAN_S);
	average(&seen->fetched_bytes, reading, FLOW_FETCHED_BYTES, LEAD_S);
	average(&seen->drained_bytes, reading, FLOW_DRAINED_BYTES, FAST_MEAN_S);
	seen->since_fetch_s = reading->flows[FLOW_FETCHED_BYTES] > 0
	                              ? 0
	                              : seen->since_fetch_s + reading->flows[FLOW_SECONDS];
	double dirty = reading->stocks[STOCK_DIRTY_BYTES];
	double unsent = seen->unsent_bytes + fmax(dirty - seen->dirty_bytes, 0) -
	                reading->flows[FLOW_DRAINED_BYTES];
	seen->unsent_bytes = fmin(fmax(unsent, 0), dirty);
	seen->dirty_bytes = dirty;
}

static double readahead_bytes(const struct heuristic *seen, double capacity)
{
	double usual = defaults[KNOB_READAHEAD_BYTES];
	if (seen->sequential_reads <= seen->reads / 2 || seen->fetched_bytes < KIB)
		return usual;
	return fmax(fmin(READAHEAD_S * seen->read_bytes, capacity / 8), usual);
}

static bool drains_in_time(const struct heuristic *seen)
{
	const struct rhythm *rhythm = &seen->rhythm;
	double due_s = fmin(DRAIN_SHARE * rhythm->period_s, DRAIN_S_MAX);
	return seen->unsent_bytes &&
	       seen->drained_bytes * (due_s - rhythm->since_onset_s) >= seen->unsent_bytes;
}

/* Dirty data counts against the room, so what will still be dirty is asked for on top. */
static double room_bytes(const struct heuristic *seen, double expected)
{
	const struct rhythm *rhythm = &seen->rhythm;
	double left_s = until_save_s(rhythm);
	if (!expected || (!rhythm->saving && left_s > LEAD_S))
		return 0;
	bool lingers = !rhythm->saving && left_s < rhythm->period_s / 3 &&
	               seen->drained_bytes * (left_s - LANDING_S) < seen->unsent_bytes;
	return ROOM_MARGIN * expected + (lingers ? seen->dirty_bytes : 0);
}

/* While readers fetch over the same link, just enough to be done with the next save. */
static double uploads(struct heuristic *seen, bool has_rhythm)
{
	double usual = defaults[KNOB_UPLOAD_CONCURRENCY];
	if (!has_rhythm)
		return seen->uploads = usual;
	if (seen->rhythm.saving && !seen->dirty_bytes)
		return seen->uploads; /* the next drain begins as the last one ended */
	bool readers_fetch = seen->since_fetch_s < PAUSE_S;
	if (!seen->dirty_bytes || (!readers_fetch && !seen->rhythm.saving))
		return usual;
	if (readers_fetch)
		seen->uploads *= drains_in_time(seen) ? UPLOADS_DOWN : UPLOADS_UP;
	return seen->uploads = fmin(fmax(seen->uploads, 1), usual);
}

struct choice heuristic_decide(struct heuristic *heuristic, const struct reading *reading)
{
	observe(heuristic, reading);
	double capacity = fmax(reading->stocks[STOCK_CAPACITY_BYTES], 1);
	double expected = expected_bytes(&heuristic->rhythm);
	double fitting = expected <= capacity / 2 ? expected : 0;

	double values[lever_count];
	for (enum lever i = 0; i < lever_count; i++)
		values[i] = defaults[lever_knob(i)];
	if (expected)
		values[LEVER_STRIPE_BYTES] =
			fmin(values[LEVER_STRIPE_BYTES],
		             fmax(expected, heuristic->rhythm.written_bytes) / STRIPES_IN_A_SAVE);
	values[LEVER_DIRTY_SHARE_PERCENT] =
		fmax(values[LEVER_DIRTY_SHARE_PERCENT], 2 * 100 * ROOM_MARGIN * fitting / capacity);
	values[LEVER_SAVE_ROOM_PERCENT] = ceil(100 * room_bytes(heuristic, fitting) / capacity);
	values[LEVER_READAHEAD_BYTES] = readahead_bytes(heuristic, capacity);
	values[LEVER_UPLOAD_CONCURRENCY] = uploads(heuristic, expected > 0);

	struct choice choice;
	for (enum lever i = 0; i < lever_count; i++)
		choice.levels[i] = lever_level(i, values[i]);
	return choice;
}
