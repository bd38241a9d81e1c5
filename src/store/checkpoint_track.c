/*
 * No request says which save it belongs to. What tells is a file that is written a second time: a
 * new save has begun then, and the files from before are stale until they are written too.
 */
#include "store/checkpoint_track.h"

#include "base/clock.h"

struct event {
	struct index_txn *txn;
	const struct key_state *state;
	const struct object_record *object; /* NULL for a delete */
	struct checkpoint checkpoint;
	struct file_facts facts;
	uint64_t tick;

	bool same_manifest, same_content; /* as the key held before */
	uint64_t replaced_ms;             /* when that was written */
	bool completes;
};

static bool is_same_content(const struct object_info *a, const struct object_info *b)
{
	if (a->size != b->size)
		return false;
	if (a->checksum.kind && a->checksum.kind == b->checksum.kind)
		return checksum_equal(&a->checksum, &b->checksum);
	return etag_equal(&a->etag, &b->etag);
}

static void compare_with_present(struct event *event)
{
	struct object_record present;
	if (!event->state->occupied || keys_get_object(event->txn, event->state->name, &present))
		return;
	event->same_manifest = present.manifest_id == event->object->manifest_id;
	event->same_content = is_same_content(&present.info, &event->object->info);
	event->replaced_ms = present.info.modified_ms;
}

static bool is_repeat(const struct event *event)
{
	uint64_t since = event->checkpoint.record.since;
	return event->state->occupied && !event->same_manifest && event->facts.written >= since;
}

static enum status note_extra(struct event *event)
{
	struct str key = event->state->name.key;
	if (str_ends_with(key, STR(".tmp")) || str_ends_with(key, STR("/")))
		return STATUS_OK;
	return checkpoint_put_file(event->txn, event->state->name,
	                           (struct checkpoint_file){event->tick, true});
}

static enum status note_progress(struct event *event)
{
	struct checkpoint_record *record = &event->checkpoint.record;
	record->order = event->tick;
	record->written_ms = clock_wall_ms();
	record->flags &= ~(unsigned)(CHECKPOINT_STALLED | CHECKPOINT_FOUND);
	return checkpoint_put_file(event->txn, event->state->name,
	                           (struct checkpoint_file){event->tick});
}

/* It may only be that the save is still going on, so the markers stay. */
static enum status reopen(struct event *event)
{
	struct checkpoint_record *record = &event->checkpoint.record;
	enum status status = record->state == CHECKPOINT_COMPLETE
	                             ? checkpoint_keep(event->txn, &event->checkpoint)
	                             : STATUS_OK;
	record->state = CHECKPOINT_WAITING;
	record->since = record->files = 0;
	return status == STATUS_UNAVAILABLE ? STATUS_OK : status;
}

static enum status overwrite(struct event *event)
{
	struct checkpoint *checkpoint = &event->checkpoint;
	enum status status = checkpoint->record.state == CHECKPOINT_COMPLETE
	                             ? checkpoint_keep(event->txn, checkpoint)
	                             : STATUS_OK;
	return status ? status
	              : checkpoint_restart(event->txn, checkpoint, event->tick,
	                                   event->state->name.key);
}

/* The tick at which the save that writes this file began, or 0 if it is the same one still. */
static uint64_t start_of_new_save(const struct event *event)
{
	const struct checkpoint_record *record = &event->checkpoint.record;
	bool waiting = record->state == CHECKPOINT_WAITING, repeat = is_repeat(event);
	if (!event->facts.vital)
		return 0;
	if (record->kind == MARKER_RANK && waiting) {
		/* A resumed job's ranks come in any order, and some may have finished already. */
		bool resumed =
			event->replaced_ms + event->checkpoint.rules->quiet_ms < clock_wall_ms();
		return !repeat ? 0 : resumed ? event->facts.written + 1 : event->tick;
	}
	if (waiting && (record->flags & CHECKPOINT_MARKED_TWICE ||
	                (repeat && event->facts.written < record->marked)))
		return record->marked ? record->marked : event->tick;
	bool is_retry = event->same_content && event->facts.written;
	return repeat && !is_retry ? event->tick : 0;
}

static enum status continue_save(struct event *event)
{
	struct checkpoint *checkpoint = &event->checkpoint;
	struct checkpoint_record *record = &checkpoint->record;
	uint64_t start = start_of_new_save(event);
	if (!start)
		return STATUS_OK;
	record->flags &= ~(unsigned)CHECKPOINT_MARKED_TWICE;
	if (start == event->tick && record->state == CHECKPOINT_WAITING)
		return overwrite(event);
	record->since = start;
	/* A marker that the new save has not written must not stand over its files. */
	return record->state == CHECKPOINT_WAITING
	               ? checkpoint_withdraw(event->txn, checkpoint, start, STR_NONE)
	               : STATUS_OK;
}

static enum status write_file(struct event *event)
{
	struct checkpoint_record *record = &event->checkpoint.record;
	struct str key = event->state->name.key;
	bool is_shard = checkpoint_is_shard(key) && record->kind != MARKER_OWN;
	bool is_extra = event->facts.role == ROLE_EXTRA;
	enum status status;
	record->flags |= is_shard ? CHECKPOINT_SHARDED : 0;
	if (is_extra && (record->state != CHECKPOINT_SAVING || !event->facts.written))
		return note_extra(event);
	switch (record->state) {
	case CHECKPOINT_COMPLETE:
		if (!event->state->occupied && !is_shard)
			return note_extra(event);
		status = event->state->occupied ? overwrite(event) : reopen(event);
		break;
	case CHECKPOINT_TORN:
		if (!event->facts.vital)
			return STATUS_OK;
		status = overwrite(event);
		break;
	default:
		status = continue_save(event);
	}
	return status ? status : note_progress(event);
}

struct comparison {
	struct checkpoint source;
	const struct checkpoint *target;
	uint64_t compared, missing, differing, stale;
};

static enum status compare_file(struct index_txn *txn, struct str key, struct str record,
                                void *context)
{
	struct comparison *comparison = context;
	struct object_record original, copy;
	struct file_facts facts;
	if (++comparison->compared > checkpoint_files_max)
		return STATUS_NOT_FOUND;
	enum status status = checkpoint_judge_file(txn, &comparison->source, key, &facts);
	bool counts = comparison->source.record.kind == MARKER_ORBAX ? facts.role == ROLE_MEMBER
	                                                             : facts.vital;
	if (status || !counts || object_decode(record, &original))
		return status;
	comparison->stale += facts.stale;
	struct arena arena = {0};
	struct str name = key_join(&arena, comparison->target->folder,
	                           str_skip(key, comparison->source.folder.size));
	if (keys_get_object(txn, checkpoint_name(comparison->target, name), &copy))
		comparison->missing++;
	else
		comparison->differing += original.manifest_id != copy.manifest_id &&
		                         !is_same_content(&original.info, &copy.info);
	arena_clear(&arena);
	return STATUS_OK;
}

static bool has_shards(struct index_txn *txn, const struct checkpoint *checkpoint)
{
	struct arena arena = {0};
	struct names_cursor objects = {txn, objects_space(checkpoint->bucket)};
	struct str prefix = key_join(&arena, checkpoint->folder, STR("__0_"));
	bool found = !names_seek(&objects, prefix) && str_starts_with(objects.name, prefix) &&
	             checkpoint_is_shard(objects.name);
	arena_clear(&arena);
	return found;
}

/*
 * A marker that is renamed into place is the save's commit. One that is copied from another
 * checkpoint is one file of a folder on its way, and its source tells what else must come.
 */
static enum status judge_copied_marker(struct event *event, struct object_name source)
{
	struct checkpoint *target = &event->checkpoint;
	struct comparison comparison = {{source.bucket, target->rules, key_folder(source.key)},
	                                target};
	struct checkpoint *from = &comparison.source;
	if (!checkpoint_marker_kind(target->rules, source.key)) {
		event->completes = true;
		bool is_inside = source.bucket->id == target->bucket->id &&
		                 str_equal(from->folder, target->folder);
		return is_inside ? checkpoint_put_file(event->txn, source,
		                                       (struct checkpoint_file){.extra = true})
		                 : STATUS_OK;
	}
	bool is_sound = checkpoint_get(event->txn, from) || from->record.state == CHECKPOINT_TORN ||
	                from->record.state == CHECKPOINT_COMPLETE;
	if (is_sound)
		from->record = (struct checkpoint_record){0};
	from->record.kind = target->record.kind;
	from->record.flags = has_shards(event->txn, from) ? CHECKPOINT_SHARDED : 0;
	struct census census;
	enum status status = checkpoint_walk(event->txn, objects_space(source.bucket), from->folder,
	                                     compare_file, &comparison);
	if (status || (status = census_take(event->txn, target, &census)))
		return status;
	target->record.files = comparison.missing
	                               ? census.files + !event->state->occupied + comparison.missing
	                               : 0;
	if (comparison.stale) /* a copy of a mix is one too */
		target->record.since = event->tick;
	bool was_staged =
		comparison.compared == 1 && census.files > event->state->occupied && !census.stale;
	event->completes = (is_sound || was_staged) && !comparison.missing &&
	                   !comparison.differing &&
	                   !checkpoint_bucket_is_backed(event->txn, source.bucket);
	return STATUS_OK;
}

static enum status refresh_file(struct index_txn *txn, struct str key, struct str record,
                                void *context)
{
	(void)record;
	const struct event *event = context;
	return checkpoint_put_file(txn, checkpoint_name(&event->checkpoint, key),
	                           (struct checkpoint_file){event->tick});
}

/* It commits that rank's shards, and does not say how many ranks there are. */
static enum status judge_renamed_rank_marker(struct event *event)
{
	const struct bucket *bucket = event->checkpoint.bucket;
	struct str key = event->state->name.key;
	struct arena arena = {0};
	struct str shards =
		key_join(&arena, str_head(key, key.size - strlen(".metadata")), STR("_"));
	enum status status =
		checkpoint_walk(event->txn, objects_space(bucket), shards, refresh_file, event);
	if (!status) /* for those that have been evicted */
		status = checkpoint_walk(event->txn, checkpoint_files_space(bucket), shards,
		                         refresh_file, event);
	arena_clear(&arena);
	return status;
}

/* A run is cloned in the order of its names, in which step-9 comes after step-10. */
static void inherit_order(struct event *event, struct object_name source)
{
	struct checkpoint from = {source.bucket, .folder = key_folder(source.key)};
	struct object_record marker;
	uint64_t *order = &event->checkpoint.record.order;
	if (!checkpoint_get(event->txn, &from))
		*order = min_u64(*order, from.record.order);
	else if (!keys_get_object(event->txn, source, &marker))
		*order = min_u64(*order, marker.info.modified_ms);
}

static enum status write_marker(struct event *event, enum marker_kind kind)
{
	struct checkpoint *checkpoint = &event->checkpoint;
	struct checkpoint_record *record = &checkpoint->record;
	enum status status = STATUS_OK;
	if (record->state == CHECKPOINT_COMPLETE && event->state->occupied && !event->same_content)
		status = overwrite(event);
	else if (record->state == CHECKPOINT_COMPLETE || record->state == CHECKPOINT_TORN)
		status = reopen(event);
	else if (is_repeat(event) && kind != MARKER_RANK)
		record->flags |= CHECKPOINT_MARKED_TWICE;
	record->state = CHECKPOINT_WAITING;
	record->kind = kind;
	record->marked = event->tick;
	record->files = 0;
	record->flags |= has_shards(event->txn, checkpoint) ? CHECKPOINT_SHARDED : 0;
	if (status || (status = note_progress(event)) ||
	    (status = checkpoint_absorb_items(event->txn, checkpoint)))
		return status;
	const struct object_name *source = event->state->source;
	if (!source)
		return STATUS_OK;
	if (event->state->with_its_run && !event->state->occupied && !record->since)
		inherit_order(event, *source);
	if (kind != MARKER_RANK)
		return judge_copied_marker(event, *source);
	return checkpoint_marker_kind(checkpoint->rules, source->key)
	               ? STATUS_OK
	               : judge_renamed_rank_marker(event);
}

/* The key may be in the backing store alone. What its name does not tell, a census finds. */
static bool is_lost(const struct event *event)
{
	return event->state->occupied ||
	       (checkpoint_bucket_is_backed(event->txn, event->checkpoint.bucket) &&
	        event->facts.role == ROLE_MARKER &&
	        checkpoint_marker_kind(event->checkpoint.rules, event->state->name.key) ==
	                event->checkpoint.record.kind);
}

static enum status remove_file(struct event *event)
{
	struct checkpoint_record *record = &event->checkpoint.record;
	const struct file_facts *facts = &event->facts;
	enum status status = checkpoint_forget_file(event->txn, event->state->name);
	if (status || facts->role == ROLE_EXTRA || !is_lost(event))
		return status;
	bool waiting = record->state == CHECKPOINT_WAITING;
	if (record->state == CHECKPOINT_COMPLETE ||
	    (waiting && facts->vital && facts->written >= record->since))
		return checkpoint_tear(event->txn, &event->checkpoint);
	record->flags &= ~(unsigned)CHECKPOINT_STALLED;
	if (waiting && facts->role == ROLE_MARKER && record->kind != MARKER_RANK) {
		record->state = CHECKPOINT_SAVING;
		record->flags &= ~(unsigned)CHECKPOINT_MARKED_TWICE;
	}
	return STATUS_OK;
}

static bool starts_checkpoint(const struct event *event, enum marker_kind kind)
{
	struct object_name folder = {event->state->name.bucket, key_folder(event->state->name.key)};
	const struct object_name *source = event->state->source;
	if (!kind || !checkpoint_fits_folder(folder.key))
		return false;
	if (kind != MARKER_ORBAX)
		return true;
	struct str from = source ? key_folder(source->key) : STR("");
	return !checkpoint_is_item(event->txn, folder) &&
	       (!source || checkpoint_fits_folder(from) ||
	        !checkpoint_is_item(event->txn, (struct object_name){source->bucket, from}));
}

/* STATUS_NOT_FOUND if the key is no checkpoint's concern. */
static enum status find_checkpoint(struct event *event)
{
	struct checkpoint *checkpoint = &event->checkpoint;
	struct str key = event->state->name.key, folder = key_folder(key);
	enum status status = checkpoint_get_owner(event->txn, checkpoint, key);
	if (end_of_rows(status))
		return status;
	if (!status && checkpoint->record.state == CHECKPOINT_COPYING)
		return STATUS_NOT_FOUND;
	if (!event->object || (!status && checkpoint->folder.size >= folder.size))
		return status;
	enum marker_kind kind = checkpoint_marker_kind(checkpoint->rules, key);
	bool rewrites_shard = status && event->state->occupied && !event->same_manifest &&
	                      checkpoint_is_shard(key) && !checkpoint->rules->marker[0] &&
	                      checkpoint_fits_folder(folder);
	if (!rewrites_shard && !starts_checkpoint(event, kind))
		return status;
	checkpoint->folder = folder;
	checkpoint->record =
		(struct checkpoint_record){CHECKPOINT_SAVING, kind ? kind : MARKER_DCP};
	return STATUS_OK;
}

/*
 * rclone copies a file onto itself where it has only a new time. That changes no checkpoint, but
 * if an overwrite follows, the file is part of the new save.
 */
static enum status note_touch(struct event *event)
{
	struct checkpoint_record *record = &event->checkpoint.record;
	if (record->state != CHECKPOINT_COMPLETE || event->facts.role == ROLE_EXTRA ||
	    event->replaced_ms == event->object->info.modified_ms)
		return STATUS_OK;
	if (!checkpoint_was_just_touched(&event->checkpoint, event->tick))
		record->since = event->tick;
	if (event->facts.role == ROLE_MARKER)
		record->marked = event->tick;
	return checkpoint_put_file(event->txn, event->state->name,
	                           (struct checkpoint_file){event->tick});
}

static enum status follow(struct event *event)
{
	struct checkpoint *checkpoint = &event->checkpoint;
	struct checkpoint_record *record = &checkpoint->record;
	struct str key = event->state->name.key;
	enum status status = find_checkpoint(event);
	if (status)
		return end_of_rows(status);
	if ((status = checkpoint_next_tick(event->txn, &event->tick)))
		return status;
	if (event->object && !event->same_manifest && record->state == CHECKPOINT_PRUNING)
		*record = (struct checkpoint_record){CHECKPOINT_SAVING, record->kind,
		                                     record->flags & CHECKPOINT_SHARDED,
		                                     .since = event->tick};
	if ((status = checkpoint_judge_file(event->txn, checkpoint, key, &event->facts)))
		return status;
	if (!event->object)
		status = remove_file(event);
	else if (event->same_manifest && record->state > CHECKPOINT_WAITING)
		status = note_touch(event);
	else if (event->facts.role == ROLE_MARKER)
		status = write_marker(event, checkpoint_marker_kind(checkpoint->rules, key));
	else
		status = write_file(event);
	record->changed = event->tick;
	return status ? status : checkpoint_put(event->txn, checkpoint);
}

enum status checkpoint_track(struct index_txn *txn, const struct checkpoint_rules *rules,
                             const struct key_state *state, const struct object_record *object)
{
	struct event event = {txn, state, .checkpoint = {state->name.bucket, rules}};
	struct arena arena = {0};
	struct object_record kept;
	if (object) {
		kept = *object;
		object_keep(&arena, &kept); /* its strings may lie in the index */
		event.object = &kept;
		compare_with_present(&event);
	}
	enum status status =
		object && object->mark.fetched && !event.same_manifest
			? checkpoint_adopt(txn, rules, state->name, object->info.modified_ms)
			: follow(&event);
	if (!status)
		status = keys_replace_untracked(txn, state, event.object);
	arena_clear(&arena);
	struct census census;
	if (status || !event.completes || (status = census_take(txn, &event.checkpoint, &census)))
		return status;
	return checkpoint_complete(txn, &event.checkpoint, &census);
}

enum status checkpoint_track_removal(struct index_txn *txn, const struct key_state *state)
{
	struct checkpoint_rules rules;
	struct event event = {txn, state, .checkpoint = {state->name.bucket, &rules}};
	enum status status =
		checkpoint_get_rules(txn, state->name.bucket, &rules) ? follow(&event) : STATUS_OK;
	return status ? status : keys_forget(txn, state);
}
