/*
 * What stands between a controller and the knobs. It reads no clock and sets nothing, so a test can
 * play hours in a moment. docs/controller.md has the rules.
 */
#pragma once

#include "control/guard_results.h"
#include "control/guard_serving.h"
#include "control/policy.h"
#include "control/ruling.h"

/* Set the first two, and zero the rest. */
struct guards {
	enum controller_kind chosen;
	bool shadow;
	struct results_guard results;
	struct serving_guard serving;
	const char *unfamiliar; /* the policy's last complaint */
	double unfamiliar_s;    /* how much longer that holds */
	bool overruled;         /* in the last tick, by another guard than that of results */
};

/* At every tick. `verdict` is the chosen controller's, and `fallback` the heuristic's choice. */
struct ruling guards_rule(struct guards *guards, const struct reading *reading,
                          struct verdict verdict, struct choice fallback);
