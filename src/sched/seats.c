#include "sched/seats.h"

#include "runtime/runtime.h"
#include "sched/tenant.h"
#include "telemetry/telemetry.h"

enum {
	times_free = 7,
	/* One that waits here has a connection too, so the wait is short. */
	wait_max_ms = 250,
	pause_ms = 10,
};

static bool is_within_share(const struct seats *seats, unsigned held)
{
	return !held || !tenant_has_others() ||
	       fair_may_hold(held, 1, seats->count - min_u64(seats->taken, seats->count),
	                     times_free);
}

yields bool seats_take(struct seats *seats, uint32_t tenant)
{
	atomic_uint *held = &seats->held[tenant % fair_holders];
	for (uint64_t waited_ms = 0; !is_within_share(seats, *held); waited_ms += pause_ms) {
		if (waited_ms >= wait_max_ms) {
			telemetry_add(COUNTER_SLOWED_REQUESTS, 1);
			return false;
		}
		fiber_sleep_for(pause_ms, WAIT_MEMORY);
	}
	(*held)++;
	seats->taken++;
	return true;
}

void seats_give(struct seats *seats, uint32_t tenant)
{
	seats->held[tenant % fair_holders]--;
	seats->taken--;
}
