#include "control/heuristic.h"

#include <math.h>

#define PAUSE_S 1.0       /* a shorter one is part of a save */
#define LEAD_S 60.0       /* before a save, to make its room */
#define OVERDUE_PERIODS 3 /* after which the job counts as ended */
#define SIZE_RATIO_MAX 2  /* of two saves that make a rhythm */
#define ROOM_MARGIN 1.1
#define READAHEAD_S 2.0
#define FAST_MEAN_S 0.5
#define SLOW_MEAN_S 4.0
#define UPLOADS_STEP 1.25 /* a factor, in one tick */

#define X(constant, name, least, initial, most) (double)(initial),
static const double defaults[] = {KNOBS(X)};
#undef X

static void follow_rhythm(struct rhythm *rhythm, const struct reading *reading)
{
	double seconds = reading->flows[FLOW_SECONDS];
	bool shows = reading_shows_a_save(reading);
	if (shows && !rhythm->saving) {
		rhythm->period_s = rhythm->last_bytes ? rhythm->since_onset_s : 0;
		rhythm->since_onset_s = rhythm->written_bytes = 0;
		rhythm->saving = true;
	}
	rhythm->since_onset_s += seconds;
	rhythm->quiet_s = shows ? 0 : rhythm->quiet_s + seconds;
	if (!rhythm->saving)
		return;
	rhythm->written_bytes += reading->flows[FLOW_WRITTEN_BYTES];
	if (rhythm->quiet_s >= PAUSE_S) {
		rhythm->saving = false;
		rhythm->prior_bytes = rhythm->last_bytes;
		rhythm->last_bytes = rhythm->written_bytes;
	}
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

/* While readers wait for the same link, just enough to be done before the next save. */
static double uploads(struct heuristic *seen, const struct reading *reading, bool has_rhythm)
{
	double usual = defaults[KNOB_UPLOAD_CONCURRENCY];
	if (!has_rhythm)
		return seen->uploads = usual;
	if (!seen->unsent_bytes)
		return seen->uploads;
	bool readers_wait = reading->flows[FLOW_BACKING_WAIT_S] > reading->flows[FLOW_SECONDS] / 2;
	bool in_time = seen->drained_bytes * until_save_s(&seen->rhythm) > seen->unsent_bytes;
	double wanted = seen->uploads * (readers_wait && in_time ? 1 / UPLOADS_STEP : UPLOADS_STEP);
	return seen->uploads = fmin(fmax(wanted, 1), usual);
}

struct choice heuristic_decide(struct heuristic *heuristic, const struct reading *reading)
{
	observe(heuristic, reading);
	const struct rhythm *rhythm = &heuristic->rhythm;
	double capacity = fmax(reading->stocks[STOCK_CAPACITY_BYTES], 1);
	double expected = expected_bytes(rhythm);
	double save_percent =
		expected <= capacity / 2 ? 100 * ROOM_MARGIN * expected / capacity : 0;
	bool is_near = rhythm->saving || until_save_s(rhythm) < LEAD_S;

	double values[lever_count];
	for (enum lever i = 0; i < lever_count; i++)
		values[i] = defaults[lever_knob(i)];
	values[LEVER_DIRTY_SHARE_PERCENT] =
		fmax(values[LEVER_DIRTY_SHARE_PERCENT], 2 * save_percent);
	values[LEVER_SAVE_ROOM_PERCENT] = is_near ? save_percent : 0;
	values[LEVER_READAHEAD_BYTES] = readahead_bytes(heuristic, capacity);
	values[LEVER_UPLOAD_CONCURRENCY] = uploads(heuristic, reading, expected > 0);

	struct choice choice;
	for (enum lever i = 0; i < lever_count; i++)
		choice.levels[i] = lever_level(i, values[i]);
	return choice;
}
