/* The index's records: what is read is written back byte for byte, and a cut one is damaged. */
#include "auth/keys.h"
#include "fuzz.h"
#include "index/index.h"
#include "store/checkpoint_rows.h"
#include "store/chunk_rows.h"
#include "store/lifecycle.h"
#include "store/tier_rows.h"

/* From auth/internal.h, which cannot be included beside store/records.h. */
void key_record_encode(struct text *out, const struct tenant_key *key);
enum status key_record_load(struct index_txn *txn, struct str access_key, struct arena *arena,
                            struct tenant_key *key);

#define CHECK_RECORD(name, type, as_argument)                                                      \
	static void check_##name(struct str bytes)                                                 \
	{                                                                                          \
		type record;                                                                       \
		if (name##_decode(bytes, &record))                                                 \
			return;                                                                    \
		struct text *out = fuzz_text();                                                    \
		name##_encode(out, as_argument(record));                                           \
		assert(str_equal(text_str(out), bytes));                                           \
		assert(name##_decode(str_head(bytes, bytes.size - 1), &record) == STATUS_DAMAGED); \
	}

CHECK_RECORD(upload, struct upload_info, &)
CHECK_RECORD(manifest, struct manifest_record, &)
CHECK_RECORD(part, struct part_record, &)
CHECK_RECORD(blob, struct blob_record, &)
CHECK_RECORD(pack, struct pack_record, &)
CHECK_RECORD(bucket, struct bucket, &)
CHECK_RECORD(usage, struct bucket_usage, &)
CHECK_RECORD(store, struct store_record, &)
CHECK_RECORD(dead_file, struct file_name, )
CHECK_RECORD(number, uint64_t, )
CHECK_RECORD(backlog, struct backlog, &)
CHECK_RECORD(pending, struct pending, &)
CHECK_RECORD(queue_entry, struct str, )
CHECK_RECORD(stub, struct stub, &)
CHECK_RECORD(leftover, struct leftover, &)
CHECK_RECORD(shrink_state, struct shrink_state, &)
CHECK_RECORD(shrink_entry, struct shrink_entry, &)
CHECK_RECORD(shrink_name, struct str, )
CHECK_RECORD(chunk, struct str, )
CHECK_RECORD(checkpoint, struct checkpoint_record, &)
CHECK_RECORD(checkpoint_file, struct checkpoint_file, &)

/* The mark is optional, and that of a dirty object with a pin is one byte. */
static void check_object(struct str bytes)
{
	struct object_record object;
	if (object_decode(bytes, &object))
		return;
	struct text *out = fuzz_text();
	object_encode(out, &object);
	assert(str_equal(text_str(out), bytes));
	bool only_pinned = object.mark.pinned && !object.mark.clean;
	assert(object_decode(str_head(bytes, bytes.size - 1), &object) ==
	       (only_pinned ? STATUS_OK : STATUS_DAMAGED));
}

/* These two have fields in their row's key, which the input starts with. */
static struct index_row row_of(struct str bytes, size_t key_size)
{
	return (struct index_row){str_head(bytes, key_size), str_skip(bytes, key_size)};
}

static void check_piece(struct str bytes)
{
	struct index_row row = row_of(bytes, tier_key_of_pair(TIER_ROW_PIECE, 0, 0).size);
	struct piece piece;
	if (piece_decode(&row, &piece))
		return;
	struct text *out = fuzz_text();
	piece_encode(out, &piece);
	assert(str_equal(text_str(out), row.value) && piece.start < piece.end);
	row.value.size--;
	assert(piece_decode(&row, &piece) == STATUS_DAMAGED);
}

static void check_resident(struct str bytes)
{
	struct index_row row = row_of(bytes, key_of_resident(false, 0).size);
	struct resident resident;
	if (resident_decode(&row, &resident))
		return;
	struct text *out = fuzz_text();
	resident_encode(out, &resident);
	assert(str_equal(text_str(out), row.value));
	assert(str_equal(
		str_skip(TIER_ROW(key_of_resident(resident.fetched, resident.sequence)), 1),
		str_skip(row.key, 1)));
	row.value.size--;
	assert(resident_decode(&row, &resident) == STATUS_DAMAGED);
}

/* The functions from here to the next check stand in for an index that holds just this. */
static struct str document;

enum status index_get(struct index_txn *txn, enum index_table table, struct str key,
                      struct str *value)
{
	(void)txn, (void)table, (void)key;
	*value = document;
	return STATUS_OK;
}

enum status index_put(struct index_txn *txn, enum index_table table, struct str key,
                      struct str value)
{
	(void)txn, (void)table, (void)key, (void)value;
	return STATUS_IO_ERROR;
}

enum status index_delete(struct index_txn *txn, enum index_table table, struct str key)
{
	return index_put(txn, table, key, STR(""));
}

enum status index_seek(struct index_txn *txn, enum index_table table, struct str key,
                       struct index_row *row)
{
	row->key = key;
	return index_get(txn, table, key, &row->value);
}

enum status index_next(struct index_txn *txn, enum index_table table, struct index_row *row)
{
	(void)txn, (void)table, (void)row;
	return STATUS_NOT_FOUND;
}

uint64_t index_count(struct index_txn *txn, enum index_table table)
{
	(void)txn, (void)table;
	return 1;
}

enum status store_bucket_get_document(struct store *store, const struct bucket *bucket,
                                      struct str name, struct arena *arena, struct str *content)
{
	(void)store, (void)bucket, (void)name, (void)arena;
	*content = document;
	return STATUS_OK;
}

yields enum status store_bucket_put_document(struct store *store, const struct bucket *bucket,
                                             struct str name, struct str content)
{
	(void)store, (void)bucket, (void)name;
	document = fuzz_isolate(content);
	return STATUS_OK;
}

static void check_access_key(struct str bytes, struct arena *arena)
{
	struct tenant_key key;
	document = bytes;
	if (key_record_load(NULL, STR("KEY"), arena, &key))
		return;
	struct text *out = fuzz_text();
	key_record_encode(out, &key);
	/* Writing puts the options in a form of its own, which must mean the same and then stay. */
	assert(key.options.size || str_equal(text_str(out), bytes));
	struct tenant_key again;
	document = arena_copy(arena, text_str(out));
	assert(!key_record_load(NULL, STR("KEY"), arena, &again));
	assert(!memcmp(again.terms, key.terms, sizeof(key.terms)));
	out->size = 0;
	key_record_encode(out, &again);
	assert(str_equal(text_str(out), document));
	document.size--;
	assert(key_record_load(NULL, STR("KEY"), arena, &key) == STATUS_DAMAGED);
}

static void check_lifecycle(struct str bytes, struct arena *arena)
{
	struct lifecycle_rule *rules;
	size_t count;
	document = bytes;
	if (store_lifecycle_get(NULL, NULL, arena, &rules, &count) || !count)
		return;
	assert(!store_lifecycle_put(NULL, NULL, rules, count) && str_equal(document, bytes));
	document.size--;
	assert(store_lifecycle_get(NULL, NULL, arena, &rules, &count) == STATUS_DAMAGED);
}

void fuzz_one(struct str input, struct arena *arena)
{
	static void (*const checks[])(struct str bytes) = {
		check_object,      check_upload,      check_manifest,     check_part,
		check_blob,        check_pack,        check_bucket,       check_usage,
		check_store,       check_dead_file,   check_number,       check_backlog,
		check_pending,     check_queue_entry, check_stub,         check_leftover,
		check_piece,       check_resident,    check_shrink_state, check_shrink_entry,
		check_shrink_name, check_chunk,       check_checkpoint,   check_checkpoint_file,
	};
	for (size_t i = 0; i < COUNT_OF(checks); i++)
		checks[i](input);
	check_access_key(input, arena);
	check_lifecycle(input, arena);
}
