#include "store/keys.h"

#include "base/pairs.h"
#include "store/checkpoint_track.h"
#include "store/content.h"
#include "store/shrink_rows.h"
#include "store/tracking.h"

struct str upload_name_of(struct upload_name *name, struct str key, uint64_t id)
{
	key = str_head(key, store_key_size_max + 1); /* as good as any other key that cannot be */
	if (key.size)
		memcpy(name->bytes, key.data, key.size);
	name->bytes[key.size] = 0;
	wire_store(name->bytes + key.size + 1, id, 8);
	return (struct str){name->bytes, key.size + upload_suffix_size};
}

bool key_is_valid(struct str key)
{
	return key.size && key.size <= store_key_size_max && !memchr(key.data, 0, key.size);
}

bool attributes_fit(const struct attributes *attributes)
{
	return attributes->headers.size <= store_attributes_size_max &&
	       attributes->tags.size <= store_attributes_size_max;
}

struct attributes attributes_copy(struct arena *arena, const struct attributes *attributes)
{
	struct str headers = attributes->headers, tags = attributes->tags;
	return (struct attributes){headers.size ? arena_copy(arena, headers) : STR(""),
	                           tags.size ? arena_copy(arena, tags) : STR("")};
}

void object_keep(struct arena *arena, struct object_record *object)
{
	object->info.attributes = attributes_copy(arena, &object->info.attributes);
	object->mark.version = arena_copy(arena, object->mark.version);
}

enum status keys_put_object(struct index_txn *txn, struct object_name name,
                            const struct object_record *object)
{
	struct text record = {0};
	object_encode(&record, object);
	enum status status =
		names_put(txn, objects_space(name.bucket), name.key, text_str(&record));
	text_free(&record);
	return status;
}

enum status keys_get_object(struct index_txn *txn, struct object_name name,
                            struct object_record *object)
{
	struct str bytes;
	enum status status = names_get(txn, objects_space(name.bucket), name.key, &bytes);
	return status ? status : object_decode(bytes, object);
}

enum status keys_get_upload(struct index_txn *txn, struct object_name name, uint64_t id,
                            struct upload_info *upload)
{
	struct upload_name buffer;
	struct str bytes;
	enum status status = names_get(txn, uploads_space(name.bucket),
	                               upload_name_of(&buffer, name.key, id), &bytes);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_UPLOAD : status;
	return upload_decode(bytes, upload);
}

enum status keys_abort_upload(struct index_txn *txn, struct object_name name, uint64_t id)
{
	struct upload_name buffer;
	enum status status = names_delete(txn, uploads_space(name.bucket),
	                                  upload_name_of(&buffer, name.key, id));
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_UPLOAD : status;
	return tables_list_id(txn, TABLE_GARBAGE, id);
}

enum status keys_inspect(struct index_txn *txn, struct object_name name,
                         const struct condition *condition, struct key_state *state)
{
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, name.bucket->id, &usage);
	if (status)
		return status;
	struct object_record current;
	status = keys_get_object(txn, name, &current);
	*state = (struct key_state){name, .occupied = status != STATUS_NOT_FOUND};
	if (!status) {
		state->manifest_id = current.manifest_id;
		state->size = current.info.size;
		state->mark = current.mark;
		state->mark.version = STR_NONE;
	}
	bool conditional = condition && condition->check;
	/* A damaged record can be overwritten or deleted, but nothing can be said of it. */
	if (status == STATUS_DAMAGED && !conditional)
		return STATUS_OK;
	if (end_of_rows(status) || !conditional)
		return end_of_rows(status);
	return condition->check(status ? NULL : &current.info, condition->argument);
}

static enum status swap_object(struct index_txn *txn, const struct key_state *state,
                               const struct object_record *object)
{
	const struct bucket *bucket = state->name.bucket;
	if (!object && !state->occupied)
		return STATUS_OK;
	enum status status = object ? keys_put_object(txn, state->name, object)
	                            : names_delete(txn, objects_space(bucket), state->name.key);
	if (!status && state->manifest_id)
		status = content_release_manifest(txn, state->manifest_id);
	if (!status)
		status = shrink_rows_track(txn, state->name, state->manifest_id, object);

	struct bucket_usage usage;
	if (status || (status = tables_get_usage(txn, bucket->id, &usage)))
		return status;
	usage.objects = usage.objects + (object != NULL) - min_u64(usage.objects, state->occupied);
	usage.bytes =
		usage.bytes + (object ? object->info.size : 0) - min_u64(usage.bytes, state->size);
	return tables_put_usage(txn, bucket->id, &usage);
}

static enum status change_key(struct index_txn *txn, const struct key_state *state,
                              const struct object_record *object, bool forget)
{
	struct backlog backlog;
	uint64_t bucket_id = state->name.bucket->id;
	enum status status = tier_rows_get_backlog(txn, bucket_id, &backlog);
	if (end_of_rows(status))
		return status;
	struct object_record copy = object ? *object : (struct object_record){0};
	if (status) {
		copy.mark = (struct tier_mark){0};
		return swap_object(txn, state, object ? &copy : NULL);
	}

	struct arena arena = {0}; /* the strings may lie in the index, which tracking writes */
	object_keep(&arena, &copy);
	bool drained = forget || (copy.mark.clean && copy.mark.epoch == backlog.epoch);
	if (!(status = tracking_replace(txn, &backlog, state, object ? &copy : NULL, drained)) &&
	    !(status = tier_rows_put_backlog(txn, bucket_id, &backlog)))
		status = swap_object(txn, state, object ? &copy : NULL);
	arena_clear(&arena);
	return status;
}

static bool is_cache_bucket(struct index_txn *txn, const struct bucket *known)
{
	struct str bytes;
	struct bucket bucket;
	return !index_get(txn, TABLE_BUCKETS, known->name, &bytes) &&
	       !bucket_decode(bytes, &bucket) && pairs_find(bucket.settings, STR("cache")).size;
}

enum status keys_replace(struct index_txn *txn, const struct key_state *state,
                         const struct object_record *object)
{
	/* It became one while this write was under way, and no one would ever see the object. */
	if (object && !state->occupied && is_cache_bucket(txn, state->name.bucket))
		return STATUS_BUSY;
	struct checkpoint_rules rules;
	return checkpoint_get_rules(txn, state->name.bucket, &rules)
	               ? checkpoint_track(txn, &rules, state, object)
	               : change_key(txn, state, object, false);
}

enum status keys_replace_untracked(struct index_txn *txn, const struct key_state *state,
                                   const struct object_record *object)
{
	return change_key(txn, state, object, false);
}

enum status keys_forget(struct index_txn *txn, const struct key_state *state)
{
	return change_key(txn, state, NULL, true);
}
