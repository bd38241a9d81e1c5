#include "store/tables.h"

enum status tables_put(struct index_txn *txn, enum index_table table, struct str key,
                       struct text *record)
{
	enum status status = index_put(txn, table, key, text_str(record));
	text_free(record);
	return status;
}

enum status tables_get_store(struct index_txn *txn, struct store_record *store)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_META, META_STORE, &bytes);
	return status ? status : store_decode(bytes, store);
}

enum status tables_put_store(struct index_txn *txn, const struct store_record *store)
{
	struct text record = {0};
	store_encode(&record, store);
	return tables_put(txn, TABLE_META, META_STORE, &record);
}

enum status tables_get_number(struct index_txn *txn, struct str name, uint64_t *number)
{
	struct str bytes;
	enum status status = must_exist(index_get(txn, TABLE_META, name, &bytes));
	return status ? status : number_decode(bytes, number);
}

enum status tables_put_number(struct index_txn *txn, struct str name, uint64_t number)
{
	struct text record = {0};
	number_encode(&record, number);
	return tables_put(txn, TABLE_META, name, &record);
}

enum status tables_get_usage(struct index_txn *txn, uint64_t bucket_id, struct bucket_usage *usage)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_USAGE, ROW(key_of_id(bucket_id)), &bytes);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_BUCKET : status;
	return usage_decode(bytes, usage);
}

enum status tables_put_usage(struct index_txn *txn, uint64_t bucket_id,
                             const struct bucket_usage *usage)
{
	struct text record = {0};
	usage_encode(&record, usage);
	return tables_put(txn, TABLE_USAGE, ROW(key_of_id(bucket_id)), &record);
}

enum status tables_get_manifest(struct index_txn *txn, uint64_t id,
                                struct manifest_record *manifest)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_CONTENT, ROW(key_of_manifest(id)), &bytes);
	return status ? status : manifest_decode(bytes, manifest);
}

enum status tables_put_manifest(struct index_txn *txn, uint64_t id,
                                const struct manifest_record *manifest)
{
	struct text record = {0};
	manifest_encode(&record, manifest);
	return tables_put(txn, TABLE_CONTENT, ROW(key_of_manifest(id)), &record);
}

enum status tables_get_part(struct index_txn *txn, uint64_t manifest_id, uint32_t number,
                            struct part_record *part)
{
	if (!number || number > store_parts_max)
		return STATUS_NOT_FOUND;
	struct str bytes;
	enum status status =
		index_get(txn, TABLE_CONTENT, ROW(key_of_part(manifest_id, number)), &bytes);
	return status ? status : part_decode(bytes, part);
}

enum status tables_put_part(struct index_txn *txn, uint64_t manifest_id, uint32_t number,
                            const struct part_record *part)
{
	struct text record = {0};
	part_encode(&record, part);
	return tables_put(txn, TABLE_CONTENT, ROW(key_of_part(manifest_id, number)), &record);
}

enum status tables_next_part(struct index_txn *txn, uint64_t manifest_id, uint32_t *number,
                             struct part_record *part)
{
	if (*number >= store_parts_max)
		return STATUS_NOT_FOUND;
	struct row_key from = key_of_part(manifest_id, *number + 1);
	struct index_row row;
	enum status status = index_seek(txn, TABLE_CONTENT, row_key_str(&from), &row);
	if (status && status != STATUS_DAMAGED)
		return status;
	if (row.key.size != from.size || memcmp(row.key.data, from.bytes, from.size - 2))
		return STATUS_NOT_FOUND;
	*number = (uint32_t)wire_load(row.key.data + from.size - 2, 2);
	return status ? status : part_decode(row.value, part);
}

enum status tables_get_extents(struct index_txn *txn, uint64_t manifest_id, uint32_t number,
                               struct text *extents)
{
	struct manifest_record manifest;
	struct part_record part;
	enum status status = number ? tables_get_part(txn, manifest_id, number, &part)
	                            : tables_get_manifest(txn, manifest_id, &manifest);
	extents->size = 0;
	if (!status)
		text_append(extents, number ? part.extents : manifest.extents);
	return status;
}

enum status tables_get_blob(struct index_txn *txn, uint64_t id, struct blob_record *blob)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_CONTENT, ROW(key_of_blob(id)), &bytes);
	return status ? status : blob_decode(bytes, blob);
}

enum status tables_put_blob(struct index_txn *txn, uint64_t id, const struct blob_record *blob)
{
	struct text record = {0};
	blob_encode(&record, blob);
	return tables_put(txn, TABLE_CONTENT, ROW(key_of_blob(id)), &record);
}

enum status tables_get_pack(struct index_txn *txn, uint64_t id, struct pack_record *pack)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_PACKS, ROW(key_of_id(id)), &bytes);
	return status ? status : pack_decode(bytes, pack);
}

enum status tables_put_pack(struct index_txn *txn, uint64_t id, const struct pack_record *pack)
{
	struct text record = {0};
	pack_encode(&record, pack);
	return tables_put(txn, TABLE_PACKS, ROW(key_of_id(id)), &record);
}

enum status tables_list_id(struct index_txn *txn, enum index_table table, uint64_t id)
{
	return index_put(txn, table, ROW(key_of_id(id)), STR(""));
}
