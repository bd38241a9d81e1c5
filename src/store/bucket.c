/* A bucket is a row under its name, and rows under its id: its usage, then its documents. */
#include "base/clock.h"
#include "base/pairs.h"
#include "store/checkpoint_rows.h"
#include "store/internal.h"
#include "store/keys.h"
#include "store/shrink_rows.h"
#include "store/tier_rows.h"

enum {
	aborts_per_commit = 1000,
	document_name_size_max = 64
};

struct bucket_call {
	struct str name;
	const struct bucket *bucket;
	struct str content;
	struct arena *arena;
	void *out;
	size_t count;
	bool again;
};

static enum status get_bucket(struct index_txn *txn, struct str name, struct bucket *bucket)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_BUCKETS, name, &bytes);
	bucket->name = name;
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_BUCKET : status;
	return bucket_decode(bytes, bucket);
}

static enum status put_bucket(struct index_txn *txn, const struct bucket *bucket)
{
	struct text record = {0};
	bucket_encode(&record, bucket);
	return tables_put(txn, TABLE_BUCKETS, bucket->name, &record);
}

static void keep_strings(struct arena *arena, struct bucket *bucket)
{
	bucket->name = arena_copy(arena, bucket->name);
	bucket->settings = bucket->settings.size ? arena_copy(arena, bucket->settings) : STR("");
}

static enum status create(struct index_txn *txn, void *argument)
{
	struct bucket bucket;
	enum status status = get_bucket(txn, ((struct bucket_call *)argument)->name, &bucket);
	if (status != STATUS_NO_BUCKET)
		return status ? status : STATUS_EXISTS;
	if (index_count(txn, TABLE_BUCKETS) >= store_buckets_max)
		return STATUS_TOO_MANY;
	bucket = (struct bucket){.name = bucket.name, .created_ms = clock_wall_ms()};
	if ((status = index_check_room(txn)) ||
	    (status = names_new_spaces(txn, bucket_space_count, &bucket.id)) ||
	    (status = tables_put_usage(txn, bucket.id, &(struct bucket_usage){0})))
		return status;
	return put_bucket(txn, &bucket);
}

yields enum status store_bucket_create(struct store *store, struct str name)
{
	if (!name.size || name.size > store_bucket_name_size_max)
		return STATUS_INVALID;
	return index_commit(store->index, create, &(struct bucket_call){name});
}

/* STATUS_NOT_FOUND once none is left. */
static enum status abort_uploads(struct index_txn *txn, const struct bucket *bucket)
{
	struct names_cursor cursor = {txn, uploads_space(bucket)};
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < aborts_per_commit; i++) {
		status = names_seek(&cursor, STR(""));
		if (status && status != STATUS_DAMAGED)
			break;
		if (cursor.name.size <= upload_suffix_size)
			return STATUS_DAMAGED;
		struct str key = str_head(cursor.name, cursor.name.size - upload_suffix_size);
		status = keys_abort_upload(txn, (struct object_name){bucket, key},
		                           wire_load(key.data + key.size + 1, 8));
	}
	return status;
}

static enum status delete_own_rows(struct index_txn *txn, const struct bucket *bucket)
{
	struct row_key prefix = key_of_id(bucket->id);
	for (;;) {
		struct index_row row;
		enum status status = index_seek(txn, TABLE_USAGE, row_key_str(&prefix), &row);
		if (!str_starts_with(row.key, row_key_str(&prefix)))
			return status == STATUS_IO_ERROR ? status : STATUS_OK;
		if ((status = index_delete(txn, TABLE_USAGE, row.key)))
			return status;
	}
}

static enum status delete_slice(struct index_txn *txn, void *argument)
{
	struct bucket_call *call = argument;
	struct bucket bucket;
	enum status status = get_bucket(txn, call->name, &bucket);
	if (status)
		return status;
	const uint64_t spaces[] = {objects_space(&bucket), pending_space(&bucket),
	                           stubs_space(&bucket)};
	for (size_t i = 0; i < COUNT_OF(spaces); i++) {
		status = names_seek(&(struct names_cursor){txn, spaces[i]}, STR(""));
		if (status != STATUS_NOT_FOUND)
			return status == STATUS_IO_ERROR ? status : STATUS_NOT_EMPTY;
	}
	status = abort_uploads(txn, &bucket);
	call->again = !status;
	if (status != STATUS_NOT_FOUND || (status = delete_own_rows(txn, &bucket)) ||
	    (status = checkpoint_forget_all(txn, &bucket)) ||
	    (status = tier_rows_delete(txn, tier_key_of(TIER_ROW_BACKLOG, bucket.id))))
		return status;
	return index_delete(txn, TABLE_BUCKETS, call->name);
}

yields enum status store_bucket_delete(struct store *store, struct str name)
{
	struct bucket_call call = {name};
	enum status status;
	while (!(status = index_commit(store->index, delete_slice, &call)) && call.again)
		;
	store_wake_upkeep(store);
	return status;
}

static enum status find(struct index_txn *txn, void *argument)
{
	struct bucket_call *call = argument;
	enum status status = get_bucket(txn, call->name, call->out);
	if (!status)
		keep_strings(call->arena, call->out);
	return status;
}

enum status store_bucket_find(struct store *store, struct str name, struct arena *arena,
                              struct bucket *bucket)
{
	return store_read(store, find, &(struct bucket_call){name, .arena = arena, .out = bucket});
}

static enum status list(struct index_txn *txn, void *argument)
{
	struct bucket_call *call = argument;
	size_t capacity = min_u64(index_count(txn, TABLE_BUCKETS), store_buckets_max);
	struct bucket *buckets = call->out =
		arena_allocate(call->arena, capacity * sizeof(*buckets));
	struct index_row row;
	enum status status = index_seek(txn, TABLE_BUCKETS, STR(""), &row);
	for (; !status && call->count < capacity; status = index_next(txn, TABLE_BUCKETS, &row)) {
		struct bucket *bucket = &buckets[call->count++];
		if ((status = bucket_decode(row.value, bucket)))
			break;
		bucket->name = row.key;
		keep_strings(call->arena, bucket);
	}
	return end_of_rows(status);
}

enum status store_bucket_list(struct store *store, struct arena *arena, struct bucket **buckets,
                              size_t *count)
{
	struct bucket_call call = {.arena = arena};
	enum status status = store_read(store, list, &call);
	*buckets = call.out;
	*count = status ? 0 : call.count;
	return status;
}

static enum status read_usage(struct index_txn *txn, void *argument)
{
	struct bucket_call *call = argument;
	return tables_get_usage(txn, call->bucket->id, call->out);
}

enum status store_bucket_usage(struct store *store, const struct bucket *bucket,
                               struct bucket_usage *usage)
{
	return store_read(store, read_usage, &(struct bucket_call){.bucket = bucket, .out = usage});
}

void store_merge_settings(struct text *settings, struct str old, struct str changes)
{
	struct str name, value;
	while (pairs_next(&old, &name, &value))
		if (!pairs_find(changes, name).data)
			pairs_append(settings, name, value);
	while (pairs_next(&changes, &name, &value))
		if (value.size && !pairs_find(changes, name).data)
			pairs_append(settings, name, value);
}

enum status store_change_settings(struct index_txn *txn, const struct bucket *known,
                                  struct str changes)
{
	struct bucket bucket;
	enum status status = get_bucket(txn, known->name, &bucket);
	if (status || bucket.id != known->id)
		return status ? status : STATUS_NO_BUCKET;
	struct text settings = {0};
	store_merge_settings(&settings, bucket.settings, changes);
	bool rules_differ = checkpoint_rules_differ(bucket.settings, text_str(&settings));
	bucket.settings = text_str(&settings);
	status = settings.size > store_setting_size_max ? STATUS_TOO_LARGE
	                                                : put_bucket(txn, &bucket);
	if (!status)
		status = shrink_rows_configure(txn, &bucket);
	if (!status && rules_differ)
		status = checkpoint_forget_all(txn, &bucket);
	text_free(&settings);
	return status;
}

struct document_key {
	char bytes[8 + document_name_size_max];
};

static struct str document_key_of(struct document_key *key, const struct bucket_call *call)
{
	assert(call->name.size && call->name.size <= document_name_size_max);
	wire_store(key->bytes, call->bucket->id, 8);
	memcpy(key->bytes + 8, call->name.data, call->name.size);
	return (struct str){key->bytes, 8 + call->name.size};
}

static enum status put_document(struct index_txn *txn, void *argument)
{
	struct bucket_call *call = argument;
	struct document_key key;
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, call->bucket->id, &usage);
	if (status)
		return status;
	if (!call->content.size)
		return end_of_rows(index_delete(txn, TABLE_USAGE, document_key_of(&key, call)));
	status = index_check_room(txn);
	return status ? status
	              : index_put(txn, TABLE_USAGE, document_key_of(&key, call), call->content);
}

yields enum status store_bucket_put_document(struct store *store, const struct bucket *bucket,
                                             struct str name, struct str content)
{
	if (content.size > store_setting_size_max)
		return STATUS_TOO_LARGE;
	return index_commit(store->index, put_document,
	                    &(struct bucket_call){name, bucket, content});
}

static enum status get_document(struct index_txn *txn, void *argument)
{
	struct bucket_call *call = argument;
	struct document_key key;
	struct str content;
	enum status status = index_get(txn, TABLE_USAGE, document_key_of(&key, call), &content);
	if (!status)
		*(struct str *)call->out = arena_copy(call->arena, content);
	return status;
}

enum status store_bucket_get_document(struct store *store, const struct bucket *bucket,
                                      struct str name, struct arena *arena, struct str *content)
{
	return store_read(store, get_document,
	                  &(struct bucket_call){name, bucket, .arena = arena, .out = content});
}
