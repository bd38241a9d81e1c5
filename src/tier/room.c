#include "tier/situation.h"

#include "base/clock.h"
#include "runtime/runtime.h"
#include "telemetry/telemetry.h"

enum {
	poll_ms_max = 16,
	write_patience_ms = 30 * 1000,
	fill_patience_ms = 3000,
	refusals_max = 8,
	restock_patience_ms = 2000,
};

/* A write that is held back leaves half of the headroom to the fills. */
static uint64_t wish_of(const struct room *room, const struct situation *now,
                        const struct room_claim *claim)
{
	return claim_need(claim) +
	       (situation_holds_back(room, now, claim) ? now->headroom_bytes / 2 : 0);
}

static bool may_enter(struct tier *tier, struct room_claim *claim)
{
	struct room *room = &tier->room;
	if (claim->claimant == CLAIMANT_REFUSED_WRITE)
		return room_usable(tier) >= claim_need(claim);
	uint64_t spare = room_spare(tier);
	if (claim->claimant == CLAIMANT_FILL) {
		uint64_t kept = room_kept(tier);
		claim->hopeless |= spare < kept; /* no reader waits for all of that to be freed */
		return spare >= kept + claim_need(claim);
	}
	if (spare < claim_need(claim) || !claim_is_write(claim))
		return spare >= claim_need(claim);
	if (list_is_empty(&room->queue) && spare >= claim_need(claim) + room_headroom(room) &&
	    (!claim->upload_id || spare >= room->capacity_bytes / 2))
		return true;
	struct situation now = situation_survey(tier);
	uint64_t wished = wish_of(room, &now, claim);
	list_for_each (item, &room->queue) {
		const struct room_claim *earlier = CONTAINER_OF(item, struct room_claim, in_queue);
		if (earlier == claim || wished > spare)
			break;
		if (claim_is_write(earlier) && !situation_has_leader_before(&now, earlier))
			wished += claim_need(earlier);
	}
	return wished <= spare && !situation_crowds_out(&now, claim);
}

static struct open_upload *find_upload(struct room *room, uint64_t id)
{
	for (size_t i = 0; i < room->upload_count; i++)
		if (room->uploads[i].id == id)
			return &room->uploads[i];
	return NULL;
}

static struct open_upload *touch_upload(struct room *room, uint64_t id)
{
	struct open_upload *upload = id ? find_upload(room, id) : NULL;
	if (id && !upload && room->upload_count < room_uploads_max) {
		upload = &room->uploads[room->upload_count++];
		*upload = (struct open_upload){id};
	}
	if (upload)
		upload->active_ms = clock_steady_ms();
	return upload;
}

static bool will_be_drained(const struct room_claim *claim)
{
	return claim->claimant == CLAIMANT_BACKED_WRITE && !claim->upload_id;
}

static void enter(struct room *room, struct room_claim *claim)
{
	claim->promised_bytes = claim_need(claim);
	room->promised_bytes += claim->promised_bytes;
	room->claimed_bytes += claim->size;
	room->writing_bytes += will_be_drained(claim) ? claim->size : 0;
	struct open_upload *upload = touch_upload(room, claim->upload_id);
	if (upload) {
		upload->bytes += claim->size;
		upload->parts_in_flight++;
	}
	if (claim_is_write(claim))
		room->progress_ms = room->written_ms = clock_steady_ms();
}

static void call_evictor(struct tier *tier)
{
	tier->room.wanted = true;
	store_wake_upkeep(tier->store);
}

static bool has_patience(const struct tier *tier, const struct room_claim *claim)
{
	uint64_t patience_ms =
		claim->claimant == CLAIMANT_FILL ? fill_patience_ms : write_patience_ms;
	return !claim->hopeless && !tier_is_out_of_time(tier) &&
	       (clock_was_within(claim->began_ms, patience_ms) ||
	        (claim_is_write(claim) && clock_was_within(tier->room.progress_ms, patience_ms)));
}

yields enum status room_claim(struct tier *tier, struct room_claim *claim)
{
	struct room *room = &tier->room;
	claim->began_ms = clock_steady_ms();
	claim->assessed = claim->seemed_too_large = claim->hopeless = false;
	list_init(&claim->in_queue);
	pthread_mutex_lock(&room->lock);
	bool entered;
	for (uint64_t pause_ms = 1;
	     !(entered = may_enter(tier, claim)) && has_patience(tier, claim);
	     pause_ms = min_u64(2 * pause_ms, poll_ms_max)) {
		if (list_is_empty(&claim->in_queue)) {
			list_append(&room->queue, &claim->in_queue);
			telemetry_add(COUNTER_ROOM_WAITS, claim_is_write(claim));
			if (claim_is_write(claim) && room->frees_at_once &&
			    !room->awaits_compaction)
				tier->store->compaction_yields = true;
		}
		touch_upload(room, claim->upload_id);
		pthread_mutex_unlock(&room->lock);
		call_evictor(tier);
		fiber_sleep_for(pause_ms, WAIT_ROOM);
		pthread_mutex_lock(&room->lock);
	}
	list_remove(&claim->in_queue);
	if (entered)
		enter(room, claim);
	bool is_short = room_spare(tier) <
	                room_headroom(room) * 3 / 4 + (claim_is_write(claim) ? 0 : room_kept(tier));
	pthread_mutex_unlock(&room->lock);
	if (entered && is_short)
		call_evictor(tier);
	if (entered)
		return STATUS_OK;
	return claim_is_write(claim) && !claim->hopeless && room_totals(tier).dirty_bytes
	               ? STATUS_UNAVAILABLE
	               : STATUS_NO_SPACE;
}

void room_note_allocated(struct tier *tier, struct room_claim *claim, uint64_t bytes)
{
	uint64_t promised = less_u64(claim_need(claim), bytes);
	if (promised == claim->promised_bytes)
		return;
	pthread_mutex_lock(&tier->room.lock);
	tier->room.promised_bytes -= claim->promised_bytes - promised;
	claim->promised_bytes = promised;
	pthread_mutex_unlock(&tier->room.lock);
}

void room_release(struct tier *tier, struct room_claim *claim)
{
	struct room *room = &tier->room;
	pthread_mutex_lock(&room->lock);
	room->promised_bytes -= claim->promised_bytes;
	room->claimed_bytes -= claim->size;
	room->writing_bytes -= will_be_drained(claim) ? claim->size : 0;
	struct open_upload *upload = claim->upload_id ? find_upload(room, claim->upload_id) : NULL;
	if (upload) {
		upload->parts_in_flight -= upload->parts_in_flight > 0;
		upload->active_ms = clock_steady_ms();
	}
	pthread_mutex_unlock(&room->lock);
}

bool room_can_be_made(struct tier *tier)
{
	return tier->links.count || kv_drive_bytes(tier->kv);
}

/* More than eviction ever aims for, or the two would undo each other's work. */
uint64_t room_cushion(struct tier *tier)
{
	return 2 * room_headroom(&tier->room);
}

uint64_t room_lacking(struct tier *tier, uint64_t bytes)
{
	struct room *room = &tier->room;
	pthread_mutex_lock(&room->lock);
	uint64_t spare = room_spare(tier);
	list_for_each (item, &room->queue)
		bytes += claim_need(CONTAINER_OF(item, struct room_claim, in_queue));
	pthread_mutex_unlock(&room->lock);
	return less_u64(bytes + room_cushion(tier), spare);
}

void room_end_upload(struct tier *tier, uint64_t upload_id)
{
	struct room *room = &tier->room;
	pthread_mutex_lock(&room->lock);
	struct open_upload *upload = find_upload(room, upload_id);
	if (upload)
		*upload = room->uploads[--room->upload_count];
	pthread_mutex_unlock(&room->lock);
}

/* The drives may have the bytes and still refuse: spread over several, or owed to a reserve. */
static yields enum status await_room(void *context, uint64_t bytes, unsigned refusals)
{
	struct tier *tier = context;
	if (!room_can_be_made(tier) || refusals > refusals_max)
		return STATUS_NO_SPACE;
	call_evictor(tier);
	uint64_t began_ms = clock_steady_ms();
	fiber_sleep_for(UINT64_C(1) << refusals, WAIT_ROOM);
	while (room_owed(tier->store) && clock_was_within(began_ms, restock_patience_ms) &&
	       !tier_is_out_of_time(tier)) {
		call_evictor(tier);
		fiber_sleep_for(poll_ms_max, WAIT_ROOM);
	}
	struct room_claim claim = {CLAIMANT_REFUSED_WRITE, bytes * refusals};
	enum status status = room_claim(tier, &claim);
	if (!status)
		room_release(tier, &claim);
	return status;
}

void room_init(struct tier *tier)
{
	pthread_mutex_init(&tier->room.lock, NULL);
	list_init(&tier->room.queue);
	room_spare(tier);
	tier->room.has_cold_copies = tier->room.frees_at_once =
		true; /* until the evictor has looked */
	tier->store->await_room = await_room;
	tier->store->room_context = tier;
}

void room_note_progress(struct tier *tier)
{
	tier->room.progress_ms = tier->room.drained_ms = clock_steady_ms();
}

bool room_is_saturated(struct tier *tier)
{
	if (tier->room.has_cold_copies)
		return false;
	pthread_mutex_lock(&tier->room.lock);
	bool saturated = room_is_nearly_full(tier);
	pthread_mutex_unlock(&tier->room.lock);
	return saturated;
}

/* A lack that eviction could not make up is left to its own rounds. */
void room_watch(struct tier *tier)
{
	struct room *room = &tier->room;
	pthread_mutex_lock(&room->lock);
	uint64_t kept = room_kept(tier), lack = kept ? less_u64(kept, room_usable(tier)) : 0;
	bool has_grown = lack > room->kept_lack_bytes;
	room->kept_lack_bytes = lack;
	pthread_mutex_unlock(&room->lock);
	if (has_grown)
		call_evictor(tier);
}

bool room_is_tight(struct tier *tier)
{
	pthread_mutex_lock(&tier->room.lock);
	struct situation now = situation_survey(tier);
	pthread_mutex_unlock(&tier->room.lock);
	uint64_t free_bytes =
		now.spare_bytes + less_u64(now.totals.cached_bytes, now.totals.pinned_bytes);
	return free_bytes < now.totals.dirty_bytes ||
	       (now.has_its_share &&
	        now.spare_bytes < now.totals.dirty_bytes / 4 + now.headroom_bytes);
}
