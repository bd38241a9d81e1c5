#include "tier/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"
#include "tier/by_pack.h"
#include "tier/cache_buckets.h"
#include "tier/copies.h"

#define PACK_WASTE_BYTES (64 * MIB)

enum {
	window_rows = 512,
	pack_window_rows = 1024, /* wider, so that whole packs lie within it */
	window_count = 4,
	heal_interval_ms = 2000,
	heals_max = 64
};

struct sample {
	struct tier *tier;
	struct eviction_goal goal;
	struct arena arena;
	size_t window_rows;
	struct candidate *candidates;
	size_t count, victim_count;
	uint64_t victim_bytes, evicted_bytes;
	uint64_t written_next, fetched_next; /* 0 where the window reached the end */
	bool unread_moved, has_cold;
	bool by_pack, frees_at_once; /* the second: some victim needs no compaction */
};

/* Adds a window's rows, and returns where the next would start, or 0 at the end. */
static uint64_t take_window(struct index_txn *txn, struct sample *sample, enum tier_row_kind kind,
                            uint64_t from)
{
	struct index_row row;
	size_t rows = 0;
	for (index_seek(txn, TABLE_TIER, TIER_ROW(tier_key_of(kind, from)), &row);
	     row.key.size == sizeof(uint64_t) + 1 && row.key.data[0] == (char)kind;
	     index_next(txn, TABLE_TIER, &row)) {
		if (rows++ == sample->window_rows)
			return wire_load(row.key.data + 1, 8);
		struct candidate *candidate = &sample->candidates[sample->count];
		if (resident_decode(&row, &candidate->resident))
			continue;
		candidate->standing = heat_judge(sample->tier->heat, &candidate->resident);
		sample->count++;
	}
	return 0;
}

/* A written copy that has been read does not become unread, so this window only moves on. */
static void take_unread(struct index_txn *txn, struct sample *sample)
{
	struct evictor *evictor = &sample->tier->evictor;
	uint64_t next = take_window(txn, sample, TIER_ROW_WRITTEN, evictor->unread_from);
	size_t i = 0;
	for (; i < sample->count && sample->candidates[i].standing.rank != RANK_UNWANTED; i++)
		evictor->unread_from = sample->candidates[i].resident.sequence + 1;
	sample->unread_moved = next && i == sample->count;
	if (sample->unread_moved)
		evictor->unread_from = next;
}

/* What the row stands for, unless that is gone or pinned. */
static enum status find_copy(struct index_txn *txn, const struct resident *resident,
                             struct known *known, struct piece *piece)
{
	struct object_name name = {&(struct bucket){resident->bucket_id}, resident->key};
	enum status status = copies_look(txn, name, known);
	const struct object_record *object = &known->stub.object;
	if (status || known->kind != (resident->end ? KEY_PARTIAL : KEY_CLEAN) ||
	    object->mark.pinned)
		return status == STATUS_IO_ERROR ? status : STATUS_NOT_FOUND;
	/* Its bucket is changing its backing store, and it may be the only copy by now. */
	struct backlog backlog;
	if (tier_rows_get_backlog(txn, resident->bucket_id, &backlog) ||
	    backlog.epoch != object->mark.epoch)
		return STATUS_NOT_FOUND;
	*piece = (struct piece){0, object->info.size, object->manifest_id, object->mark.sequence};
	if (resident->end)
		status = tier_rows_find_piece(txn, object->manifest_id, resident->start, piece);
	return status || piece->sequence == resident->sequence ? status : STATUS_NOT_FOUND;
}

static void rank_by_pack(struct index_txn *txn, struct sample *sample)
{
	for (size_t i = 0; i < sample->count; i++) {
		struct known known;
		struct piece piece;
		if (!find_copy(txn, &sample->candidates[i].resident, &known, &piece) &&
		    !pins_hold(&sample->tier->store->pins, piece.manifest_id))
			sample->candidates[i].manifest_id = piece.manifest_id;
	}
	by_pack_rank(txn, sample->candidates, sample->count);
	qsort(sample->candidates, sample->count, sizeof(*sample->candidates), candidates_compare);
}

/* Moves the victims to the front. One that is being read would free nothing. */
static void choose(struct index_txn *txn, struct sample *sample)
{
	uint64_t last_sequence = 0, emptied_pack = 0;
	for (size_t i = 0; i < sample->count; i++) {
		struct candidate candidate = sample->candidates[i];
		if (sample->victim_bytes >= sample->goal.bytes[candidate.standing.rank] &&
		    (!emptied_pack || candidate.pack_id != emptied_pack))
			break;
		emptied_pack = candidate.leaves_a_hole ? 0 : candidate.pack_id;
		if (candidate.resident.sequence == last_sequence)
			continue;
		last_sequence = candidate.resident.sequence;
		struct known known;
		struct piece piece;
		if (!find_copy(txn, &candidate.resident, &known, &piece)) {
			bool is_held = pins_hold(&sample->tier->store->pins, piece.manifest_id);
			/* The drain is about to let go of a save, so nothing need go in its place.
			 */
			if (!is_held ||
			    (sample->goal.can_wait && candidate.standing.rank == RANK_UNWANTED))
				sample->victim_bytes += piece.end - piece.start + pack_head_size;
			if (is_held)
				continue;
			sample->frees_at_once |= sample->by_pack && !candidate.leaves_a_hole;
		}
		candidate.resident.key = arena_copy(&sample->arena, candidate.resident.key);
		sample->candidates[sample->victim_count++] = candidate;
	}
}

static enum status take_sample(struct index_txn *txn, void *argument)
{
	struct sample *sample = argument;
	struct evictor *evictor = &sample->tier->evictor;
	take_unread(txn, sample);
	if (sample->unread_moved)
		return STATUS_OK;
	take_window(txn, sample, TIER_ROW_FETCHED, 0);
	sample->written_next = take_window(txn, sample, TIER_ROW_WRITTEN, evictor->written_from);
	sample->fetched_next = take_window(txn, sample, TIER_ROW_FETCHED, evictor->fetched_from);
	uint32_t oldest = 0;
	for (size_t i = 0; i < sample->count; i++)
		oldest = (uint32_t)max_u64(oldest, sample->candidates[i].standing.age);
	heat_set_oldest(sample->tier->heat, oldest);
	qsort(sample->candidates, sample->count, sizeof(*sample->candidates), candidates_compare);
	sample->has_cold = sample->count && sample->candidates[0].standing.rank <= RANK_PAST;
	sample->tier->room.has_cold_copies = sample->has_cold;
	if (sample->by_pack)
		rank_by_pack(txn, sample);
	choose(txn, sample);
	return STATUS_OK;
}

static enum status evict_one(struct index_txn *txn, const struct resident *resident,
                             uint64_t *bytes)
{
	struct object_name name = {&(struct bucket){resident->bucket_id}, resident->key};
	struct known known;
	struct piece piece;
	enum status status = find_copy(txn, resident, &known, &piece);
	if (status == STATUS_NOT_FOUND)
		return tier_rows_delete(txn,
		                        key_of_resident(resident->fetched, resident->sequence));
	if (status)
		return status;
	*bytes += piece.end - piece.start;
	return resident->end
	               ? copies_drop_piece(txn, name, known.stub.object.manifest_id, piece.end)
	               : copies_drop(txn, name, resident->sequence);
}

static enum status evict_victims(struct index_txn *txn, void *argument)
{
	struct sample *sample = argument;
	enum status status = STATUS_OK;
	sample->evicted_bytes = 0;
	for (size_t i = 0; !status && i < sample->victim_count; i++)
		status = evict_one(txn, &sample->candidates[i].resident, &sample->evicted_bytes);
	return status;
}

/* A window stays while it yields copies that nobody wants. */
static void move_windows(struct evictor *evictor, const struct sample *sample)
{
	evictor->barren_windows = sample->victim_count ? 0 : evictor->barren_windows + 1;
	if (sample->victim_count
	            ? sample->candidates[sample->victim_count - 1].standing.rank <= RANK_PAST
	            : sample->has_cold && !sample->goal.bytes[RANK_UNWANTED])
		return;
	evictor->written_from = sample->written_next;
	evictor->fetched_from = sample->fetched_next;
}

static enum status measure_waste(struct index_txn *txn, void *argument)
{
	struct store *store = argument;
	uint64_t file_bytes = 0, live_bytes = 0;
	struct index_row row;
	struct pack_record pack;
	for (index_seek(txn, TABLE_PACKS, STR(""), &row); row.key.size;
	     index_next(txn, TABLE_PACKS, &row)) {
		if (pack_decode(row.value, &pack))
			continue;
		file_bytes += pack.file_bytes;
		live_bytes += pack.live_bytes;
	}
	store->packs_are_wasteful = file_bytes > live_bytes + file_bytes / 5 + PACK_WASTE_BYTES;
	return STATUS_OK;
}

/* Victims that are scattered over packs free nothing until those are compacted. */
static void weigh_packs(struct tier *tier, uint64_t evicted_bytes)
{
	tier->evictor.unweighed_bytes += evicted_bytes;
	if (tier->evictor.unweighed_bytes < tier->room.capacity_bytes / 128)
		return;
	tier->evictor.unweighed_bytes = 0;
	store_read(tier->store, measure_waste, tier->store);
}

static enum status count_rows(struct index_txn *txn, void *argument)
{
	*(uint64_t *)argument = index_count(txn, TABLE_TIER);
	return STATUS_OK;
}

static yields bool evict_chosen(struct sample *sample)
{
	if (index_commit(sample->tier->store->index, evict_victims, sample))
		return false;
	telemetry_add(COUNTER_EVICTED_BYTES, sample->evicted_bytes);
	room_note_eviction(sample->tier, true);
	weigh_packs(sample->tier, sample->evicted_bytes);
	return true;
}

/* Returns whether to go on. */
static yields bool evict_batch(struct sample *sample)
{
	struct tier *tier = sample->tier;
	struct evictor *evictor = &tier->evictor;
	if (store_read(tier->store, take_sample, sample) || sample->unread_moved)
		return sample->unread_moved;
	move_windows(evictor, sample);
	tier->store->compaction_yields = sample->frees_at_once && !tier->room.awaits_compaction;
	if (sample->by_pack)
		tier->room.frees_at_once = sample->frees_at_once;
	if (sample->victim_count)
		return evict_chosen(sample);
	uint64_t rows = 0;
	store_read(tier->store, count_rows, &rows);
	if (sample->goal.is_awaited && evictor->barren_windows <= rows / window_rows)
		return true;
	evictor->barren_windows = 0;
	if (sample->goal.is_awaited)
		room_note_eviction(tier, false);
	return false;
}

static enum status drop_if_clean(struct index_txn *txn, void *argument)
{
	const struct object_name *name = argument;
	struct known known;
	enum status status = copies_look(txn, *name, &known);
	if (status || known.kind != KEY_CLEAN)
		return STATUS_NOT_FOUND;
	return copies_drop(txn, *name, known.stub.object.mark.sequence);
}

static yields bool drop_damaged_copy(struct tier *tier, const struct damage_report *report)
{
	struct arena arena = {0};
	struct bucket bucket;
	struct object_info info;
	struct object_name name = {&bucket, report->key};
	bool dropped = !store_bucket_find(tier->store, report->bucket, &arena, &bucket) &&
	               !store_stat(tier->store, name, &arena, &info) && info.has_alias &&
	               !index_commit(tier->store->index, drop_if_clean, &name);
	arena_clear(&arena);
	return dropped;
}

/*
 * What the scrub has found damaged need not be kept if the backing store has it. The others stay
 * in the report, so each round looks past them.
 */
static yields void drop_damaged_copies(struct tier *tier)
{
	struct arena arena = {0};
	struct damage_report *reports = must_calloc(damaged_objects_max, sizeof(*reports));
	size_t total = 0, healed = 0;
	store_report_damage(tier->store, &arena, reports, damaged_objects_max, &total);
	for (size_t i = 0; i < min_u64(total, damaged_objects_max) && healed < heals_max; i++)
		healed += drop_damaged_copy(tier, &reports[i]);
	telemetry_add(COUNTER_HEALED_COPIES, healed);
	arena_clear(&arena);
	free(reports);
}

static enum status find_dropped(struct index_txn *txn, void *unused)
{
	(void)unused;
	return copies_any_dropped(txn) ? STATUS_OK : STATUS_NOT_FOUND;
}

/* On small drives, the holes that compaction leaves alone would be much of the room. */
static bool goes_by_pack(const struct tier *tier, const struct eviction_goal *goal)
{
	return goal->bytes[RANK_REREAD] &&
	       (goal->is_pressing || tier->room.capacity_bytes / 8 < PACK_WASTE_BYTES);
}

yields bool tier_make_room(struct tier *tier)
{
	tier->store->compaction_yields = false;
	if (!store_read(tier->store, find_dropped, NULL) &&
	    !index_commit(tier->store->index, copies_clear_dropped, NULL))
		return true;
	if (!room_can_be_made(tier)) {
		tier->room.wanted = tier->store->packs_are_wasteful = false;
		return false;
	}
	if (!clock_was_within(tier->evictor.healed_ms, heal_interval_ms)) {
		tier->evictor.healed_ms = clock_steady_ms();
		drop_damaged_copies(tier);
	}
	struct eviction_goal goal = room_assess(tier);
	if (!goal.bytes[RANK_UNWANTED] && !goal.is_nearly_full)
		return false;
	if (cache_buckets_make_room(tier, goal.lacking_bytes, goal.write_waits))
		return true;
	if (!tier->links.count)
		return false;
	struct sample sample = {tier, goal, .by_pack = goes_by_pack(tier, &goal)};
	sample.window_rows = sample.by_pack ? pack_window_rows : window_rows;
	sample.candidates =
		must_calloc(window_count * sample.window_rows, sizeof(*sample.candidates));
	bool more = evict_batch(&sample);
	arena_clear(&sample.arena);
	free(sample.candidates);
	return more;
}

static enum status sample_large_unread(struct index_txn *txn, void *argument)
{
	struct sample *sample = argument;
	take_window(txn, sample, TIER_ROW_WRITTEN, sample->tier->evictor.unread_from);
	size_t kept = 0;
	for (size_t i = 0; i < sample->count; i++) {
		struct known known;
		struct piece piece;
		const struct candidate *candidate = &sample->candidates[i];
		if (candidate->standing.rank == RANK_UNWANTED &&
		    !find_copy(txn, &candidate->resident, &known, &piece) &&
		    piece.end - piece.start > knob(KNOB_PACKED_BLOB_BYTES))
			sample->candidates[kept++] = *candidate;
	}
	sample->count = kept;
	choose(txn, sample);
	return STATUS_OK;
}

yields bool tier_make_room_at_once(struct tier *tier)
{
	struct sample sample = {tier,
	                        {{[RANK_UNWANTED] = room_awaited_by_writes(tier)}},
	                        .window_rows = window_rows};
	if (!sample.goal.bytes[RANK_UNWANTED])
		return false;
	sample.candidates = must_calloc(window_rows, sizeof(*sample.candidates));
	bool evicted = !store_read(tier->store, sample_large_unread, &sample) &&
	               sample.victim_count && evict_chosen(&sample);
	arena_clear(&sample.arena);
	free(sample.candidates);
	return evicted;
}

const atomic_bool *tier_room_is_wanted(const struct tier *tier)
{
	return &tier->room.wanted;
}
