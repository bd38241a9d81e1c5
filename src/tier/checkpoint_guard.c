/*
 * A crash leaves the checkpoint as it was, and beside it a copy that counts for nothing and whose
 * marker is never drained. The next overwrite resumes that copy, or else it is pruned.
 */
#include "tier/checkpoints.h"

#include "runtime/runtime.h"
#include "tier/checkpoint_survey.h"
#include "tier/objects.h"

enum {
	flush_slice_ms = 1000
};

struct guard {
	struct tier *tier;
	struct link *link;
	struct object_name name;
	struct checkpoint checkpoint, copy;
	struct file_facts facts;
	struct str spared; /* a marker that the write's condition must still find */
	struct str file;   /* that is being copied */
	enum file_role role_to_copy;
	struct arena arena;
};

static enum status find_owner(struct index_txn *txn, void *argument)
{
	struct guard *guard = argument;
	enum status status = checkpoint_get_owner(txn, &guard->checkpoint, guard->name.key);
	return status ? status
	              : checkpoint_judge_file(txn, &guard->checkpoint, guard->name.key,
	                                      &guard->facts);
}

static enum status restart(struct index_txn *txn, struct checkpoint *checkpoint, struct str spared)
{
	uint64_t tick;
	enum status status = checkpoint_next_tick(txn, &tick);
	if (status || (status = checkpoint_restart(txn, checkpoint, tick, spared)))
		return status;
	return checkpoint_put(txn, checkpoint);
}

static enum status keep_at_once(struct index_txn *txn, void *argument)
{
	const struct guard *guard = argument;
	struct checkpoint checkpoint = guard->checkpoint;
	enum status status = checkpoint_reload(txn, &checkpoint);
	if (!status && checkpoint.record.state == CHECKPOINT_COMPLETE)
		status = checkpoint_keep(txn, &checkpoint);
	return status ? status : restart(txn, &checkpoint, guard->spared);
}

static enum status begin_copy(struct index_txn *txn, void *argument)
{
	struct guard *guard = argument;
	return checkpoint_begin_copy(txn, &guard->checkpoint, &guard->arena, &guard->copy);
}

static enum status end_copy(struct index_txn *txn, void *argument)
{
	const struct guard *guard = argument;
	struct checkpoint checkpoint = guard->checkpoint, copy = guard->copy;
	enum status status = checkpoint_reload(txn, &checkpoint);
	if (status || (status = checkpoint_reload(txn, &copy)) ||
	    (status = checkpoint_end_copy(txn, &checkpoint, &copy)))
		return status;
	return restart(txn, &checkpoint, guard->spared);
}

/* STATUS_NOT_FOUND for a file that is not to be copied now. */
static enum status check_due(struct index_txn *txn, void *argument)
{
	const struct guard *guard = argument;
	struct file_facts facts;
	enum status status = checkpoint_judge_file(txn, &guard->checkpoint, guard->file, &facts);
	return status || facts.role == guard->role_to_copy ? status : STATUS_NOT_FOUND;
}

static yields enum status copy_file(struct guard *guard, struct arena *arena)
{
	struct copy_request request = {
		checkpoint_name(&guard->checkpoint, guard->file),
		checkpoint_name(&guard->copy,
	                        key_join(arena, guard->copy.folder,
	                                 str_skip(guard->file, guard->checkpoint.folder.size)))};
	struct object_info info;
	enum status status = store_read(guard->tier->store, check_due, guard);
	if (status || !tier_peek(guard->tier, request.target, arena, &info))
		return end_of_rows(status);
	status = tier_copy(guard->tier, &request, fiber_ticket(), &info);
	return status == STATUS_NO_SOURCE ? STATUS_CHANGED : status;
}

static yields enum status copy_page(const struct page_entry *entries, size_t count, void *context)
{
	struct guard *guard = context;
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < count; i++) {
		struct arena arena = {0};
		guard->file = entries[i].key;
		status = copy_file(guard, &arena);
		arena_clear(&arena);
	}
	return status;
}

static yields enum status keep_by_fetching(struct guard *guard)
{
	static const enum file_role order[] = {ROLE_MEMBER, ROLE_MARKER};
	struct index *index = guard->tier->store->index;
	struct checkpoint *checkpoint = &guard->checkpoint;
	enum status status = index_commit(index, begin_copy, guard);
	for (size_t i = 0; !status && i < COUNT_OF(order); i++) {
		guard->role_to_copy = order[i];
		status = survey_pages(guard->tier, checkpoint_name(checkpoint, checkpoint->folder),
		                      copy_page, guard);
		/* Another node may have begun to overwrite it: its marker went first. */
		if (!status && !(status = survey_recount(guard->tier, checkpoint)) &&
		    checkpoint->record.state != CHECKPOINT_COMPLETE)
			status = STATUS_CHANGED;
	}
	return status ? status : index_commit(index, end_copy, guard);
}

/* STATUS_NOT_FOUND unless the write is going to replace something. */
static yields enum status check_replaces(struct guard *guard, const struct condition *condition)
{
	struct object_info info;
	enum status status = tier_stat(guard->tier, guard->name, &guard->arena, &info);
	if (status == STATUS_UNAVAILABLE)
		return STATUS_NOT_FOUND; /* the commit decides, by what this node has */
	if (!status && condition->check && condition->check(&info, condition->argument))
		return STATUS_NOT_FOUND;
	return status;
}

static yields enum status protect(struct guard *guard, const struct condition *condition)
{
	struct checkpoint *checkpoint = &guard->checkpoint;
	const struct checkpoint_record *record = &checkpoint->record;
	enum status status = store_read(guard->tier->store, find_owner, guard);
	if (!status && record->state == CHECKPOINT_WAITING && record->flags & CHECKPOINT_FOUND)
		status = survey_settle(guard->tier, checkpoint);
	if (status || record->state != CHECKPOINT_COMPLETE)
		return status == STATUS_UNAVAILABLE ? STATUS_OK : status;
	guard->spared = condition->check ? guard->name.key : STR_NONE;
	status = check_replaces(guard, condition);
	if (status == STATUS_NOT_FOUND && checkpoint_is_shard(guard->name.key) &&
	    record->kind == MARKER_DCP && !condition->check)
		status = STATUS_OK; /* of a save with more ranks */
	if (status)
		return status;
	status = survey_recount(guard->tier, checkpoint);
	if (status && status != STATUS_UNAVAILABLE)
		return status;
	status = index_commit(guard->tier->store->index, keep_at_once, guard);
	return status == STATUS_UNAVAILABLE ? keep_by_fetching(guard) : status;
}

/* The copy and the marker's delete are queued, and a write-through must not pass them. */
static yields enum status await_drain(struct guard *guard)
{
	struct tier_flush flush = {guard->checkpoint.folder};
	enum status status;
	do
		status = tier_flush(guard->tier, guard->name.bucket, &flush, flush_slice_ms);
	while (!status && flush.keys && !flush.stuck && !guard->link->down &&
	       !guard->link->retired && !guard->tier->stop_at_ms);
	return status || !flush.keys ? status : STATUS_UNAVAILABLE;
}

static yields enum status stand_guard(struct guard *guard, const struct condition *condition)
{
	const struct checkpoint_record *record = &guard->checkpoint.record;
	if (guard->facts.role > ROLE_MEMBER || record->state == CHECKPOINT_COPYING)
		return STATUS_OK;
	enum status status = STATUS_OK;
	if (record->state == CHECKPOINT_COMPLETE || record->flags & CHECKPOINT_FOUND) {
		mutex_lock(&guard->link->guarding);
		status = end_of_rows(protect(guard, condition));
		if (status == STATUS_CHANGED)
			status = end_of_rows(protect(guard, condition));
		mutex_unlock(&guard->link->guarding);
	}
	if (!status && guard->link->write == WRITE_THROUGH)
		status = await_drain(guard);
	return status == STATUS_CHANGED ? STATUS_BUSY : status;
}

yields enum status tier_guard_checkpoint(struct tier *tier, struct object_name name,
                                         const struct condition *condition)
{
	struct checkpoint_rules rules;
	if (!checkpoint_rules_of(name.bucket->settings, &rules))
		return STATUS_OK;
	struct guard guard = {tier, links_find(tier, name.bucket->id), name, {name.bucket, &rules}};
	enum status status = guard.link && guard.link->write != WRITE_OFF
	                             ? store_read(tier->store, find_owner, &guard)
	                             : STATUS_NOT_FOUND;
	if (!status)
		status = stand_guard(&guard, condition);
	arena_clear(&guard.arena);
	link_release(guard.link);
	return end_of_rows(status);
}
