/*
 * Cuts the readings into periods, by which results are judged. One runs from the start of a save
 * to the start of the next. It ends sooner a minute after its save, or once the clients are idle.
 */
#pragma once

#include "control/reading.h"

struct period {
	double seconds, read_bytes;
	double wait_s;             /* of requests for storage, summed */
	double save_s, save_bytes; /* 0 if it has no save */
	double overruled_s;        /* in which the policy did not have its way */
};

/* A zeroed one has seen nothing. */
struct period_cutter {
	struct period open;
	double idle_s; /* since the open one's last activity, and not yet part of it */
};

/* The classes below serving move bytes, or wait for storage. */
bool reading_shows_work(const struct reading *reading);

/* True if a period has ended, which is then in `ended`. */
bool period_cut(struct period_cutter *cutter, const struct reading *reading, bool overruled,
                struct period *ended);
