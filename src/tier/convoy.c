#include "tier/convoy.h"

#include "telemetry/knobs.h"

/* As many fills as download at once are being synced, and as many again being read. */
enum {
	stage_count = 3
};

enum status convoy_advance(struct convoy *convoy, uint64_t offset, uint64_t horizon, uint64_t limit)
{
	/* What a convoy holds cannot be evicted, so on small drives it stays short. */
	uint64_t fetch_bytes = knob(KNOB_FETCH_BYTES);
	uint64_t lead_bytes =
		min_u64(stage_count * knob(KNOB_FETCH_DEPTH) * fetch_bytes,
	                max_u64(convoy->remote->link->tier->room.capacity_bytes / 16, 1));
	convoy->planned = max_u64(convoy->planned, offset);
	while (convoy->planned < horizon && convoy->planned - offset < lead_bytes &&
	       convoy->started - convoy->ended < convoy_fills_max) {
		uint64_t start = align_down(convoy->planned, FETCH_UNIT_BYTES);
		uint64_t end = min_u64(limit, start + min_u64(fetch_bytes, lead_bytes));
		struct fill_order order = convoy->order;
		if (convoy->planned > offset)
			order.lane = LANE_AHEAD;
		struct cover cover;
		enum status status =
			fill_cover(convoy->remote, convoy->planned, end, order, &cover);
		if (status)
			return status;
		if (cover.fill)
			convoy->fills[convoy->started++ % convoy_fills_max] = cover.fill;
		convoy->fetched_bytes += cover.is_new ? cover.end - cover.start : 0;
		convoy->planned = cover.end;
	}
	return STATUS_OK;
}

struct fill *convoy_oldest(const struct convoy *convoy)
{
	return convoy->ended < convoy->started ? convoy->fills[convoy->ended % convoy_fills_max]
	                                       : NULL;
}

void convoy_drop_oldest(struct convoy *convoy)
{
	fill_release(convoy->fills[convoy->ended++ % convoy_fills_max]);
}

void convoy_end(struct convoy *convoy)
{
	while (convoy_oldest(convoy))
		convoy_drop_oldest(convoy);
}
