/*
 * Walks over a bucket's keys in bounded commits: for `stoker evict`, and after a change of backing
 * store. The second can be repeated from the start, which is what happens after a crash.
 */
#include "store/checkpoint.h"
#include "tier/internal.h"

#include "telemetry/telemetry.h"
#include "tier/copies.h"
#include "tier/leftovers.h"

enum {
	keys_per_slice = 256
};

struct walk {
	const struct bucket *bucket;
	uint64_t space;
	struct str prefix;
	enum status (*visit)(struct index_txn *txn, struct object_name name, struct walk *walk);
	struct text after;

	/* Of the last slice. */
	struct text last;
	bool more;
	uint64_t objects, bytes, dirty_objects;
};

static enum status seek_after(struct names_cursor *cursor, const struct walk *walk)
{
	struct upload_name name;
	return names_seek(cursor, walk->last.size ? upload_name_of(&name, text_str(&walk->last), 0)
	                                          : walk->prefix);
}

static enum status walk_slice(struct index_txn *txn, void *argument)
{
	struct walk *walk = argument;
	text_set(&walk->last, text_str(&walk->after));
	walk->objects = walk->bytes = walk->dirty_objects = 0;
	walk->more = false;
	for (size_t count = 0; count < keys_per_slice; count++) {
		struct names_cursor cursor = {txn, walk->space};
		enum status status = seek_after(&cursor, walk);
		if (status && status != STATUS_DAMAGED)
			return end_of_rows(status);
		if (!str_starts_with(cursor.name, walk->prefix))
			return STATUS_OK;
		if (str_compare(cursor.name, text_str(&walk->last)) <= 0)
			return STATUS_DAMAGED;
		text_set(&walk->last, cursor.name);
		status = walk->visit(txn, (struct object_name){walk->bucket, text_str(&walk->last)},
		                     walk);
		if (status)
			return status;
	}
	walk->more = true;
	return STATUS_OK;
}

static yields enum status walk_on(struct store *store, struct walk *walk)
{
	enum status status = index_commit(store->index, walk_slice, walk);
	text_set(&walk->after, text_str(&walk->last));
	store_wake_upkeep(store);
	return status;
}

static void walk_free(struct walk *walk)
{
	text_free(&walk->after);
	text_free(&walk->last);
}

static enum status drop_stub(struct index_txn *txn, struct object_name name, struct walk *walk)
{
	struct backlog backlog;
	bool pinned = false;
	enum status status = tier_rows_get_backlog(txn, name.bucket->id, &backlog);
	uint64_t cached_bytes = backlog.cached_bytes;
	if (status || (status = tracking_drop_stub(txn, &backlog, name, &pinned)))
		return status;
	walk->objects++;
	walk->bytes += cached_bytes - backlog.cached_bytes;
	return tier_rows_put_backlog(txn, name.bucket->id, &backlog);
}

static enum status evict_object(struct index_txn *txn, struct object_name name, struct walk *walk)
{
	struct object_record object;
	enum status status = keys_get_object(txn, name, &object);
	if (status)
		return status == STATUS_DAMAGED ? STATUS_OK : status;
	if (object.mark.clean) {
		walk->objects++;
		walk->bytes += object.info.size;
		return copies_drop(txn, name, object.mark.sequence);
	}
	walk->dirty_objects++;
	if (!object.mark.pinned)
		return STATUS_OK;
	object.mark.pinned = false;
	return keys_put_object(txn, name, &object);
}

/* `after` is a letter for the space, and then the last key. Stubs go first, as they become objects.
 */
yields enum status tier_evict(struct tier *tier, const struct bucket *bucket, struct arena *arena,
                              struct tier_eviction *eviction)
{
	struct link *link;
	enum status status = links_await(tier, bucket, &link);
	if (status || !link || eviction->after.size > store_key_size_max + 1) {
		link_release(link);
		return status ? status : STATUS_INVALID;
	}
	if (!eviction->after.size)
		ahead_forget(link);
	bool objects = str_starts_with(eviction->after, STR("o"));
	struct walk walk = {bucket, objects ? objects_space(bucket) : stubs_space(bucket),
	                    eviction->prefix, objects ? evict_object : drop_stub};
	text_set(&walk.after, str_skip(eviction->after, 1));
	if (!(status = walk_on(tier->store, &walk))) {
		eviction->after = walk.more ? arena_printf(arena, "%c%s", objects ? 'o' : 's',
		                                           walk.after.data)
		                            : STR("o");
		eviction->more = walk.more || !objects;
		eviction->objects = walk.objects;
		eviction->bytes = walk.bytes;
		eviction->dirty_objects = walk.dirty_objects;
		telemetry_add(COUNTER_EVICTED_BYTES, walk.bytes);
	}
	walk_free(&walk);
	link_release(link);
	return status;
}

/* A delete was meant for the store that the bucket has left. */
static enum status review_pending(struct index_txn *txn, struct object_name name, struct walk *walk)
{
	(void)walk;
	struct backlog backlog;
	struct pending pending;
	enum status status = tier_rows_get_backlog(txn, name.bucket->id, &backlog);
	if (status ||
	    (backlog.epoch && !tier_rows_get_pending(txn, name, &pending) && !pending.tombstone))
		return status;
	status = tracking_dequeue(txn, &backlog, name);
	return status ? status : tier_rows_put_backlog(txn, name.bucket->id, &backlog);
}

static enum status review_object(struct index_txn *txn, struct object_name name, struct walk *walk)
{
	(void)walk;
	struct backlog backlog;
	struct object_record object;
	struct pending pending;
	struct key_state state;
	enum status status = tier_rows_get_backlog(txn, name.bucket->id, &backlog);
	if (status || (status = keys_get_object(txn, name, &object)))
		return status == STATUS_DAMAGED ? STATUS_OK : status;
	const struct tier_mark *mark = &object.mark;
	bool is_settled = mark->clean     ? mark->epoch == backlog.epoch
	                  : backlog.epoch ? !tier_rows_get_pending(txn, name, &pending)
	                                  : !mark->pinned;
	if (is_settled || (status = keys_inspect(txn, name, NULL, &state)))
		return status;
	if (mark->clean && (backlog.rework == REWORK_DROP_CLEAN ||
	                    (backlog.rework == REWORK_KEEP_WRITTEN && mark->fetched)))
		return keys_forget(txn, &state);
	state.manifest_id = 0; /* the key keeps its reference */
	return keys_replace(txn, &state, &object);
}

struct rework_call {
	const struct bucket *bucket;
	struct backlog backlog;
};

static enum status get_backlog(struct index_txn *txn, void *argument)
{
	struct rework_call *call = argument;
	return tier_rows_get_backlog(txn, call->bucket->id, &call->backlog);
}

static enum status finish(struct index_txn *txn, void *argument)
{
	struct rework_call *call = argument;
	enum status status = get_backlog(txn, call);
	if (status || (status = checkpoint_review(txn, call->bucket)))
		return status;
	call->backlog.rework = REWORK_NONE;
	return call->backlog.epoch
	               ? tier_rows_put_backlog(txn, call->bucket->id, &call->backlog)
	               : tier_rows_delete(txn, tier_key_of(TIER_ROW_BACKLOG, call->bucket->id));
}

yields enum status tier_rework(struct tier *tier, const struct bucket *bucket)
{
	struct rework_call call = {bucket};
	enum status status = store_read(tier->store, get_backlog, &call);
	if (status || !call.backlog.rework)
		return end_of_rows(status);
	struct walk walks[] = {
		{bucket, stubs_space(bucket), STR(""), drop_stub},
		{bucket, pending_space(bucket), STR(""), review_pending},
		{bucket, objects_space(bucket), STR(""), review_object},
	};
	for (struct walk *walk = walks; !status && walk < walks + COUNT_OF(walks); walk++) {
		do
			status = tier_is_out_of_time(tier) ? STATUS_BUSY
			                                   : walk_on(tier->store, walk);
		while (!status && walk->more);
		walk_free(walk);
	}
	if (status || (status = leftovers_forget(tier, bucket->id)))
		return status;
	return index_commit(tier->store->index, finish, &call);
}
