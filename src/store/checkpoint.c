#include "store/checkpoint.h"

#include <inttypes.h>

#include "base/clock.h"
#include "store/clone.h"
#include "store/tier_rows.h"

#define COPY_INFIX ".kept-"

enum status census_add(struct index_txn *txn, const struct checkpoint *checkpoint, struct str key,
                       uint64_t size, struct census *census)
{
	struct file_facts facts;
	uint64_t rank;
	enum status status = checkpoint_judge_file(txn, checkpoint, key, &facts);
	if (status || facts.role > ROLE_MEMBER)
		return status;
	census->files++;
	census->bytes += size;
	census->stale += facts.stale;
	census->sharded |= checkpoint_is_shard(key);
	census->markers +=
		facts.role == ROLE_MARKER &&
		checkpoint_marker_kind(checkpoint->rules, key) == checkpoint->record.kind;
	if (checkpoint_rank_of(key, &rank))
		census->ranks = max_u64(census->ranks, rank + 1);
	return STATUS_OK;
}

struct count_call {
	const struct checkpoint *checkpoint;
	struct census *census;
};

static enum status count_file(struct index_txn *txn, struct str key, struct str record,
                              void *context)
{
	struct count_call *call = context;
	struct object_record object;
	if (call->census->files > checkpoint_files_max)
		return STATUS_NOT_FOUND;
	return census_add(txn, call->checkpoint, key,
	                  object_decode(record, &object) ? 0 : object.info.size, call->census);
}

enum status census_take(struct index_txn *txn, const struct checkpoint *checkpoint,
                        struct census *census)
{
	*census = (struct census){0};
	return checkpoint_walk(txn, objects_space(checkpoint->bucket), checkpoint->folder,
	                       count_file, &(struct count_call){checkpoint, census});
}

struct str checkpoint_copies_prefix(struct arena *arena, struct str folder)
{
	return key_join(arena, str_head(folder, folder.size - 1), STR(COPY_INFIX));
}

struct str checkpoint_origin(struct arena *arena, struct str copy)
{
	const char *dot = memrchr(copy.data, '.', copy.size);
	return key_join(arena, str_head(copy, dot ? (size_t)(dot - copy.data) : 0), STR("/"));
}

static enum status replace_copy(struct index_txn *txn, struct str folder, struct str record,
                                void *context)
{
	struct checkpoint copy = *(const struct checkpoint *)context;
	copy.folder = folder;
	if (checkpoint_decode(record, &copy.record) || !(copy.record.flags & CHECKPOINT_KEPT) ||
	    copy.record.flags & CHECKPOINT_REPLACED)
		return STATUS_OK;
	copy.record.flags |= CHECKPOINT_REPLACED;
	return checkpoint_put(txn, &copy);
}

enum status checkpoint_complete(struct index_txn *txn, struct checkpoint *checkpoint,
                                const struct census *census)
{
	struct checkpoint_record *record = &checkpoint->record;
	if (census->files > checkpoint_files_max) {
		record->flags |= CHECKPOINT_STALLED;
		return checkpoint_put(txn, checkpoint);
	}
	bool unseen = !(record->flags & CHECKPOINT_FOUND) &&
	              checkpoint_bucket_is_backed(txn, checkpoint->bucket);
	record->state = CHECKPOINT_COMPLETE;
	record->flags &= CHECKPOINT_PINNED | CHECKPOINT_SHARDED;
	record->flags |= census->sharded ? CHECKPOINT_SHARDED : 0;
	record->flags |= unseen ? CHECKPOINT_UNSEEN : 0;
	record->since = 0;
	record->files = census->files;
	record->bytes = census->bytes;
	record->ranks = record->kind == MARKER_RANK ? census->ranks : 0;
	enum status status = checkpoint_put(txn, checkpoint);
	if (status || (status = checkpoint_forget_save(txn, checkpoint)))
		return status;
	struct arena arena = {0};
	status = checkpoint_walk(txn, checkpoints_space(checkpoint->bucket),
	                         checkpoint_copies_prefix(&arena, checkpoint->folder), replace_copy,
	                         checkpoint);
	arena_clear(&arena);
	return status;
}

enum status checkpoint_tear(struct index_txn *txn, struct checkpoint *checkpoint)
{
	checkpoint->record.state = CHECKPOINT_TORN;
	checkpoint->record.flags &= CHECKPOINT_SHARDED;
	return checkpoint_put(txn, checkpoint);
}

static enum status tear_if_short(struct index_txn *txn, struct str folder, struct str record,
                                 void *context)
{
	struct checkpoint checkpoint = *(const struct checkpoint *)context;
	struct census census;
	checkpoint.folder = folder;
	if (checkpoint_decode(record, &checkpoint.record) ||
	    checkpoint.record.state != CHECKPOINT_COMPLETE)
		return STATUS_OK;
	enum status status = census_take(txn, &checkpoint, &census);
	if (status || (census.markers && census.files >= checkpoint.record.files))
		return status;
	return checkpoint_tear(txn, &checkpoint);
}

enum status checkpoint_review(struct index_txn *txn, const struct bucket *bucket)
{
	struct checkpoint_rules rules;
	if (!checkpoint_get_rules(txn, bucket, &rules))
		return STATUS_OK;
	enum status status =
		checkpoint_forget_file(txn, (struct object_name){bucket, CHECKPOINT_SEARCHED});
	if (status || checkpoint_bucket_is_backed(txn, bucket))
		return status;
	return checkpoint_walk(txn, checkpoints_space(bucket), STR(""), tear_if_short,
	                       &(struct checkpoint){bucket, &rules});
}

static bool has_file(struct index_txn *txn, const struct bucket *bucket, struct str folder,
                     struct str name)
{
	struct arena arena = {0};
	struct str bytes;
	bool found = !names_get(txn, objects_space(bucket), key_join(&arena, folder, name), &bytes);
	arena_clear(&arena);
	return found;
}

bool checkpoint_is_item(struct index_txn *txn, struct object_name folder)
{
	struct checkpoint outer = {folder.bucket, .folder = key_folder(folder.key)};
	if (!outer.folder.size || has_file(txn, folder.bucket, folder.key, ORBAX_STEP_FILE))
		return false;
	return has_file(txn, folder.bucket, outer.folder, ORBAX_STEP_FILE) ||
	       (!checkpoint_get(txn, &outer) && outer.record.kind == MARKER_ORBAX);
}

static enum status absorb_item(struct index_txn *txn, struct str folder, struct str record,
                               void *context)
{
	struct checkpoint item = *(const struct checkpoint *)context;
	if (key_folder(folder).size != item.folder.size ||
	    checkpoint_decode(record, &item.record) || item.record.kind != MARKER_ORBAX ||
	    has_file(txn, item.bucket, folder, ORBAX_STEP_FILE))
		return STATUS_OK;
	return names_delete(txn, checkpoints_space(item.bucket), folder);
}

enum status checkpoint_absorb_items(struct index_txn *txn, const struct checkpoint *checkpoint)
{
	struct checkpoint outer = *checkpoint;
	if (outer.record.kind != MARKER_ORBAX)
		return STATUS_OK;
	return checkpoint_walk(txn, checkpoints_space(outer.bucket), outer.folder, absorb_item,
	                       &outer);
}

/* A marker that this node has taken away, or that was there when it tore, tells nothing new. */
static bool marker_is_news(struct index_txn *txn, const struct checkpoint *checkpoint,
                           struct object_name marker, uint64_t modified_ms)
{
	const struct checkpoint_record *record = &checkpoint->record;
	struct pending pending;
	return (record->state == CHECKPOINT_SAVING || record->state == CHECKPOINT_TORN) &&
	       checkpoint_bucket_is_backed(txn, marker.bucket) &&
	       tier_rows_get_pending(txn, marker, &pending) == STATUS_NOT_FOUND &&
	       modified_ms > record->changed;
}

enum status checkpoint_adopt(struct index_txn *txn, const struct checkpoint_rules *rules,
                             struct object_name marker, uint64_t modified_ms)
{
	struct checkpoint found = {marker.bucket, rules, key_folder(marker.key)};
	enum marker_kind kind = checkpoint_marker_kind(rules, marker.key);
	if (!kind || !checkpoint_fits_folder(found.folder) ||
	    (kind == MARKER_ORBAX &&
	     checkpoint_is_item(txn, checkpoint_name(&found, found.folder))))
		return STATUS_OK;
	enum status status = checkpoint_get(txn, &found);
	if (status != STATUS_NOT_FOUND &&
	    (status || !marker_is_news(txn, &found, marker, modified_ms)))
		return status;
	uint64_t tick;
	if ((status = checkpoint_next_tick(txn, &tick)))
		return status;
	uint64_t order = min_u64(modified_ms, tick);
	found.record = (struct checkpoint_record){CHECKPOINT_WAITING, kind,
	                                          CHECKPOINT_FOUND,   order,
	                                          .changed = tick,    .written_ms = modified_ms};
	status = checkpoint_put(txn, &found);
	return status ? status : checkpoint_absorb_items(txn, &found);
}

struct withdrawal {
	const struct checkpoint *checkpoint;
	uint64_t before;
	struct str spared;
};

static enum status withdraw_marker(struct index_txn *txn, struct str key, struct str record,
                                   void *context)
{
	(void)record;
	const struct withdrawal *withdrawal = context;
	struct object_name name = checkpoint_name(withdrawal->checkpoint, key);
	struct file_facts facts;
	struct key_state state;
	enum status status = checkpoint_judge_file(txn, withdrawal->checkpoint, key, &facts);
	if (status || facts.role != ROLE_MARKER || facts.written >= withdrawal->before ||
	    str_equal(key, withdrawal->spared) || !key_is_valid(key))
		return status;
	if ((status = keys_inspect(txn, name, NULL, &state)) ||
	    (status = keys_replace_untracked(txn, &state, NULL)))
		return status;
	return checkpoint_forget_file(txn, name);
}

static uint64_t marker_count(const struct checkpoint_record *record)
{
	return record->kind == MARKER_RANK ? record->ranks : 1;
}

/* The record's own markers may be in the backing store alone; DCP reads either kind. */
enum status checkpoint_withdraw(struct index_txn *txn, const struct checkpoint *checkpoint,
                                uint64_t before, struct str spared)
{
	struct withdrawal withdrawal = {checkpoint, before, spared};
	struct arena arena = {0};
	enum status status = STATUS_OK;
	for (uint64_t rank = 0; !status && rank < marker_count(&checkpoint->record); rank++) {
		struct str key =
			checkpoint_marker_key(&arena, checkpoint->rules, checkpoint->folder,
		                              checkpoint->record.kind, rank);
		status = withdraw_marker(txn, key, STR_NONE, &withdrawal);
		arena_clear(&arena);
	}
	if (!status)
		status = checkpoint_walk(txn, objects_space(checkpoint->bucket),
		                         key_join(&arena, checkpoint->folder, STR("__")),
		                         withdraw_marker, &withdrawal);
	arena_clear(&arena);
	return status;
}

bool checkpoint_is_drained(struct index_txn *txn, const struct checkpoint *checkpoint)
{
	bool drained = checkpoint_bucket_is_backed(txn, checkpoint->bucket);
	for (uint64_t rank = 0; drained && rank < marker_count(&checkpoint->record); rank++) {
		struct arena arena = {0};
		struct pending pending;
		struct str key =
			checkpoint_marker_key(&arena, checkpoint->rules, checkpoint->folder,
		                              checkpoint->record.kind, rank);
		drained = tier_rows_get_pending(txn, checkpoint_name(checkpoint, key), &pending) ==
		          STATUS_NOT_FOUND;
		arena_clear(&arena);
	}
	return drained;
}

enum status checkpoint_begin_copy(struct index_txn *txn, const struct checkpoint *checkpoint,
                                  struct arena *arena, struct checkpoint *copy)
{
	*copy = *checkpoint;
	struct str prefix = checkpoint_copies_prefix(arena, checkpoint->folder);
	for (uint64_t number = checkpoint->record.order;; number++) {
		copy->folder = arena_printf(arena, "%.*s%" PRIu64 "/", STR_ARG(prefix), number);
		if (copy->folder.size >= store_key_size_max)
			return STATUS_TOO_LARGE;
		enum status status = checkpoint_get(txn, copy);
		if (end_of_rows(status) || (!status && copy->record.state == CHECKPOINT_COPYING &&
		                            copy->record.order == checkpoint->record.order))
			return status;
		struct names_cursor objects = {txn, objects_space(copy->bucket)};
		if (status && (names_seek(&objects, copy->folder) == STATUS_NOT_FOUND ||
		               !str_starts_with(objects.name, copy->folder)))
			break;
	}
	copy->record = checkpoint->record;
	copy->record.state = CHECKPOINT_COPYING;
	copy->record.flags = (copy->record.flags & CHECKPOINT_SHARDED) | CHECKPOINT_KEPT;
	return checkpoint_put(txn, copy);
}

struct filling {
	const struct checkpoint *checkpoint, *copy;
	uint64_t extras;
};

static enum status copy_file(struct index_txn *txn, struct str key, struct str record,
                             void *context)
{
	struct filling *filling = context;
	const struct checkpoint *checkpoint = filling->checkpoint;
	struct file_facts facts;
	enum status status = checkpoint_judge_file(txn, checkpoint, key, &facts);
	if (status || facts.role == ROLE_FOREIGN || !record.size ||
	    (facts.role == ROLE_EXTRA && (key_folder(key).size > checkpoint->folder.size ||
	                                  ++filling->extras > checkpoint_files_max)))
		return status;
	struct arena arena = {0};
	struct object_name target =
		checkpoint_name(checkpoint, key_join(&arena, filling->copy->folder,
	                                             str_skip(key, checkpoint->folder.size)));
	status = key_is_valid(target.key) ? clone_key(txn, checkpoint_name(checkpoint, key), target)
	                                  : STATUS_TOO_LARGE;
	if (!status && facts.role == ROLE_EXTRA)
		status = checkpoint_put_file(txn, target, (struct checkpoint_file){.extra = true});
	arena_clear(&arena);
	return status;
}

/* With the files that are on this node. */
static enum status checkpoint_fill_copy(struct index_txn *txn, const struct checkpoint *checkpoint,
                                        const struct checkpoint *copy)
{
	return checkpoint_walk(txn, objects_space(checkpoint->bucket), checkpoint->folder,
	                       copy_file, &(struct filling){checkpoint, copy});
}

enum status checkpoint_end_copy(struct index_txn *txn, struct checkpoint *checkpoint,
                                struct checkpoint *copy)
{
	copy->record = checkpoint->record;
	copy->record.flags &= CHECKPOINT_SHARDED | CHECKPOINT_PINNED;
	copy->record.flags |= CHECKPOINT_KEPT;
	copy->record.since = 0;
	copy->record.flags |= checkpoint_is_drained(txn, checkpoint) ? CHECKPOINT_WAS_DRAINED : 0;
	checkpoint->record.flags &= CHECKPOINT_SHARDED;
	return checkpoint_put(txn, copy);
}

enum status checkpoint_keep(struct index_txn *txn, struct checkpoint *checkpoint)
{
	struct census census;
	enum status status = index_check_room(txn);
	if (status || (status = census_take(txn, checkpoint, &census)))
		return status;
	if (census.files < checkpoint->record.files &&
	    checkpoint_bucket_is_backed(txn, checkpoint->bucket))
		return STATUS_UNAVAILABLE;
	struct arena arena = {0};
	struct checkpoint copy;
	if (!(status = checkpoint_begin_copy(txn, checkpoint, &arena, &copy)) &&
	    !(status = checkpoint_fill_copy(txn, checkpoint, &copy)))
		status = checkpoint_end_copy(txn, checkpoint, &copy);
	arena_clear(&arena);
	return status;
}

bool checkpoint_was_just_touched(const struct checkpoint *checkpoint, uint64_t tick)
{
	const struct checkpoint_record *record = &checkpoint->record;
	return record->state == CHECKPOINT_COMPLETE && record->since &&
	       tick - record->since < checkpoint->rules->quiet_ms * checkpoint_patience;
}

enum status checkpoint_restart(struct index_txn *txn, struct checkpoint *checkpoint, uint64_t tick,
                               struct str spared)
{
	struct checkpoint_record *record = &checkpoint->record;
	uint64_t since = checkpoint_was_just_touched(checkpoint, tick) ? record->since : tick;
	/* A backing store has the marker already, and must lose it before it gets a new file. */
	bool stays =
		record->marked >= since && !checkpoint_bucket_is_backed(txn, checkpoint->bucket);
	enum status status = checkpoint_withdraw(txn, checkpoint, stays ? since : tick, spared);
	*record = (struct checkpoint_record){stays ? CHECKPOINT_WAITING : CHECKPOINT_SAVING,
	                                     record->kind,
	                                     record->flags & CHECKPOINT_SHARDED,
	                                     tick,
	                                     stays ? record->marked : 0,
	                                     since,
	                                     .changed = tick,
	                                     .written_ms = clock_wall_ms()};
	return status;
}
