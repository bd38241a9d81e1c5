/* Listing and pinning. Neither waits for the job: each looks at the folders itself. */
#include "tier/checkpoints.h"

#include <stdlib.h>

#include "tier/checkpoint_survey.h"

enum {
	attempts_max = 8
};

struct inquiry {
	struct tier *tier;
	struct checkpoint scope;
	bool backed, known;
	struct survey_rows rows;
	struct arena arena;
};

/* While the backing store does not work, the rows are the best that there is. */
static enum status tolerate_outage(enum status status)
{
	return status == STATUS_UNAVAILABLE ? STATUS_OK : status;
}

static yields enum status gather_prefix(struct inquiry *inquiry, struct str prefix)
{
	struct checkpoint scope = inquiry->scope;
	scope.folder = prefix;
	bool searched = survey_is_done(inquiry->tier, scope.bucket);
	enum status status = inquiry->known || (searched && !inquiry->backed)
	                             ? STATUS_OK
	                             : survey_markers(inquiry->tier, scope.rules,
	                                              checkpoint_name(&scope, prefix));
	if (searched)
		status = tolerate_outage(status);
	return status ? status : survey_load(inquiry->tier, &scope, prefix, &inquiry->rows);
}

static yields enum status gather(struct inquiry *inquiry)
{
	struct str folder = inquiry->scope.folder;
	struct survey_rows *rows = &inquiry->rows;
	enum status status = gather_prefix(inquiry, folder);
	if (!status && folder.size && !rows->more)
		status = gather_prefix(inquiry, checkpoint_copies_prefix(&inquiry->arena, folder));
	if (status || rows->more)
		return status ? status : STATUS_TOO_MANY;
	if (rows->count)
		qsort(rows->items, rows->count, sizeof(*rows->items), survey_compare_newest_first);
	return STATUS_OK;
}

static yields enum status update(struct inquiry *inquiry, struct checkpoint *checkpoint)
{
	enum status status = STATUS_OK;
	if (inquiry->known)
		return status;
	if (checkpoint->record.state == CHECKPOINT_WAITING) {
		status = survey_settle(inquiry->tier, checkpoint);
		/* One that cannot be read is not whole, and must not hide the others. */
		return status == STATUS_DAMAGED ? STATUS_OK : tolerate_outage(status);
	}
	if (checkpoint->record.state == CHECKPOINT_COMPLETE && inquiry->backed)
		status = survey_recount(inquiry->tier, checkpoint);
	return tolerate_outage(status);
}

struct description {
	const struct checkpoint *checkpoint;
	struct listed_checkpoint *item;
};

static enum status note_drained(struct index_txn *txn, void *argument)
{
	struct description *description = argument;
	struct checkpoint now = *description->checkpoint;
	description->item->drained = checkpoint_is_drained(txn, &now);
	return checkpoint_reload(txn, &now);
}

static yields enum status list_once(struct inquiry *inquiry, struct arena *arena,
                                    struct checkpoint_list *list)
{
	const struct survey_rows *rows = &inquiry->rows;
	enum status status = gather(inquiry);
	if (status)
		return status;
	list->count = 0;
	list->items =
		arena_allocate(arena, (list->latest ? 1 : rows->count + 1) * sizeof(*list->items));
	for (size_t i = 0; !status && i < rows->count && !(list->latest && list->count); i++) {
		struct checkpoint *checkpoint = &rows->items[i];
		if ((status = update(inquiry, checkpoint)) ||
		    checkpoint->record.state != CHECKPOINT_COMPLETE)
			continue;
		struct listed_checkpoint *item = &list->items[list->count++];
		*item = (struct listed_checkpoint){arena_copy(arena, checkpoint->folder), STR(""),
		                                   checkpoint->record, inquiry->backed};
		if (checkpoint->record.flags & CHECKPOINT_KEPT)
			item->origin = checkpoint_origin(arena, checkpoint->folder);
		status = store_read(inquiry->tier->store, note_drained,
		                    &(struct description){checkpoint, item});
	}
	return status;
}

yields enum status tier_list_checkpoints(struct tier *tier, const struct bucket *bucket,
                                         struct arena *arena, struct checkpoint_list *list)
{
	struct checkpoint_rules rules;
	if (!checkpoint_rules_of(bucket->settings, &rules))
		return STATUS_INVALID;
	struct link *link = links_find(tier, bucket->id);
	struct inquiry inquiry = {tier, {bucket, &rules, list->folder}, link, list->known};
	link_release(link);
	enum status status = STATUS_CHANGED;
	for (unsigned attempt = 0; status == STATUS_CHANGED && attempt < attempts_max; attempt++) {
		status = list_once(&inquiry, arena, list);
		survey_rows_free(&inquiry.rows);
	}
	arena_clear(&inquiry.arena);
	return status == STATUS_CHANGED ? STATUS_BUSY : status;
}

struct pin_call {
	struct object_name folder;
	bool pinned;
};

static enum status pin(struct index_txn *txn, void *argument)
{
	const struct pin_call *call = argument;
	struct checkpoint checkpoint = {call->folder.bucket, .folder = call->folder.key};
	enum status status = checkpoint_get(txn, &checkpoint);
	if (status || checkpoint.record.state != CHECKPOINT_COMPLETE)
		return status ? status : STATUS_NOT_FOUND;
	checkpoint.record.flags &= ~(unsigned)CHECKPOINT_PINNED;
	checkpoint.record.flags |= call->pinned ? CHECKPOINT_PINNED : 0;
	return checkpoint_put(txn, &checkpoint);
}

yields enum status tier_pin_checkpoint(struct tier *tier, struct object_name folder, bool pinned)
{
	struct arena arena = {0};
	enum status status = folder.key.size
	                             ? tier_list_checkpoints(tier, folder.bucket, &arena,
	                                                     &(struct checkpoint_list){folder.key})
	                             : STATUS_NOT_FOUND;
	arena_clear(&arena);
	return status ? status
	              : index_commit(tier->store->index, pin, &(struct pin_call){folder, pinned});
}
