#include "control/guards.h"

#include <stdio.h>

/* A measure at the edge of the training data must not change hands at every tick. */
#define UNFAMILIAR_HOLD_S 1.0

static const char *hold_unfamiliar(struct guards *guards, const char *unfamiliar, double seconds)
{
	guards->unfamiliar_s = unfamiliar ? UNFAMILIAR_HOLD_S : guards->unfamiliar_s - seconds;
	if (unfamiliar || guards->unfamiliar_s <= 0)
		guards->unfamiliar = unfamiliar;
	return guards->unfamiliar;
}

static void invoke(struct ruling *ruling, enum guard guard, const char *reason, const char *more)
{
	ruling->guard = guard;
	snprintf(ruling->reason, sizeof(ruling->reason), "%s%s", reason, more);
}

struct ruling guards_rule(struct guards *guards, const struct reading *reading,
                          struct verdict verdict, struct choice fallback)
{
	struct ruling ruling = {verdict.wanted, reading->in_force, CONTROLLER_STATIC};
	if (guards->shadow)
		ruling.guard = GUARD_SHADOW;
	if (guards->shadow || guards->chosen == CONTROLLER_STATIC)
		return ruling;

	if (guards->chosen != CONTROLLER_HEURISTIC) {
		const char *worse =
			results_guard_watch(&guards->results, reading, guards->overruled);
		const char *unfamiliar =
			hold_unfamiliar(guards, verdict.unfamiliar, reading->flows[FLOW_SECONDS]);
		if (worse)
			invoke(&ruling, GUARD_WORSE, worse, "");
		else if (unfamiliar)
			invoke(&ruling, GUARD_UNFAMILIAR, unfamiliar,
			       " is unlike the training data");
	}
	ruling.by = ruling.guard ? CONTROLLER_HEURISTIC : guards->chosen;
	struct choice choice = ruling.guard ? fallback : verdict.wanted;

	const char *slow = serving_guard_watch(&guards->serving, reading);
	if (slow) {
		invoke(&ruling, GUARD_SERVING, slow, "");
		choice = serving_guard_limit(choice);
	}
	guards->overruled = ruling.guard == GUARD_UNFAMILIAR || ruling.guard == GUARD_SERVING;
	ruling.next = choice_approach(reading->in_force, choice);
	return ruling;
}
