#include "tier/internal.h"

#include "base/clock.h"
#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

#define BUSY_BYTES_PER_SECOND (32 * MIB)
#define CREDIT_BYTES_MAX ((int64_t)(4 * MIB))

enum {
	sample_ms = 20,
	/* Bridges the pauses of a burst, such as those between parts. */
	linger_ms = 250,
	wait_ms_max = 1000,
	paced_age_max_ms = 60 * 1000,
};

void pace_sample(struct tier *tier)
{
	struct pace *pace = &tier->pace;
	uint64_t now_ms = clock_steady_ms(), elapsed_ms = now_ms - pace->sampled_ms;
	if (elapsed_ms < sample_ms)
		return;
	uint64_t total = telemetry_counter(COUNTER_RECEIVED_BYTES),
		 bytes = total - pace->received_bytes;
	pace->received_bytes = total;
	pace->sampled_ms = now_ms;
	if (bytes * 1000 / elapsed_ms >= BUSY_BYTES_PER_SECOND)
		pace->busy_ms = now_ms;
	pace->in_force = tier->links.count && clock_was_within(pace->busy_ms, linger_ms) &&
	                 !room_is_tight(tier);
	pace->credit_bytes += (int64_t)(bytes * knob(KNOB_BUSY_DRAIN_PERCENT) / 100);
	if (!pace->in_force || pace->credit_bytes > CREDIT_BYTES_MAX + (int64_t)bytes)
		pace->credit_bytes = pace->in_force ? CREDIT_BYTES_MAX : 0;
}

void pace_await(struct link *link, uint64_t bytes, uint64_t dirty_since_ms)
{
	struct tier *tier = link->tier;
	room_note_progress(tier);
	if (clock_wall_ms() - dirty_since_ms > paced_age_max_ms)
		return;
	for (uint64_t waited_ms = 0; waited_ms < wait_ms_max; waited_ms += sample_ms) {
		if (!tier->pace.in_force || clock_steady_ms() < link->drain.hurry_until_ms ||
		    tier->stop_at_ms)
			return;
		if (tier->pace.credit_bytes > 0)
			break;
		fiber_sleep_ms(sample_ms);
	}
	tier->pace.credit_bytes -= (int64_t)bytes;
}
