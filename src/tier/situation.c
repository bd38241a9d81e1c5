#include "tier/situation.h"

#include "base/clock.h"
#include "telemetry/knobs.h"

enum {
	measure_ms = 20,
	/* Within the minute after which clients give up. */
	held_back_ms_max = 20 * 1000,
	upload_active_ms = 2000,
	upload_forgotten_ms = 60 * 1000,
};

static enum status add_backlogs(struct index_txn *txn, void *argument)
{
	struct room_totals *totals = argument;
	struct index_row row;
	struct backlog backlog;
	for (index_seek(txn, TABLE_TIER, TIER_ROW(tier_key_of(TIER_ROW_BACKLOG, 0)), &row);
	     row.key.size && row.key.data[0] == TIER_ROW_BACKLOG;
	     index_next(txn, TABLE_TIER, &row)) {
		if (backlog_decode(row.value, &backlog))
			continue;
		totals->dirty_bytes += backlog.dirty_bytes;
		totals->cached_bytes += backlog.cached_bytes;
		totals->pinned_bytes += backlog.pinned_bytes;
	}
	return STATUS_OK;
}

struct room_totals room_totals(struct tier *tier)
{
	struct room_totals totals = {0};
	store_read(tier->store, add_backlogs, &totals);
	if (!totals.dirty_bytes)
		tier->room.drained_ms = clock_steady_ms();
	return totals;
}

uint64_t room_owed(const struct store *store)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < store->present_count; i++)
		if (store->drives[store->present[i]].drive->lacks_reserve)
			bytes += store->budget.pack_bytes_max;
	return bytes;
}

uint64_t room_usable(struct tier *tier)
{
	struct room *room = &tier->room;
	uint64_t used = tier->store->budget.used_bytes;
	if (!clock_was_within(room->measured_ms, measure_ms) || used < room->measured_used_bytes) {
		struct store_space space = store_measure(tier->store);
		room->measured_ms = clock_steady_ms();
		room->measured_free_bytes = space.free_bytes;
		room->measured_used_bytes = space.capacity_bytes - space.free_bytes;
		room->capacity_bytes = space.capacity_bytes;
		heat_set_capacity(tier->heat, space.capacity_bytes);
	}
	return less_u64(room->measured_free_bytes,
	                less_u64(used, room->measured_used_bytes) + room_owed(tier->store));
}

uint64_t room_spare(struct tier *tier)
{
	return less_u64(room_usable(tier), tier->room.promised_bytes);
}

uint64_t room_headroom(const struct room *room)
{
	uint64_t capacity = room->capacity_bytes;
	return min_u64(min_u64(max_u64(capacity / 128, 6 * MIB), capacity / 8), 4 * GIB);
}

uint64_t room_kept(struct tier *tier)
{
	return knob(KNOB_SAVE_ROOM_PERCENT) ? situation_survey(tier).kept_bytes : 0;
}

bool room_is_nearly_full(struct tier *tier)
{
	uint64_t spare = room_spare(tier);
	return spare < room_kept(tier) + room_headroom(&tier->room);
}

struct situation situation_survey(struct tier *tier)
{
	struct room *room = &tier->room;
	struct situation now = {room_totals(tier), room_spare(tier)};
	now.headroom_bytes = room_headroom(room);
	now.value_bytes = kv_drive_bytes(tier->kv);
	for (size_t i = room->upload_count; i--;) {
		struct open_upload *upload = &room->uploads[i];
		if (upload->parts_in_flight)
			upload->active_ms = clock_steady_ms();
		if (!clock_was_within(upload->active_ms, upload_forgotten_ms)) {
			*upload = room->uploads[--room->upload_count];
			continue;
		}
		now.upload_bytes += upload->bytes;
		if (clock_was_within(upload->active_ms, upload_active_ms) &&
		    (!now.leader || upload->id < now.leader))
			now.leader = upload->id;
	}
	uint64_t saved_bytes = now.totals.dirty_bytes + now.upload_bytes + room->writing_bytes;
	uint64_t percent_bytes = room->capacity_bytes / 100;
	now.has_its_share = saved_bytes >= percent_bytes * knob(KNOB_DIRTY_SHARE_PERCENT);
	if (tier->links.count)
		now.kept_bytes =
			less_u64(percent_bytes * knob(KNOB_SAVE_ROOM_PERCENT), saved_bytes);
	return now;
}

uint64_t situation_reclaimable(const struct situation *now)
{
	return now->value_bytes + now->totals.dirty_bytes +
	       less_u64(now->totals.cached_bytes, now->totals.pinned_bytes);
}

bool situation_has_leader_before(const struct situation *now, const struct room_claim *claim)
{
	return claim->upload_id && now->leader && now->leader < claim->upload_id;
}

bool situation_crowds_out(const struct situation *now, const struct room_claim *claim)
{
	return situation_has_leader_before(now, claim) &&
	       now->upload_bytes > now->spare_bytes + situation_reclaimable(now);
}

bool situation_clears_itself(const struct room *room, const struct situation *now)
{
	return now->has_its_share && (now->totals.dirty_bytes || room->writing_bytes) &&
	       clock_was_within(room->drained_ms, stalled_after_ms);
}

bool situation_holds_back(const struct room *room, const struct situation *now,
                          const struct room_claim *claim)
{
	return claim->claimant == CLAIMANT_BACKED_WRITE &&
	       clock_was_within(claim->began_ms, held_back_ms_max) &&
	       (situation_clears_itself(room, now) ||
	        (now->has_its_share && situation_has_leader_before(now, claim)));
}
