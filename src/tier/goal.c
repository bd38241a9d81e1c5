/* Tells the evictor what the headroom, waiting claims and the next save need, and of which ranks.
 */
#include "base/clock.h"
#include "tier/situation.h"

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
	room->awaits_compaction = false;
	list_for_each (item, &room->queue) {
		struct room_claim *claim = CONTAINER_OF(item, struct room_claim, in_queue);
		uint64_t need = claim_need(claim);
		/* Twice, because what was deleted or evicted just now is counted nowhere yet. */
		bool is_too_large =
			need >
			now->spare_bytes + room->promised_bytes + room->claimed_bytes +
				situation_reclaimable(now) +
				(situation_has_leader_before(now, claim) ? now->upload_bytes : 0);
		claim->hopeless |= is_too_large && claim->seemed_too_large;
		claim->assessed = true;
		claim->seemed_too_large = is_too_large;
		room->awaits_compaction |= is_too_large && claim->claimant != CLAIMANT_FILL;
		if (is_too_large || situation_crowds_out(now, claim))
			continue;
		*(claim_is_write(claim)              ? &writes
		  : claim->claimant == CLAIMANT_FILL ? &fills
		                                     : &prefetches) += need;
		if (claim_is_write(claim) && !has_first &&
		    !situation_holds_back(room, now, claim)) {
			has_first = true;
			raise_goal(goal, RANK_AWAITED, less_u64(need, now->spare_bytes));
		}
	}
	if (writes)
		raise_goal(goal, RANK_UNWANTED, less_u64(writes + 2 * slack, now->spare_bytes));
	raise_goal(goal, RANK_AWAITED, less_u64(fills, now->spare_bytes));
	if (prefetches)
		raise_goal(goal, RANK_REREAD, less_u64(fills + prefetches, now->spare_bytes));
	goal->write_waits = writes > 0;
	goal->is_awaited = has_first || fills || prefetches;
}

/* Above the room for saves, fills find the same headroom and rules as on smaller drives. */
static void weigh_save_room(struct room *room, const struct situation *now, uint64_t spare_bytes,
                            struct eviction_goal *goal)
{
	if (!now->kept_bytes)
		return;
	uint64_t ample = now->kept_bytes + now->headroom_bytes, fills = 0;
	goal->can_wait = list_is_empty(&room->queue);
	if (spare_bytes < ample)
		raise_goal(goal, RANK_PAST, ample + now->headroom_bytes / 4 - spare_bytes);
	if (spare_bytes < now->kept_bytes) {
		raise_goal(goal, RANK_REREAD,
		           now->kept_bytes + now->headroom_bytes / 2 - spare_bytes);
		goal->is_pressing = true;
		return;
	}
	list_for_each (item, &room->queue) {
		struct room_claim *claim = CONTAINER_OF(item, struct room_claim, in_queue);
		fills += claim->claimant == CLAIMANT_FILL && !claim->seemed_too_large
		                 ? claim_need(claim)
		                 : 0;
	}
	if (fills)
		raise_goal(goal, RANK_AWAITED, less_u64(now->kept_bytes + fills, now->spare_bytes));
}

struct eviction_goal room_assess(struct tier *tier)
{
	struct room *room = &tier->room;
	struct eviction_goal goal = {0};
	room->wanted = false;
	pthread_mutex_lock(&room->lock);
	room->measured_ms = 0;
	struct situation now = situation_survey(tier);
	/* A file that is just being allocated is still promised, which must cost no copy. */
	uint64_t spare_bytes = now.kept_bytes ? room_usable(tier) : now.spare_bytes;
	bool spares_readers =
		situation_clears_itself(room, &now) || (now.has_its_share && now.leader);
	/* Headroom that only fills would use is not worth a copy that is being read. */
	bool has_writers = clock_was_within(room->written_ms, stalled_after_ms);
	if (spare_bytes < now.headroom_bytes)
		raise_goal(&goal,
		           spares_readers ? RANK_UNWANTED
		           : has_writers  ? RANK_REREAD
		                          : RANK_PAST,
		           now.headroom_bytes * 5 / 4 - spare_bytes);
	weigh_queue(room, &now, &goal);
	if (room->awaits_compaction)
		tier->store->compaction_yields = false;
	goal.lacking_bytes = goal.bytes[RANK_UNWANTED];
	goal.is_pressing = goal.write_waits;
	weigh_save_room(room, &now, spare_bytes, &goal);
	goal.is_nearly_full = room_is_nearly_full(tier);
	pthread_mutex_unlock(&room->lock);
	return goal;
}

uint64_t room_awaited_by_writes(struct tier *tier)
{
	struct room *room = &tier->room;
	uint64_t bytes = 0;
	pthread_mutex_lock(&room->lock);
	list_for_each (item, &room->queue) {
		struct room_claim *claim = CONTAINER_OF(item, struct room_claim, in_queue);
		bytes += claim_is_write(claim) && !claim->seemed_too_large ? claim_need(claim) : 0;
	}
	bytes = bytes ? less_u64(bytes, room_spare(tier)) : 0;
	pthread_mutex_unlock(&room->lock);
	return bytes;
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
		claim->hopeless |= !claim_is_write(claim) && claim->assessed;
	}
	pthread_mutex_unlock(&room->lock);
}
