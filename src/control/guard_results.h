/* Benches a policy whose results worsen, and gives it another try later. Pure. */
#pragma once

#include "control/period.h"

enum {
	yardstick_periods = 9
};

/* The latest periods of one kind that were not worse, under the policy or the heuristic. */
struct yardstick {
	bool is_warm; /* the first period, which starts from cold, is over */
	size_t count;
	double read_rates[yardstick_periods], save_rates[yardstick_periods];
	unsigned strikes;
};

/* A zeroed one has seen nothing. */
struct results_guard {
	struct period_cutter cutter;
	struct yardstick yardsticks[2]; /* of periods without a save, and with one */
	unsigned benchings, good_periods;

	/* While the policy is benched. */
	unsigned periods_left;
	bool for_saves;
	double benched_s;
	char reason[96];
};

/* At every tick. `overruled`: another guard had a say in it. Returns the reason, if benched. */
const char *results_guard_watch(struct results_guard *guard, const struct reading *reading,
                                bool overruled);
