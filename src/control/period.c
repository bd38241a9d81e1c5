#include "control/period.h"

enum {
	save_gap_s = 1, /* a shorter pause is within the save */
	after_save_s_max = 60,
	idle_s_max = 10,
};

static double wait_s_of(const struct reading *reading)
{
	return reading->flows[FLOW_BACKING_WAIT_S] + reading->flows[FLOW_ROOM_WAIT_S] +
	       reading->flows[FLOW_DRIVE_WAIT_S];
}

bool reading_shows_work(const struct reading *reading)
{
	return reading->flows[FLOW_READ_BYTES] + reading->flows[FLOW_WRITTEN_BYTES] +
	               wait_s_of(reading) >
	       0;
}

static void extend(struct period_cutter *cutter, const struct reading *reading, bool overruled)
{
	const double *flows = reading->flows;
	struct period *open = &cutter->open;
	if (!reading_shows_work(reading)) {
		cutter->idle_s += open->seconds > 0 ? flows[FLOW_SECONDS] : 0;
		return;
	}
	double seconds = cutter->idle_s + flows[FLOW_SECONDS];
	cutter->idle_s = 0;
	open->seconds += seconds;
	open->overruled_s += overruled ? seconds : 0;
	open->read_bytes += flows[FLOW_READ_BYTES];
	open->wait_s += wait_s_of(reading);
	if (reading_shows_a_save(reading)) {
		open->save_s = open->seconds;
		open->save_bytes += flows[FLOW_WRITTEN_BYTES];
	}
}

bool period_cut(struct period_cutter *cutter, const struct reading *reading, bool overruled,
                struct period *ended)
{
	const struct period *open = &cutter->open;
	bool has_save = open->save_s > 0;
	double after_save_s = open->seconds - open->save_s;
	bool save_begins = reading_shows_a_save(reading) &&
	                   (!has_save || after_save_s + cutter->idle_s >= save_gap_s);
	bool is_full = after_save_s >= after_save_s_max;
	bool ends = save_begins || is_full || cutter->idle_s >= idle_s_max;
	/* Less than a minute without a save is a remnant, and says too little. */
	bool counts = ends && (has_save || is_full);
	if (ends) {
		*ended = *open;
		ended->seconds += cutter->idle_s < idle_s_max ? cutter->idle_s : 0;
		*cutter = (struct period_cutter){0};
	}
	extend(cutter, reading, overruled);
	return counts;
}
