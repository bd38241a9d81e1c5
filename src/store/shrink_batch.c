#include "store/shrink_batch.h"

#include <stdlib.h>

#include "store/chunk_rows.h"
#include "store/content.h"
#include "store/keys.h"

enum {
	rows_per_commit = 2048,
	keys_per_swap = 8,
	keys_per_commit = 1024,
	note_size_max = part_extents_max * extent_encoded_size,
	notes_size_max = 2 * note_size_max + 2 * 4096,
};

_Static_assert(store_parts_max *part_list_entry_size <= note_size_max, "a list of parts fits");

static enum status mark_done(struct index_txn *txn, uint64_t bucket_id, const struct edit *edit)
{
	struct shrink_entry entry;
	enum status status = shrink_rows_get_entry(txn, bucket_id, edit->old_id, &entry);
	entry.means &= ~edit->means;
	return status ? status : shrink_rows_put_entry(txn, bucket_id, edit->old_id, &entry);
}

static enum status list_holder(struct index_txn *txn, uint64_t bucket_id, const struct edit *edit)
{
	struct text extents = {0};
	enum status status = tables_get_extents(txn, edit->old_id, edit->part, &extents);
	if (!status)
		status = chunk_rows_add_holder(txn, bucket_id, edit->old_id, edit->part,
		                               text_str(&extents));
	text_free(&extents);
	return end_of_rows(status);
}

static enum status claim_note(struct index_txn *txn, const struct shrink_batch *batch,
                              const struct edit *edit)
{
	struct blob_record blob = edit->note;
	blob.place.file = batch->notes.file;
	blob.place.offset += (uint32_t)batch->notes.offset;
	enum status status = content_claim_blob(txn, &blob, batch->notes.file_bytes);
	if (!status)
		status = content_count_saved(txn, META_SHARED_BYTES, -(int64_t)blob.size);
	return status ? status : tables_put_blob(txn, edit->note_id, &blob);
}

static enum status hold_extents(struct index_txn *txn, const struct shrink_batch *batch,
                                const struct edit *edit, uint32_t part)
{
	enum status status = claim_note(txn, batch, edit);
	if (!status && (status = content_hold_blobs(txn, edit->extents)) == STATUS_DAMAGED)
		return STATUS_CHANGED;
	return status ? status
	              : chunk_rows_add_holder(txn, batch->bucket.id, edit->new_id, part,
	                                      edit->extents);
}

/* Until it has a key, the new manifest is garbage that only its pin keeps. */
static enum status put_part(struct index_txn *txn, const struct shrink_batch *batch,
                            const struct edit *edit)
{
	struct part_record part;
	enum status status = must_exist(tables_get_part(txn, edit->old_id, edit->part, &part));
	part.extents = edit->extents;
	if (status || (status = tables_put_part(txn, edit->new_id, edit->part, &part)) ||
	    (status = hold_extents(txn, batch, edit, edit->part)))
		return status;
	return tables_list_id(txn, TABLE_GARBAGE, edit->new_id);
}

/* The object's bytes stay the same, so this is no write: nothing that watches keys is told. */
static enum status move_key(struct index_txn *txn, struct object_name name, const struct edit *edit)
{
	struct object_record object;
	enum status status = keys_get_object(txn, name, &object);
	if (status == STATUS_IO_ERROR)
		return status;
	if (!status && object.manifest_id == edit->old_id) {
		object.manifest_id = edit->new_id;
		if ((status = keys_put_object(txn, name, &object)) ||
		    (status = content_hold_manifest(txn, edit->new_id)) ||
		    (status = content_release_manifest(txn, edit->old_id)) ||
		    (status = shrink_rows_add_key(txn, name, edit->new_id)))
			return status;
	}
	return shrink_rows_remove_key(txn, name, edit->old_id);
}

static enum status move_keys(struct index_txn *txn, const struct bucket *bucket, struct edit *edit,
                             size_t limit)
{
	struct str prefix = SHRINK_ROW(SHRINK_ROW_KEY, bucket->id, edit->old_id), key;
	struct shrink_entry entry;
	struct index_row row;
	enum status status = shrink_rows_get_entry(txn, bucket->id, edit->old_id, &entry);
	while (!status && !(status = shrink_rows_seek(txn, prefix, prefix, &row)) && limit-- &&
	       !(status = shrink_name_decode(row.value, &key))) {
		char copy[store_key_size_max];
		memcpy(copy, key.data, key.size);
		status = move_key(txn, (struct object_name){bucket, {copy, key.size}}, edit);
	}
	edit->has_more_keys = !status;
	if (end_of_rows(status) ||
	    !shrink_rows_exist(txn, SHRINK_ROW(SHRINK_ROW_KEY, bucket->id, edit->new_id)))
		return end_of_rows(status);
	/* Without `means`, the swap is for blobs that are new, and so not yet compressed. */
	entry.size = edit->size;
	entry.means = edit->means ? entry.means & ~edit->means : entry.means | SHRINK_COMPRESS;
	return shrink_rows_put_entry(txn, bucket->id, edit->new_id, &entry);
}

static enum status swap(struct index_txn *txn, const struct shrink_batch *batch, struct edit *edit)
{
	struct manifest_record manifest = {1, edit->part, edit->extents};
	enum status status = hold_extents(txn, batch, edit, 0);
	if (status || (status = tables_put_manifest(txn, edit->new_id, &manifest)) ||
	    (status =
	             end_of_rows(index_delete(txn, TABLE_GARBAGE, ROW(key_of_id(edit->new_id))))) ||
	    (status = move_keys(txn, &batch->bucket, edit, keys_per_swap)))
		return status;
	return content_release_manifest(txn, edit->new_id);
}

static enum status apply_edit(struct index_txn *txn, const struct shrink_batch *batch,
                              struct edit *edit)
{
	switch (edit->kind) {
	case EDIT_DONE:
		return mark_done(txn, batch->bucket.id, edit);
	case EDIT_CHUNK:
		return chunk_rows_put(txn, batch->bucket.id, edit->hash, edit->extents);
	case EDIT_HOLDERS:
		return list_holder(txn, batch->bucket.id, edit);
	case EDIT_PART:
		return put_part(txn, batch, edit);
	case EDIT_SWAP:
		return swap(txn, batch, edit);
	}
	return STATUS_INVALID;
}

static enum status apply(struct index_txn *txn, void *argument)
{
	struct shrink_batch *batch = argument;
	enum status status = tables_get_usage(txn, batch->bucket.id, &(struct bucket_usage){0});
	if (!status)
		status = index_check_room(txn);
	/* A manifest whose keys take more commits to move leaves the queue with the last of them.
	 */
	for (size_t i = 0; !status && i < batch->count; i++)
		if (!i || !batch->edits[i - 1].has_more_keys || batch->edits[i].kind != EDIT_DONE)
			status = apply_edit(txn, batch, &batch->edits[i]);
	return status;
}

struct swap_call {
	const struct bucket *bucket;
	struct edit *edit;
};

static enum status move_more_keys(struct index_txn *txn, void *argument)
{
	const struct swap_call *call = argument;
	/* If its first keys have been deleted since, the new manifest is garbage. */
	if (!shrink_rows_exist(txn,
	                       SHRINK_ROW(SHRINK_ROW_KEY, call->bucket->id, call->edit->new_id)))
		return STATUS_CHANGED;
	return move_keys(txn, call->bucket, call->edit, keys_per_commit);
}

static yields enum status append_on(struct store_drive *drive, void *argument)
{
	struct shrink_batch *batch = argument;
	batch->packer = drive->packer;
	return packer_append(drive->packer, &batch->notes);
}

yields enum status shrink_batch_commit(struct shrink_batch *batch)
{
	if (!batch->count)
		return STATUS_OK;
	struct store *store = batch->store;
	enum status status = batch->notes.size ? store_try_drives(store, store_next_drive(store),
	                                                          append_on, batch)
	                                       : STATUS_OK;
	if (!status) {
		status = index_commit(store->index, apply, batch);
		if (batch->notes.size)
			packer_release(batch->packer, batch->notes.pack);
	}
	for (struct edit *edit = batch->edits; edit < batch->edits + batch->count; edit++)
		while (!status && edit->has_more_keys)
			status = index_commit(store->index, move_more_keys,
			                      &(struct swap_call){&batch->bucket, edit});
	free(batch->notes.records);
	batch->notes = (struct pack_append){0};
	batch->count = batch->rows = 0;
	arena_clear(&batch->arena);
	store_wake_upkeep(store);
	return status;
}

yields enum status shrink_batch_add(struct shrink_batch *batch, const struct edit *edit)
{
	struct edit *added = &batch->edits[batch->count++];
	*added = *edit;
	added->extents = edit->extents.size ? arena_copy(&batch->arena, edit->extents) : STR("");
	batch->rows += 1 + edit->extents.size / extent_encoded_size;
	bool is_full = batch->count == batch_edits_max || batch->rows >= rows_per_commit ||
	               batch->notes.size > note_size_max;
	return is_full ? shrink_batch_commit(batch) : STATUS_OK;
}

static struct str checksum_blocks(struct arena *arena, struct str data)
{
	size_t count = block_count_of(data.size, block_shift);
	char *sums = arena_allocate(arena, count * block_checksum_size);
	for (size_t i = 0; i < count; i++) {
		struct str block = str_head(str_skip(data, i * block_size), block_size);
		wire_store(sums + i * block_checksum_size,
		           crc_update(CRC_32C, 0, block.data, block.size), block_checksum_size);
	}
	return (struct str){sums, count * block_checksum_size};
}

/* The place is within the batch's notes. */
static struct blob_record frame_note(struct shrink_batch *batch, struct descriptor note,
                                     struct str data)
{
	struct pack_append *notes = &batch->notes;
	if (!notes->records)
		*notes = (struct pack_append){must_allocate_aligned(disk_alignment, notes_size_max),
		                              .ticket = TICKET_BACKGROUND};
	note.store = batch->store->record.id;
	note.bucket = batch->bucket.name;
	note.size = (uint32_t)data.size;
	note.crc_kind = CRC_32C;
	note.block_shift = block_shift;
	note.block_checksums = checksum_blocks(&batch->arena, data);
	char *record = notes->records + notes->size;
	memcpy(record + pack_head_size, data.data, data.size);
	struct place place = {.offset = (uint32_t)notes->size + pack_head_size,
	                      .footprint = (uint32_t)pack_record_frame(record, &note)};
	notes->size += place.footprint;
	return (struct blob_record){.size = note.size,
	                            .crc_kind = CRC_32C,
	                            .block_shift = block_shift,
	                            .place = place,
	                            .block_checksums = note.block_checksums};
}

yields enum status shrink_batch_add_noted(struct shrink_batch *batch, const struct edit *edit,
                                          struct descriptor note, struct str data)
{
	assert(data.size <= note_size_max);
	struct edit noted = *edit;
	enum status status = ledger_new_ids(&batch->store->ledger, 1, &noted.note_id);
	if (status)
		return status;
	note.blob_id = noted.note_id;
	note.write_id = note.upload_id ? noted.note_id : edit->new_id;
	noted.note = frame_note(batch, note, data);

	/* A manifest with parts holds its list of them whole, as that of any upload does. */
	struct text extents = {0};
	text_append(&extents, edit->extents);
	extent_append(&extents,
	              (struct extent){noted.note_id, 0, note.recipe ? 0 : noted.note.size});
	noted.extents = text_str(&extents);
	status = shrink_batch_add(batch, &noted);
	text_free(&extents);
	return status;
}

enum status shrink_batch_find_chunk(struct shrink_batch *batch, const uint8_t *hash,
                                    struct text *extents)
{
	extents->size = 0;
	for (size_t i = batch->count; i-- > 0;) {
		const struct edit *edit = &batch->edits[i];
		if (edit->kind == EDIT_CHUNK && !memcmp(edit->hash, hash, chunk_hash_size)) {
			text_append(extents, edit->extents);
			return STATUS_OK;
		}
	}
	struct index_txn *txn;
	enum status status = index_read_begin(batch->store->index, &txn);
	if (status)
		return status;
	status = chunk_rows_get(txn, batch->bucket.id, hash, extents);
	index_read_end(txn);
	return status;
}
