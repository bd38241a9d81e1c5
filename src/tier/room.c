#include "tier/internal.h"

#include "base/clock.h"
#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

/* A write's descriptors and padding. */
#define OVERHEAD_BYTES (16 * KIB)

enum {
	measure_ms = 20,
	poll_ms_max = 16,
	stalled_after_ms = 5000,
	/* Within the minute after which clients give up. */
	held_back_ms_max = 20 * 1000,
	write_patience_ms = 30 * 1000,
	fill_patience_ms = 3000,
	upload_active_ms = 2000,
	upload_forgotten_ms = 60 * 1000,
	refusals_max = 8,
	restock_patience_ms = 2000,
};

static bool is_write(const struct room_claim *claim)
{
	return claim->claimant < CLAIMANT_FILL;
}

static uint64_t need_of(const struct room_claim *claim)
{
	return claim->size + claim->size / 512 + OVERHEAD_BYTES;
}

static uint64_t less(uint64_t bytes, uint64_t amount)
{
	return bytes - min_u64(bytes, amount);
}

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

/* A drive whose reserve went into a compaction takes no write until it has a new one. */
static uint64_t owed_bytes(const struct store *store)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < store->present_count; i++)
		if (store->drives[store->present[i]].drive->lacks_reserve)
			bytes += store->budget.pack_bytes_max;
	return bytes;
}

/* What is neither taken nor owed. This and the other static functions run under the lock. */
static uint64_t usable_bytes(struct tier *tier)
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
	return less(room->measured_free_bytes,
	            less(used, room->measured_used_bytes) + owed_bytes(tier->store));
}

static uint64_t spare_bytes(struct tier *tier)
{
	return less(usable_bytes(tier), tier->room.promised_bytes);
}

/* What eviction keeps free, so that a write seldom waits for it. */
static uint64_t headroom_of(const struct room *room)
{
	uint64_t capacity = room->capacity_bytes;
	return min_u64(min_u64(max_u64(capacity / 128, 6 * MIB), capacity / 8), 4 * GIB);
}

static bool is_nearly_full(struct tier *tier)
{
	uint64_t spare = spare_bytes(tier);
	return spare < headroom_of(&tier->room);
}

static struct open_upload *find_upload(struct room *room, uint64_t id)
{
	for (size_t i = 0; i < room->upload_count; i++)
		if (room->uploads[i].id == id)
			return &room->uploads[i];
	return NULL;
}

/* How the drives stand, for the decisions that are made when they are nearly full. */
struct situation {
	struct room_totals totals;
	uint64_t spare_bytes, headroom_bytes;
	uint64_t upload_bytes;
	uint64_t value_bytes; /* of cache buckets */
	uint64_t leader;      /* the oldest upload that is being written, or 0 */
	bool has_its_share;
};

static struct situation survey(struct tier *tier)
{
	struct room *room = &tier->room;
	struct situation now = {room_totals(tier), spare_bytes(tier)};
	now.headroom_bytes = headroom_of(room);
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
	now.has_its_share = now.totals.dirty_bytes + now.upload_bytes + room->writing_bytes >=
	                    room->capacity_bytes / 100 * knob(KNOB_DIRTY_SHARE_PERCENT);
	return now;
}

static uint64_t reclaimable_bytes(const struct situation *now)
{
	return now->value_bytes + now->totals.dirty_bytes +
	       less(now->totals.cached_bytes, now->totals.pinned_bytes);
}

static bool follows_leader(const struct situation *now, const struct room_claim *claim)
{
	return claim->upload_id && now->leader && now->leader < claim->upload_id;
}

/* Once open uploads have half of the room, it goes to one at a time, or none might ever finish. */
static bool is_crowded_out(const struct situation *now, const struct room_claim *claim)
{
	return follows_leader(now, claim) &&
	       now->upload_bytes > now->spare_bytes + reclaimable_bytes(now);
}

/* Dirty data has its share and will make room by itself, so copies that are being read may stay. */
static bool can_make_own_room(const struct room *room, const struct situation *now)
{
	return now->has_its_share && (now->totals.dirty_bytes || room->writing_bytes) &&
	       clock_was_within(room->drained_ms, stalled_after_ms);
}

static bool is_held_back(const struct room *room, const struct situation *now,
                         const struct room_claim *claim)
{
	return claim->claimant == CLAIMANT_BACKED_WRITE &&
	       clock_was_within(claim->began_ms, held_back_ms_max) &&
	       (can_make_own_room(room, now) || (now->has_its_share && follows_leader(now, claim)));
}

/* A write that is held back leaves half of the headroom to the fills. */
static uint64_t wish_of(const struct room *room, const struct situation *now,
                        const struct room_claim *claim)
{
	return need_of(claim) + (is_held_back(room, now, claim) ? now->headroom_bytes / 2 : 0);
}

static bool may_enter(struct tier *tier, const struct room_claim *claim)
{
	struct room *room = &tier->room;
	if (claim->claimant == CLAIMANT_REFUSED_WRITE)
		return usable_bytes(tier) >= need_of(claim);
	uint64_t spare = spare_bytes(tier);
	if (spare < need_of(claim) || !is_write(claim))
		return spare >= need_of(claim);
	if (list_is_empty(&room->queue) && spare >= need_of(claim) + headroom_of(room) &&
	    (!claim->upload_id || spare >= room->capacity_bytes / 2))
		return true;
	struct situation now = survey(tier);
	uint64_t wished = wish_of(room, &now, claim);
	list_for_each (item, &room->queue) {
		const struct room_claim *earlier = CONTAINER_OF(item, struct room_claim, in_queue);
		if (earlier == claim || wished > spare)
			break;
		if (is_write(earlier) && !follows_leader(&now, earlier))
			wished += need_of(earlier);
	}
	return wished <= spare && !is_crowded_out(&now, claim);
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
	claim->promised_bytes = need_of(claim);
	room->promised_bytes += claim->promised_bytes;
	room->claimed_bytes += claim->size;
	room->writing_bytes += will_be_drained(claim) ? claim->size : 0;
	struct open_upload *upload = touch_upload(room, claim->upload_id);
	if (upload) {
		upload->bytes += claim->size;
		upload->parts_in_flight++;
	}
	if (is_write(claim))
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
	        (is_write(claim) && clock_was_within(tier->room.progress_ms, patience_ms)));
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
			telemetry_add(COUNTER_ROOM_WAITS, is_write(claim));
		}
		touch_upload(room, claim->upload_id);
		pthread_mutex_unlock(&room->lock);
		call_evictor(tier);
		fiber_sleep_ms(pause_ms);
		pthread_mutex_lock(&room->lock);
	}
	list_remove(&claim->in_queue);
	if (entered)
		enter(room, claim);
	bool is_short = spare_bytes(tier) < headroom_of(room) * 3 / 4;
	pthread_mutex_unlock(&room->lock);
	if (entered && is_short)
		call_evictor(tier);
	if (entered)
		return STATUS_OK;
	return is_write(claim) && !claim->hopeless && room_totals(tier).dirty_bytes
	               ? STATUS_UNAVAILABLE
	               : STATUS_NO_SPACE;
}

void room_note_allocated(struct tier *tier, struct room_claim *claim, uint64_t bytes)
{
	uint64_t promised = less(need_of(claim), bytes);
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
	return 2 * headroom_of(&tier->room);
}

uint64_t room_lacking(struct tier *tier, uint64_t bytes)
{
	struct room *room = &tier->room;
	pthread_mutex_lock(&room->lock);
	uint64_t spare = spare_bytes(tier);
	list_for_each (item, &room->queue)
		bytes += need_of(CONTAINER_OF(item, struct room_claim, in_queue));
	pthread_mutex_unlock(&room->lock);
	return less(bytes + room_cushion(tier), spare);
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
	fiber_sleep_ms(UINT64_C(1) << refusals);
	while (owed_bytes(tier->store) && clock_was_within(began_ms, restock_patience_ms) &&
	       !tier_is_out_of_time(tier)) {
		call_evictor(tier);
		fiber_sleep_ms(poll_ms_max);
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
	spare_bytes(tier);
	tier->room.has_cold_copies = true; /* until the evictor has looked */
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
	bool saturated = is_nearly_full(tier);
	pthread_mutex_unlock(&tier->room.lock);
	return saturated;
}

bool room_is_tight(struct tier *tier)
{
	pthread_mutex_lock(&tier->room.lock);
	struct situation now = survey(tier);
	pthread_mutex_unlock(&tier->room.lock);
	uint64_t free_bytes =
		now.spare_bytes + less(now.totals.cached_bytes, now.totals.pinned_bytes);
	return free_bytes < now.totals.dirty_bytes ||
	       (now.has_its_share &&
	        now.spare_bytes < now.totals.dirty_bytes / 4 + now.headroom_bytes);
}

static void raise_goal(struct eviction_goal *goal, enum rank reach, uint64_t bytes)
{
	for (enum rank rank = 0; rank <= reach; rank++)
		goal->bytes[rank] = max_u64(goal->bytes[rank], bytes);
}

/* Of the writers, only the first in line may cost copies that are being read. */
static void weigh_queue(struct room *room, const struct situation *now, struct eviction_goal *goal)
{
	uint64_t writes = 0, fills = 0, prefetches = 0, slack = now->headroom_bytes / 2;
	bool has_first = false;
	list_for_each (item, &room->queue) {
		struct room_claim *claim = CONTAINER_OF(item, struct room_claim, in_queue);
		uint64_t need = need_of(claim);
		/* Twice, because what was deleted or evicted just now is counted nowhere yet. */
		bool is_too_large =
			need > now->spare_bytes + room->promised_bytes + room->claimed_bytes +
				       reclaimable_bytes(now) +
				       (follows_leader(now, claim) ? now->upload_bytes : 0);
		claim->hopeless |= is_too_large && claim->seemed_too_large;
		claim->assessed = true;
		claim->seemed_too_large = is_too_large;
		if (is_too_large || is_crowded_out(now, claim))
			continue;
		*(is_write(claim)                    ? &writes
		  : claim->claimant == CLAIMANT_FILL ? &fills
		                                     : &prefetches) += need;
		if (is_write(claim) && !has_first && !is_held_back(room, now, claim)) {
			has_first = true;
			raise_goal(goal, RANK_AWAITED, less(need, now->spare_bytes));
		}
	}
	if (writes)
		raise_goal(goal, RANK_UNWANTED, less(writes + 2 * slack, now->spare_bytes));
	raise_goal(goal, RANK_AWAITED, less(fills, now->spare_bytes));
	if (prefetches)
		raise_goal(goal, RANK_REREAD, less(fills + prefetches, now->spare_bytes));
	goal->is_awaited = has_first || fills || prefetches;
}

struct eviction_goal room_assess(struct tier *tier)
{
	struct room *room = &tier->room;
	struct eviction_goal goal = {0};
	room->wanted = false;
	pthread_mutex_lock(&room->lock);
	room->measured_ms = 0;
	struct situation now = survey(tier);
	bool spares_readers = can_make_own_room(room, &now) || (now.has_its_share && now.leader);
	/* Headroom that only fills would use is not worth a copy that is being read. */
	bool has_writers = clock_was_within(room->written_ms, stalled_after_ms);
	if (now.spare_bytes < now.headroom_bytes)
		raise_goal(&goal,
		           spares_readers ? RANK_UNWANTED
		           : has_writers  ? RANK_REREAD
		                          : RANK_PAST,
		           now.headroom_bytes * 5 / 4 - now.spare_bytes);
	weigh_queue(room, &now, &goal);
	goal.is_nearly_full = is_nearly_full(tier);
	pthread_mutex_unlock(&room->lock);
	return goal;
}

void room_note_eviction(struct tier *tier, bool found)
{
	struct room *room = &tier->room;
	if (found) {
		room->progress_ms = clock_steady_ms();
		return;
	}
	pthread_mutex_lock(&room->lock);
	list_for_each (item, &room->queue) {
		struct room_claim *claim = CONTAINER_OF(item, struct room_claim, in_queue);
		claim->hopeless |= !is_write(claim) && claim->assessed;
	}
	pthread_mutex_unlock(&room->lock);
}
