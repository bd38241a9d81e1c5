#include "store/object.h"

#include "base/clock.h"
#include "store/checkpoint_track.h"
#include "store/content.h"
#include "store/internal.h"
#include "store/keys.h"
#include "store/quota.h"

enum status store_stat(struct store *store, struct object_name name, struct arena *arena,
                       struct object_info *info)
{
	struct index_txn *txn;
	enum status status = index_read_begin(store->index, &txn);
	if (status)
		return status;
	struct object_record object;
	if (!(status = keys_get_object(txn, name, &object))) {
		*info = object.info;
		info->attributes = attributes_copy(arena, &object.info.attributes);
	}
	index_read_end(txn);
	return status;
}

struct delete_call {
	const struct bucket *bucket;
	struct deletion *deletions;
	size_t count;
};

static enum status delete_keys(struct index_txn *txn, void *argument)
{
	struct delete_call *call = argument;
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, call->bucket->id, &usage);
	for (size_t i = 0; !status && i < call->count; i++) {
		struct deletion *deletion = &call->deletions[i];
		struct key_state state;
		deletion->status =
			keys_inspect(txn, (struct object_name){call->bucket, deletion->key},
		                     &deletion->condition, &state);
		if (!deletion->status && deletion->heeds_pins)
			deletion->status = checkpoint_check_unpinned(txn, state.name);
		if (!deletion->status)
			status = keys_replace(txn, &state, NULL);
	}
	return status;
}

yields enum status store_delete(struct store *store, const struct bucket *bucket,
                                struct deletion *deletions, size_t count)
{
	if (count > store_deletions_max)
		return STATUS_TOO_MANY;
	enum status status = index_commit(store->index, delete_keys,
	                                  &(struct delete_call){bucket, deletions, count});
	store_wake_upkeep(store);
	return status;
}

struct copy_call {
	const struct copy_request *request;
	struct object_info *info;
	bool replaced;
};

static bool same_name(struct object_name a, struct object_name b)
{
	return a.bucket->id == b.bucket->id && str_equal(a.key, b.key);
}

void copy_request_apply(const struct copy_request *request, struct object_info *info)
{
	info->has_alias = false;
	if (request->through)
		info->modified_ms = request->through->modified_ms;
	else if (!request->remove_source)
		info->modified_ms = clock_wall_ms();
	if (request->headers)
		info->attributes.headers = *request->headers;
	if (request->tags)
		info->attributes.tags = *request->tags;
	if (request->etag)
		info->etag = *request->etag;
	if (request->checksum)
		info->checksum = *request->checksum;
}

static enum status copy_key(struct index_txn *txn, void *argument)
{
	struct copy_call *call = argument;
	const struct copy_request *request = call->request;
	struct object_record object;
	struct key_state source, target;
	enum status status = keys_get_object(txn, request->source, &object);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_SOURCE : status;
	if ((status = keys_inspect(txn, request->source, &request->source_condition, &source)) ||
	    (status = keys_inspect(txn, request->target, &request->target_condition, &target)) ||
	    (!request->remove_source && (status = quota_check(txn, &target, object.info.size))) ||
	    (status = index_check_room(txn)))
		return status;
	copy_request_apply(request, &object.info);
	object.mark = request->through ? request->through->mark : (struct tier_mark){0};
	if (!attributes_fit(&object.info.attributes))
		return STATUS_TOO_LARGE;

	struct arena arena = {0}; /* the writes below move the source's record */
	object.info.attributes = attributes_copy(&arena, &object.info.attributes);
	target.source = &request->source;
	target.with_its_run = request->with_its_run;
	if (!(status = content_hold_manifest(txn, object.manifest_id)))
		status = keys_replace(txn, &target, &object);
	if (!status && request->remove_source && !same_name(request->source, request->target) &&
	    !(status = keys_inspect(txn, request->source, NULL, &source)))
		status = request->through ? checkpoint_track_removal(txn, &source)
		                          : keys_replace(txn, &source, NULL);
	arena_clear(&arena);
	*call->info = object.info;
	call->info->attributes = (struct attributes){0};
	call->replaced = target.occupied;
	return status;
}

yields enum status store_copy(struct store *store, const struct copy_request *request,
                              struct object_info *info)
{
	if (!key_is_valid(request->target.key))
		return STATUS_INVALID;
	struct copy_call call = {request, info};
	enum status status = index_commit(store->index, copy_key, &call);
	if (call.replaced)
		store_wake_upkeep(store);
	return status;
}

struct tag_call {
	struct object_name name;
	struct str tags;
};

static enum status set_tags(struct index_txn *txn, void *argument)
{
	struct tag_call *call = argument;
	struct object_record object;
	struct key_state state;
	enum status status = keys_get_object(txn, call->name, &object);
	if (status || (status = keys_inspect(txn, call->name, NULL, &state)) ||
	    (call->tags.size && (status = index_check_room(txn))))
		return status;
	object.info.attributes.tags = call->tags;
	object.mark = (struct tier_mark){0};
	state.manifest_id = 0; /* the key keeps its reference */
	return keys_replace(txn, &state, &object);
}

yields enum status store_set_tags(struct store *store, struct object_name name, struct str tags)
{
	if (tags.size > store_attributes_size_max)
		return STATUS_TOO_LARGE;
	return index_commit(store->index, set_tags, &(struct tag_call){name, tags});
}
