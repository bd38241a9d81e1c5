/* The rows of shrinking, which a rebuild drops, and the counters of what sharing saves. */
#include <inttypes.h>

#include "repair/pass.h"
#include "store/chunk_rows.h"

void audit_shrink_count_clones(struct pass *pass, uint64_t id,
                               const struct manifest_record *manifest, uint64_t holders)
{
	struct part_record last;
	if (holders < 2)
		return;
	if (!manifest->part_count)
		pass->cloned_bytes += (holders - 1) * extents_size(manifest->extents);
	else if (!catalog_part(pass->tree, id, manifest->part_count, &pass->bytes, &last))
		pass->cloned_bytes += (holders - 1) * (last.info.offset + last.info.size);
}

static void check_counter(struct pass *pass, struct str name, const char *what, uint64_t actual)
{
	uint64_t stored;
	if (catalog_number(pass->tree, name, &stored))
		stored = 0;
	if (stored == actual)
		return;
	pass_fault(pass, FINDING_COUNT, "bytes that %s: the index counts %" PRId64 ", not %" PRId64,
	           what, (int64_t)stored, (int64_t)actual);
	struct text record = {0};
	number_encode(&record, actual);
	pass_correct(pass, TABLE_META, name, &record);
}

static bool has_row(struct pass *pass, struct str key)
{
	return !tree_has(pass->tree, TABLE_SHRINK, key);
}

static bool has_key_of(struct pass *pass, uint64_t bucket_id, uint64_t manifest_id)
{
	struct tree_cursor rows;
	tree_scan(&rows, pass->tree, TABLE_SHRINK,
	          SHRINK_ROW(SHRINK_ROW_KEY, bucket_id, manifest_id));
	bool found = tree_next(&rows);
	tree_stop(&rows);
	return found;
}

static bool names_blob(struct str extents, uint64_t blob_id)
{
	for (struct extent extent; extent_next(&extents, &extent);)
		if (extent.blob_id == blob_id)
			return true;
	return false;
}

/* Whether its hash is right is not checked: bytes are compared before they are shared. */
static bool chunk_is_right(struct pass *pass, struct str key, struct str value)
{
	uint64_t bucket_id = shrink_key_number(key, 0);
	struct str extents;
	bool right = key.size == 1 + 8 + chunk_hash_size && !chunk_decode(value, &extents) &&
	             has_row(pass, SHRINK_ROW(SHRINK_ROW_STATE, bucket_id));
	for (struct extent extent; right && extent_next(&extents, &extent);) {
		struct blob_record blob;
		right = !catalog_blob(pass->tree, extent.blob_id, &pass->bytes, &blob) &&
		        (uint64_t)extent.offset + extent.size <= blob.size &&
		        has_row(pass, SHRINK_HASH_ROW(SHRINK_ROW_CHUNK_IN_BLOB, key.data + 1 + 8,
		                                      extent.blob_id, bucket_id));
	}
	return right;
}

static bool chunk_in_blob_is_right(struct pass *pass, struct str key)
{
	struct str extents;
	return key.size == 1 + 16 + chunk_hash_size &&
	       !tree_get(pass->tree, TABLE_SHRINK,
	                 SHRINK_HASH_ROW(SHRINK_ROW_CHUNK, key.data + 1 + 16,
	                                 shrink_key_number(key, 1)),
	                 &pass->bytes) &&
	       !chunk_decode(text_str(&pass->bytes), &extents) &&
	       names_blob(extents, shrink_key_number(key, 0));
}

static bool holder_is_right(struct pass *pass, struct str key)
{
	uint64_t id = shrink_key_number(key, 1), number = shrink_key_number(key, 2);
	struct manifest_record manifest;
	struct part_record part;
	if (number > store_parts_max ||
	    (number ? catalog_part(pass->tree, id, (uint32_t)number, &pass->bytes, &part)
	            : catalog_manifest(pass->tree, id, &pass->bytes, &manifest)))
		return false;
	return names_blob(number ? part.extents : manifest.extents, shrink_key_number(key, 0));
}

static bool key_is_right(struct pass *pass, struct str key, struct str value)
{
	struct bucket bucket = {shrink_key_number(key, 0)};
	struct object_record object;
	struct str name;
	return !shrink_name_decode(value, &name) &&
	       !catalog_name(pass->tree, objects_space(&bucket), name, &pass->bytes) &&
	       !object_decode(text_str(&pass->bytes), &object) &&
	       object.manifest_id == shrink_key_number(key, 1);
}

/* That of a deleted bucket stays until the server has removed its chunks. */
static bool state_is_right(struct pass *pass, struct str key, struct str value)
{
	struct shrink_state state;
	struct bucket bucket;
	if (shrink_state_decode(value, &state))
		return false;
	return tree_get(pass->tree, TABLE_BUCKETS, state.bucket, &pass->bytes) ||
	       bucket_decode(text_str(&pass->bytes), &bucket) ||
	       bucket.id != shrink_key_number(key, 0) ||
	       state.means == shrink_means_of(bucket.settings);
}

static bool row_is_right(struct pass *pass, struct str key, struct str value)
{
	uint64_t first = shrink_key_number(key, 0), number;
	switch (key.size ? key.data[0] : 0) {
	case SHRINK_ROW_CHUNK:
		return chunk_is_right(pass, key, value);
	case SHRINK_ROW_CHUNK_IN_BLOB:
		return chunk_in_blob_is_right(pass, key);
	case SHRINK_ROW_HOLDER:
		return !number_decode(value, &number) && holder_is_right(pass, key);
	case SHRINK_ROW_KEY:
		return key_is_right(pass, key, value);
	case SHRINK_ROW_QUEUE:
		return !shrink_entry_decode(value, &(struct shrink_entry){0}) &&
		       has_key_of(pass, first, shrink_key_number(key, 1));
	case SHRINK_ROW_STATE:
		return state_is_right(pass, key, value);
	case SHRINK_ROW_THINNED:
		return !number_decode(value, &number) && ids_count(&pass->blob_holds, first);
	default:
		return false;
	}
}

void audit_shrink(struct pass *pass)
{
	check_counter(pass, META_CLONED_BYTES, "clones and copies save", pass->cloned_bytes);
	check_counter(pass, META_SHARED_BYTES, "shared blobs save", pass->shared_bytes);
	uint64_t wrong = 0;
	struct tree_cursor rows;
	for (tree_scan(&rows, pass->tree, TABLE_SHRINK, STR("")); tree_next(&rows);)
		wrong += !row_is_right(pass, rows.key, rows.value);
	if (wrong)
		pass_fault(pass, FINDING_INDEX,
		           "%" PRIu64 " of the rows that steer shrinking name what is not there",
		           wrong);
}
