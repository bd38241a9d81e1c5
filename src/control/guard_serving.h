/* Notices when other work makes the serving class slow. Pure. */
#pragma once

#include "control/reading.h"

/* A moving geometric mean of the ticks' p99, so that one slow request counts for little. */
struct baseline {
	unsigned ticks;
	double log_p99_s, age_s;
};

/* A zeroed one has seen nothing. */
struct serving_guard {
	struct baseline quiet;   /* while nothing else is at work */
	struct baseline lull;    /* between saves and drains, for a server that is never quiet */
	double busy_s, saving_s; /* how much longer each counts as going on */
	double late_s;
	bool is_engaged;
	char reason[96];
};

/* At every tick. Returns the reason, while it is engaged. */
const char *serving_guard_watch(struct serving_guard *guard, const struct reading *reading);

/* Lowers the levers that compete with serving. */
struct choice serving_guard_limit(struct choice wanted);
