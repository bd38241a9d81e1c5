#include "store/shrink_rows.h"

#include "base/clock.h"
#include "base/pairs.h"

unsigned shrink_means_of(struct str settings)
{
	return (pairs_find(settings, STR("dedup")).size ? SHRINK_DEDUP : 0) |
	       (pairs_find(settings, STR("compress")).size ? SHRINK_COMPRESS : 0);
}

struct shrink_key shrink_key_of(enum shrink_row_kind kind, const uint64_t *numbers, size_t count,
                                const void *hash)
{
	assert(count <= 3);
	struct shrink_key key = {{(char)kind}, 1 + 8 * count};
	for (size_t i = 0; i < count; i++)
		wire_store(key.bytes + 1 + 8 * i, numbers[i], 8);
	if (hash) {
		memcpy(key.bytes + key.size, hash, chunk_hash_size);
		key.size += chunk_hash_size;
	}
	return key;
}

uint64_t shrink_key_number(struct str key, size_t position)
{
	return wire_get(&(struct wire){str_skip(key, 1 + 8 * position)}, 8);
}

static enum status within(struct str prefix, const struct index_row *row, enum status status)
{
	bool found = !status || status == STATUS_DAMAGED;
	return found && !str_starts_with(row->key, prefix) ? STATUS_NOT_FOUND : status;
}

enum status shrink_rows_seek(struct index_txn *txn, struct str prefix, struct str from,
                             struct index_row *row)
{
	return within(prefix, row, index_seek(txn, TABLE_SHRINK, from, row));
}

enum status shrink_rows_next(struct index_txn *txn, struct str prefix, struct index_row *row)
{
	return within(prefix, row, index_next(txn, TABLE_SHRINK, row));
}

bool shrink_rows_exist(struct index_txn *txn, struct str prefix)
{
	return !shrink_rows_seek(txn, prefix, prefix, &(struct index_row){0});
}

enum status shrink_rows_delete(struct index_txn *txn, struct str key)
{
	return end_of_rows(index_delete(txn, TABLE_SHRINK, key));
}

void shrink_state_encode(struct text *out, const struct shrink_state *state)
{
	record_begin(out);
	wire_put(out, state->means, 1);
	wire_put(out, state->unlisted, 1);
	wire_put_str(out, state->bucket, 1);
	wire_put_str(out, state->from, 2);
}

enum status shrink_state_decode(struct str bytes, struct shrink_state *state)
{
	struct wire in = record_open(bytes);
	state->means = (unsigned)wire_get(&in, 1);
	state->unlisted = (unsigned)wire_get(&in, 1);
	state->bucket = wire_get_str(&in, 1);
	state->from = wire_get_str(&in, 2);
	in.failed |= (state->means | state->unlisted) > SHRINK_ALL ||
	             state->bucket.size > store_bucket_name_size_max ||
	             state->from.size > store_key_size_max;
	return record_close(&in);
}

void shrink_entry_encode(struct text *out, const struct shrink_entry *entry)
{
	record_begin(out);
	wire_put(out, entry->means, 1);
	wire_put(out, entry->size, 8);
	wire_put(out, entry->queued_ms, 8);
}

enum status shrink_entry_decode(struct str bytes, struct shrink_entry *entry)
{
	struct wire in = record_open(bytes);
	entry->means = (unsigned)wire_get(&in, 1);
	entry->size = wire_get(&in, 8);
	entry->queued_ms = wire_get(&in, 8);
	in.failed |= !entry->means || entry->means > SHRINK_ALL;
	return record_close(&in);
}

void shrink_name_encode(struct text *out, struct str key)
{
	record_begin(out);
	wire_put_str(out, key, 2);
}

enum status shrink_name_decode(struct str bytes, struct str *key)
{
	struct wire in = record_open(bytes);
	*key = wire_get_str(&in, 2);
	in.failed |= !key->size || key->size > store_key_size_max;
	return record_close(&in);
}

enum status shrink_rows_get_state(struct index_txn *txn, uint64_t bucket_id,
                                  struct shrink_state *state)
{
	struct str bytes;
	enum status status =
		index_get(txn, TABLE_SHRINK, SHRINK_ROW(SHRINK_ROW_STATE, bucket_id), &bytes);
	return status ? status : shrink_state_decode(bytes, state);
}

enum status shrink_rows_put_state(struct index_txn *txn, uint64_t bucket_id,
                                  const struct shrink_state *state)
{
	struct text record = {0};
	shrink_state_encode(&record, state);
	return tables_put(txn, TABLE_SHRINK, SHRINK_ROW(SHRINK_ROW_STATE, bucket_id), &record);
}

enum status shrink_rows_configure(struct index_txn *txn, const struct bucket *bucket)
{
	struct shrink_state state;
	unsigned means = shrink_means_of(bucket->settings);
	enum status status = shrink_rows_get_state(txn, bucket->id, &state);
	if (status == STATUS_IO_ERROR)
		return status;
	if (status)
		state = (struct shrink_state){0};
	if (means == state.means)
		return STATUS_OK;
	unsigned added = means & ~state.means;
	return shrink_rows_put_state(txn, bucket->id,
	                             &(struct shrink_state){means, (state.unlisted | added) & means,
	                                                    bucket->name,
	                                                    added ? STR("") : state.from});
}

static uint64_t hash_of(struct str key)
{
	return crc_update(CRC_64NVME, 0, key.data, key.size);
}

enum status shrink_rows_add_key(struct index_txn *txn, struct object_name name,
                                uint64_t manifest_id)
{
	struct text record = {0};
	shrink_name_encode(&record, name.key);
	return tables_put(
		txn, TABLE_SHRINK,
		SHRINK_ROW(SHRINK_ROW_KEY, name.bucket->id, manifest_id, hash_of(name.key)),
		&record);
}

enum status shrink_rows_remove_key(struct index_txn *txn, struct object_name name,
                                   uint64_t manifest_id)
{
	uint64_t bucket_id = name.bucket->id;
	enum status status = shrink_rows_delete(
		txn, SHRINK_ROW(SHRINK_ROW_KEY, bucket_id, manifest_id, hash_of(name.key)));
	if (status || shrink_rows_exist(txn, SHRINK_ROW(SHRINK_ROW_KEY, bucket_id, manifest_id)))
		return status;
	return shrink_rows_delete(txn, SHRINK_ROW(SHRINK_ROW_QUEUE, bucket_id, manifest_id));
}

enum status shrink_rows_get_entry(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id,
                                  struct shrink_entry *entry)
{
	struct str bytes;
	enum status status = index_get(
		txn, TABLE_SHRINK, SHRINK_ROW(SHRINK_ROW_QUEUE, bucket_id, manifest_id), &bytes);
	if (status || shrink_entry_decode(bytes, entry))
		*entry = (struct shrink_entry){0};
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

enum status shrink_rows_put_entry(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id,
                                  const struct shrink_entry *entry)
{
	struct str key = SHRINK_ROW(SHRINK_ROW_QUEUE, bucket_id, manifest_id);
	if (!entry->means)
		return shrink_rows_delete(txn, key);
	struct text record = {0};
	shrink_entry_encode(&record, entry);
	return tables_put(txn, TABLE_SHRINK, key, &record);
}

/* A manifest that another key holds has been through the queue, or is in it. */
static enum status add_object(struct index_txn *txn, struct object_name name,
                              const struct object_record *object, unsigned means)
{
	uint64_t bucket_id = name.bucket->id, id = object->manifest_id;
	bool known = shrink_rows_exist(txn, SHRINK_ROW(SHRINK_ROW_KEY, bucket_id, id));
	enum status status = shrink_rows_add_key(txn, name, id);
	if (status || known)
		return status;
	return shrink_rows_put_entry(
		txn, bucket_id, id,
		&(struct shrink_entry){means, object->info.size, clock_wall_ms()});
}

enum status shrink_rows_track(struct index_txn *txn, struct object_name name,
                              uint64_t old_manifest_id, const struct object_record *object)
{
	struct shrink_state state;
	enum status status = shrink_rows_get_state(txn, name.bucket->id, &state);
	if (status)
		return status == STATUS_IO_ERROR ? status : STATUS_OK;
	if (object && state.means && shrink_is_worthwhile(object))
		status = add_object(txn, name, object, state.means);
	if (status || !old_manifest_id || (object && object->manifest_id == old_manifest_id))
		return status;
	return shrink_rows_remove_key(txn, name, old_manifest_id);
}
