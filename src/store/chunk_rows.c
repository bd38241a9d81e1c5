#include "store/chunk_rows.h"

void chunk_encode(struct text *out, struct str extents)
{
	record_begin(out);
	text_append(out, extents);
}

enum status chunk_decode(struct str bytes, struct str *extents)
{
	struct wire in = record_open(bytes);
	*extents = wire_take(&in, align_down(in.rest.size, extent_encoded_size));
	in.failed |= !extents->size;
	return record_close(&in);
}

enum status chunk_rows_get(struct index_txn *txn, uint64_t bucket_id, const void *hash,
                           struct text *extents)
{
	struct str bytes, found;
	extents->size = 0;
	enum status status = index_get(txn, TABLE_SHRINK,
	                               SHRINK_HASH_ROW(SHRINK_ROW_CHUNK, hash, bucket_id), &bytes);
	if (!status && !(status = chunk_decode(bytes, &found)))
		text_append(extents, found);
	return status;
}

static enum status remove_chunk(struct index_txn *txn, uint64_t bucket_id, const void *hash)
{
	struct text old = {0};
	enum status status = chunk_rows_get(txn, bucket_id, hash, &old);
	if (!status || status == STATUS_DAMAGED)
		status =
			shrink_rows_delete(txn, SHRINK_HASH_ROW(SHRINK_ROW_CHUNK, hash, bucket_id));
	struct str rest = text_str(&old);
	for (struct extent extent; !status && extent_next(&rest, &extent);)
		status = shrink_rows_delete(txn, SHRINK_HASH_ROW(SHRINK_ROW_CHUNK_IN_BLOB, hash,
		                                                 extent.blob_id, bucket_id));
	text_free(&old);
	return end_of_rows(status);
}

static bool blobs_exist(struct index_txn *txn, struct str extents)
{
	for (struct extent extent; extent_next(&extents, &extent);)
		if (tables_get_blob(txn, extent.blob_id, &(struct blob_record){0}))
			return false;
	return true;
}

enum status chunk_rows_put(struct index_txn *txn, uint64_t bucket_id, const void *hash,
                           struct str extents)
{
	enum status status = remove_chunk(txn, bucket_id, hash);
	if (status || !extents.size || !blobs_exist(txn, extents))
		return status;
	struct text record = {0};
	chunk_encode(&record, extents);
	status = tables_put(txn, TABLE_SHRINK, SHRINK_HASH_ROW(SHRINK_ROW_CHUNK, hash, bucket_id),
	                    &record);
	for (struct extent extent; !status && extent_next(&extents, &extent);)
		status = index_put(
			txn, TABLE_SHRINK,
			SHRINK_HASH_ROW(SHRINK_ROW_CHUNK_IN_BLOB, hash, extent.blob_id, bucket_id),
			STR(""));
	return status;
}

static enum status put_bucket_id(struct index_txn *txn, struct str key, uint64_t bucket_id)
{
	struct text record = {0};
	number_encode(&record, bucket_id);
	return tables_put(txn, TABLE_SHRINK, key, &record);
}

enum status chunk_rows_add_holder(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id,
                                  uint32_t part, struct str extents)
{
	enum status status = STATUS_OK;
	for (struct extent extent; !status && extent_next(&extents, &extent);) {
		struct blob_record blob;
		if (extent.size && !tables_get_blob(txn, extent.blob_id, &blob) &&
		    extent.size < blob.size)
			status = put_bucket_id(
				txn,
				SHRINK_ROW(SHRINK_ROW_HOLDER, extent.blob_id, manifest_id, part),
				bucket_id);
	}
	return status;
}

enum status chunk_rows_remove_holder(struct index_txn *txn, uint64_t manifest_id, uint32_t part,
                                     struct str extents)
{
	enum status status = STATUS_OK;
	for (struct extent extent; !status && extent_next(&extents, &extent);)
		status = shrink_rows_delete(
			txn, SHRINK_ROW(SHRINK_ROW_HOLDER, extent.blob_id, manifest_id, part));
	return status;
}

static enum status forget_blob(struct index_txn *txn, uint64_t blob_id)
{
	struct str prefix = SHRINK_ROW(SHRINK_ROW_CHUNK_IN_BLOB, blob_id);
	enum status status = shrink_rows_delete(txn, SHRINK_ROW(SHRINK_ROW_THINNED, blob_id));
	for (struct index_row row;
	     !status && !(status = shrink_rows_seek(txn, prefix, prefix, &row));) {
		char hash[chunk_hash_size];
		uint64_t bucket_id = shrink_key_number(row.key, 1);
		wire_get_bytes(&(struct wire){str_skip(row.key, 1 + 2 * 8)}, hash, sizeof(hash));
		if (!(status = index_delete(txn, TABLE_SHRINK, row.key)))
			status = remove_chunk(txn, bucket_id, hash);
	}
	/* A damaged row must not keep a blob's space in use. */
	return status == STATUS_DAMAGED ? STATUS_OK : end_of_rows(status);
}

enum status chunk_rows_note_release(struct index_txn *txn, uint64_t blob_id, bool gone)
{
	if (!index_count(txn, TABLE_SHRINK))
		return STATUS_OK;
	if (gone)
		return forget_blob(txn, blob_id);
	struct str prefix = SHRINK_ROW(SHRINK_ROW_HOLDER, blob_id);
	struct index_row row;
	uint64_t bucket_id;
	if (shrink_rows_seek(txn, prefix, prefix, &row) || number_decode(row.value, &bucket_id))
		return STATUS_OK;
	return put_bucket_id(txn, SHRINK_ROW(SHRINK_ROW_THINNED, blob_id), bucket_id);
}
