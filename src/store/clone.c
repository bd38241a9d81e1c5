#include "store/clone.h"

#include "store/content.h"
#include "store/internal.h"
#include "store/quota.h"

/* An ETag is a digest or unique to one write. Manifests say less: shrinking replaces them. */
static bool has_same_bytes(const struct object_info *a, const struct object_info *b)
{
	return a->size == b->size && etag_equal(&a->etag, &b->etag);
}

static bool has_same_attributes(const struct object_info *a, const struct object_info *b)
{
	return str_equal(a->attributes.headers, b->attributes.headers) &&
	       str_equal(a->attributes.tags, b->attributes.tags);
}

enum status clone_judge(const struct object_info *source, const struct object_info *target,
                        bool overwrite)
{
	if (!target)
		return STATUS_OK;
	if (!has_same_bytes(source, target))
		return overwrite ? STATUS_OK : STATUS_CONDITION_FAILED;
	return overwrite && !has_same_attributes(source, target) ? STATUS_OK : STATUS_EXISTS;
}

/* Reads both keys, and gives the verdict of clone_judge. */
static enum status inspect(struct index_txn *txn, const struct clone_item *item, bool overwrite,
                           struct object_record *object, struct key_state *state)
{
	if (!key_is_valid(item->target.key))
		return STATUS_INVALID;
	enum status status = keys_get_object(txn, item->source, object);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_SOURCE : status;
	status = keys_inspect(txn, item->target, NULL, state);
	state->source = &item->source;
	state->with_its_run = item->with_its_run;
	if (status || !state->occupied)
		return status;
	struct object_record present;
	status = keys_get_object(txn, item->target, &present);
	if (status == STATUS_DAMAGED && overwrite)
		return STATUS_OK;
	return status ? status : clone_judge(&object->info, &present.info, overwrite);
}

static enum status share(struct index_txn *txn, struct object_record *object,
                         const struct key_state *state)
{
	struct arena arena = {0}; /* the writes below move the source's record */
	object->mark = (struct tier_mark){0};
	object->info.attributes = attributes_copy(&arena, &object->info.attributes);
	enum status status = content_hold_manifest(txn, object->manifest_id);
	if (!status)
		status = keys_replace(txn, state, object);
	arena_clear(&arena);
	return status;
}

enum status clone_key(struct index_txn *txn, struct object_name source, struct object_name target)
{
	struct object_record object;
	struct key_state state;
	struct clone_item item = {source, target};
	enum status status = inspect(txn, &item, true, &object, &state);
	if (status)
		return status == STATUS_EXISTS ? STATUS_OK : status;
	return share(txn, &object, &state);
}

struct clone_call {
	struct clone_item *items;
	size_t count;
	bool overwrite, replaced;
};

static enum status clone_items(struct index_txn *txn, void *argument)
{
	struct clone_call *call = argument;
	enum status status = index_check_room(txn);
	for (size_t i = 0; !status && i < call->count; i++) {
		struct clone_item *item = &call->items[i];
		struct object_record object;
		struct key_state state;
		if (!(item->status = inspect(txn, item, call->overwrite, &object, &state)) &&
		    !(item->status = quota_check(txn, &state, object.info.size))) {
			item->size = object.info.size;
			call->replaced |= state.occupied;
			status = item->status = share(txn, &object, &state);
		}
		if (clone_item_failed(item))
			status = item->status;
	}
	return status;
}

yields enum status store_clone(struct store *store, struct clone_item *items, size_t count,
                               bool overwrite)
{
	struct clone_call call = {items, count, overwrite};
	enum status status = index_commit(store->index, clone_items, &call);
	if (call.replaced)
		store_wake_upkeep(store);
	return status;
}
