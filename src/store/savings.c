#include "store/savings.h"

#include "runtime/runtime.h"
#include "store/compress.h"
#include "store/content.h"
#include "store/internal.h"
#include "store/keys.h"
#include "store/shrink_rows.h"

enum {
	rows_per_slice = 256
};

/* The bytes at each level: each is what the one before comes to once its sharing is taken out. */
struct levels {
	uint64_t keys;
	double manifests, blobs, stored;
	bool deduplicated;
};

static uint64_t rounded(double bytes)
{
	return bytes > 0 ? (uint64_t)(bytes + 0.5) : 0;
}

/* Without deduplication, manifests share blobs only through copies that were made part by part. */
static struct savings savings_of(const struct levels *levels)
{
	double copied = levels->deduplicated ? levels->manifests : levels->blobs;
	return (struct savings){
		levels->keys, rounded(levels->stored), rounded((double)levels->keys - copied),
		rounded(copied - levels->blobs), rounded(levels->blobs - levels->stored)};
}

static enum status read_counters(struct index_txn *txn, void *argument)
{
	struct levels *levels = argument;
	struct index_row row;
	for (index_seek(txn, TABLE_USAGE, STR(""), &row); row.key.size;
	     index_next(txn, TABLE_USAGE, &row)) {
		struct bucket_usage usage;
		if (row.key.size == 8 && !usage_decode(row.value, &usage))
			levels->keys += usage.bytes;
	}
	levels->manifests = (double)levels->keys - (double)content_saved(txn, META_CLONED_BYTES);
	levels->blobs = levels->manifests - (double)content_saved(txn, META_SHARED_BYTES);
	levels->deduplicated = shrink_rows_exist(txn, SHRINK_KIND(SHRINK_ROW_CHUNK));
	return STATUS_OK;
}

enum status savings_of_store(struct store *store, struct savings *savings)
{
	struct levels levels = {0};
	enum status status = store_read(store, read_counters, &levels);
	levels.stored = levels.blobs - (double)store_compression_saved_bytes(store);
	*savings = savings_of(&levels);
	return status;
}

/* Each holder is charged an equal share of what it holds, which needs no memory of what was seen.
 */
struct census {
	const struct bucket *bucket;
	struct text from;
	uint32_t part; /* of that key's object: the last that was counted */
	size_t rows;
	struct levels levels;
};

static void count_extents(struct index_txn *txn, struct census *census, struct str extents,
                          uint64_t holders)
{
	struct levels *levels = &census->levels;
	for (struct extent extent; extent_next(&extents, &extent); census->rows++) {
		struct blob_record blob;
		if (tables_get_blob(txn, extent.blob_id, &blob))
			continue;
		double shares = (double)max_u64(holders, 1) * (double)max_u64(blob.references, 1);
		levels->manifests += extent.size / (double)max_u64(holders, 1);
		levels->blobs += blob.size / shares;
		levels->stored += blob_stored_size(&blob) / shares;
	}
}

/* False if the slice has ended within the object. */
static bool count_object(struct index_txn *txn, struct census *census,
                         const struct object_record *object)
{
	struct manifest_record manifest;
	if (tables_get_manifest(txn, object->manifest_id, &manifest))
		return true;
	if (!manifest.part_count)
		count_extents(txn, census, manifest.extents, manifest.references);
	while (census->part < manifest.part_count) {
		struct part_record part;
		if (census->rows >= rows_per_slice)
			return false;
		if (!tables_get_part(txn, object->manifest_id, ++census->part, &part))
			count_extents(txn, census, part.extents, manifest.references);
	}
	census->levels.keys += object->info.size;
	return true;
}

/* STATUS_NOT_FOUND at the end. */
static enum status count_slice(struct index_txn *txn, void *argument)
{
	struct census *census = argument;
	struct names_cursor cursor = {txn, objects_space(census->bucket)};
	census->levels.deduplicated =
		shrink_rows_exist(txn, SHRINK_ROW(SHRINK_ROW_CHUNK, census->bucket->id));
	census->rows = 0;
	enum status status = names_seek(&cursor, text_str(&census->from));
	for (; !status || status == STATUS_DAMAGED; status = names_next(&cursor)) {
		struct object_record object;
		if (++census->rows > rows_per_slice ||
		    (!status && !object_decode(cursor.record, &object) &&
		     !count_object(txn, census, &object))) {
			census->from.size = 0;
			text_append(&census->from, cursor.name);
			return STATUS_OK;
		}
		census->part = 0;
	}
	return status;
}

yields enum status savings_of_bucket(struct store *store, const struct bucket *bucket,
                                     struct savings *savings)
{
	struct census census = {bucket};
	enum status status;
	while (!(status = store_read(store, count_slice, &census)))
		fiber_be_fair();
	text_free(&census.from);
	*savings = savings_of(&census.levels);
	return end_of_rows(status);
}
