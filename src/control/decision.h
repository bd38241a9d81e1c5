/* One tick as it is shown, logged and recorded. */
#pragma once

#include "control/reading.h"
#include "control/ruling.h"

struct lever_values {
	uint32_t of[lever_count];
};

struct decision {
	uint64_t sequence; /* from 1 */
	uint64_t time_ms;  /* of the tick's end, since 1970 */
	struct reading reading;
	struct ruling ruling;
	struct lever_values in_force, wanted, next;
	bool is_news; /* it differs from the last in its outcome, its guard or who is in charge */
};

/* The knobs as they were set, or as they would have been but for the shadow mode. */
static inline const struct lever_values *decision_outcome(const struct decision *decision)
{
	return decision->ruling.guard == GUARD_SHADOW ? &decision->wanted : &decision->next;
}
