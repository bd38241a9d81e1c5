/* The controller of written rules. docs/controller.md has them and their reasons. */
#pragma once

#include "control/reading.h"

/* When saves come and how large they are. */
struct rhythm {
	bool saving;
	double since_onset_s, period_s;
	double burst_s,
		quiet_s;      /* of the burst of writes under way, which may prove to be a save */
	double written_bytes; /* by that burst */
	double last_bytes, prior_bytes; /* by the last two saves */
};

/* A zeroed one has seen nothing. */
struct heuristic {
	struct rhythm rhythm;
	/* Moving means, in a second. */
	double reads, sequential_reads, read_bytes, fetched_bytes, drained_bytes;
	/* A large object stays dirty until its last byte has left. */
	double dirty_bytes, unsent_bytes;
	double since_fetch_s, uploads;
};

/* Call it at every tick, whoever is in charge, so that it can take over at any time. */
struct choice heuristic_decide(struct heuristic *heuristic, const struct reading *reading);
