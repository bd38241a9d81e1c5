#include "store/content.h"

#include <inttypes.h>

#include "base/log.h"
#include "store/chunk_rows.h"

/* These counts only steer --disk and reports, so a damaged one starts again from nothing. */
static enum status count_bytes(struct index_txn *txn, struct str name, uint64_t added,
                               uint64_t removed)
{
	uint64_t bytes;
	if (!added && !removed)
		return STATUS_OK;
	if (tables_get_number(txn, name, &bytes))
		bytes = 0;
	return tables_put_number(txn, name, bytes + added - min_u64(bytes, removed));
}

static enum status claim_file(struct index_txn *txn, uint64_t id)
{
	return must_exist(index_delete(txn, TABLE_RESERVED, ROW(key_of_id(id))));
}

static enum status list_dead_file(struct index_txn *txn, struct file_name file)
{
	struct text record = {0};
	dead_file_encode(&record, file);
	return tables_put(txn, TABLE_DEAD_FILES, ROW(key_of_id(file.id)), &record);
}

/* What cannot be read cannot be freed safely. It is left for `stoker check`, and the rest goes on.
 */
static enum status leave_if_damaged(enum status status, const char *what, uint64_t id)
{
	if (must_exist(status) != STATUS_DAMAGED)
		return status;
	log_error("the record of %s %016" PRIx64 " is damaged, so its space stays in use", what,
	          id);
	return STATUS_OK;
}

enum status content_claim_place(struct index_txn *txn, const struct place *place,
                                uint64_t file_bytes)
{
	enum status status;
	if (place->file.kind == FILE_BLOB)
		return (status = claim_file(txn, place->file.id))
		               ? status
		               : count_bytes(txn, META_BLOB_FILE_BYTES, place->footprint, 0);

	struct pack_record pack = {.drive = place->file.drive};
	status = tables_get_pack(txn, place->file.id, &pack);
	if (status == STATUS_NOT_FOUND)
		status = claim_file(txn, place->file.id);
	if (status)
		return status;
	pack.file_bytes = max_u64(pack.file_bytes, file_bytes);
	pack.committed_bytes += place->footprint;
	pack.live_bytes += place->footprint;
	return tables_put_pack(txn, place->file.id, &pack);
}

enum status content_release_place(struct index_txn *txn, const struct place *place)
{
	enum status status;
	if (place->file.kind == FILE_BLOB)
		return (status = list_dead_file(txn, place->file))
		               ? status
		               : count_bytes(txn, META_BLOB_FILE_BYTES, 0, place->footprint);

	struct pack_record pack;
	status = tables_get_pack(txn, place->file.id, &pack);
	if (!status && pack.live_bytes < place->footprint)
		status = STATUS_DAMAGED;
	if (status)
		return leave_if_damaged(status, "pack", place->file.id);
	pack.live_bytes -= place->footprint;
	return tables_put_pack(txn, place->file.id, &pack);
}

enum status content_claim_blob(struct index_txn *txn, const struct blob_record *blob,
                               uint64_t file_bytes)
{
	enum status status = count_bytes(txn, META_COMPRESSION_SAVED, blob_saved_bytes(blob), 0);
	return status ? status : content_claim_place(txn, &blob->place, file_bytes);
}

enum status content_retire_pack(struct index_txn *txn, uint64_t pack_id)
{
	struct pack_record pack;
	enum status status = tables_get_pack(txn, pack_id, &pack);
	if (status || pack.live_bytes)
		return status ? status : STATUS_NOT_EMPTY;
	status = list_dead_file(txn, (struct file_name){pack_id, pack.drive, FILE_PACK});
	return status ? status : index_delete(txn, TABLE_PACKS, ROW(key_of_id(pack_id)));
}

int64_t content_saved(struct index_txn *txn, struct str counter)
{
	uint64_t bytes;
	return tables_get_number(txn, counter, &bytes) ? 0 : (int64_t)bytes;
}

enum status content_count_saved(struct index_txn *txn, struct str counter, int64_t bytes)
{
	return bytes ? tables_put_number(txn, counter,
	                                 (uint64_t)content_saved(txn, counter) + (uint64_t)bytes)
	             : STATUS_OK;
}

enum status content_hold_blobs(struct index_txn *txn, struct str extents)
{
	enum status status =
		content_count_saved(txn, META_SHARED_BYTES, (int64_t)extents_size(extents));
	for (struct extent extent; !status && extent_next(&extents, &extent);) {
		struct blob_record blob;
		if ((status = must_exist(tables_get_blob(txn, extent.blob_id, &blob))))
			break;
		blob.references++;
		status = tables_put_blob(txn, extent.blob_id, &blob);
	}
	return status;
}

static enum status release_blob(struct index_txn *txn, struct extent extent, int64_t *shared_bytes)
{
	uint64_t id = extent.blob_id;
	struct blob_record blob;
	enum status status = tables_get_blob(txn, id, &blob);
	if (status)
		return leave_if_damaged(status, "blob", id);
	*shared_bytes -= extent.size;
	if (--blob.references)
		return (status = tables_put_blob(txn, id, &blob))
		               ? status
		               : chunk_rows_note_release(txn, id, false);
	*shared_bytes += blob.size;
	if (!(status = count_bytes(txn, META_COMPRESSION_SAVED, 0, blob_saved_bytes(&blob))) &&
	    !(status = chunk_rows_note_release(txn, id, true)))
		status = index_delete(txn, TABLE_CONTENT, ROW(key_of_blob(id)));
	return status ? status : content_release_place(txn, &blob.place);
}

enum status content_release_blobs(struct index_txn *txn, struct str extents)
{
	enum status status = STATUS_OK;
	int64_t shared_bytes = 0;
	for (struct extent extent; !status && extent_next(&extents, &extent);)
		status = release_blob(txn, extent, &shared_bytes);
	return status ? status : content_count_saved(txn, META_SHARED_BYTES, shared_bytes);
}

enum status content_add_manifest(struct index_txn *txn, uint64_t id, struct str extents)
{
	enum status status = content_hold_blobs(txn, extents);
	return status ? status
	              : tables_put_manifest(txn, id, &(struct manifest_record){1, 0, extents});
}

static enum status change_holders(struct index_txn *txn, uint64_t id,
                                  struct manifest_record manifest, int change)
{
	struct part_record last;
	uint64_t size = manifest.part_count ? 0 : extents_size(manifest.extents);
	if (manifest.part_count && !tables_get_part(txn, id, manifest.part_count, &last))
		size = last.info.offset + last.info.size;
	manifest.references += (uint64_t)change;
	enum status status = tables_put_manifest(txn, id, &manifest);
	return status ? status
	              : content_count_saved(txn, META_CLONED_BYTES, change * (int64_t)size);
}

enum status content_hold_manifest(struct index_txn *txn, uint64_t id)
{
	struct manifest_record manifest;
	enum status status = must_exist(tables_get_manifest(txn, id, &manifest));
	return status ? status : change_holders(txn, id, manifest, 1);
}

enum status content_release_manifest(struct index_txn *txn, uint64_t id)
{
	struct manifest_record manifest;
	enum status status = tables_get_manifest(txn, id, &manifest);
	if (status)
		return leave_if_damaged(status, "manifest", id);
	/* The last holder leaves the record as it is, which spares the commit a page. */
	if (manifest.references <= 1)
		return tables_list_id(txn, TABLE_GARBAGE, id);
	return change_holders(txn, id, manifest, -1);
}

enum status content_discard_part(struct index_txn *txn, uint64_t upload_id, uint32_t number,
                                 uint64_t garbage_id)
{
	struct part_record part;
	enum status status = tables_get_part(txn, upload_id, number, &part);
	if (status == STATUS_NOT_FOUND)
		return STATUS_OK;
	if (status)
		status = leave_if_damaged(status, "a part of upload", upload_id);
	else if (!(status = tables_put_part(txn, garbage_id, number, &part)))
		status = tables_list_id(txn, TABLE_GARBAGE, garbage_id);
	return status ? status
	              : index_delete(txn, TABLE_CONTENT, ROW(key_of_part(upload_id, number)));
}

enum status content_replace_part(struct index_txn *txn, uint64_t upload_id,
                                 const struct part_record *part, uint64_t garbage_id)
{
	enum status status = content_discard_part(txn, upload_id, part->info.number, garbage_id);
	return status ? status : tables_put_part(txn, upload_id, part->info.number, part);
}
