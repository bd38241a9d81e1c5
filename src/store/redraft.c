#include "store/redraft.h"

#include <stdlib.h>

#include "store/keys.h"
#include "store/origin.h"
#include "store/stream.h"

enum {
	keys_compared_max = 64
};

void extent_join(struct text *extents, struct extent extent)
{
	struct extent last;
	struct str tail = str_skip(text_str(extents),
	                           extents->size - min_u64(extents->size, extent_encoded_size));
	if (extent_next(&tail, &last) && last.blob_id == extent.blob_id &&
	    last.offset + last.size == extent.offset) {
		extents->size -= extent_encoded_size;
		extent = (struct extent){last.blob_id, last.offset, last.size + extent.size};
	}
	extent_append(extents, extent);
}

yields enum status extents_read(struct store *store, struct str extents, char *out, size_t size)
{
	struct stream stream;
	stream_open(&stream, store, 0, 0, TICKET_BACKGROUND);
	layout_assign(&stream.layout, 0, size, extents);
	stream_select(&stream, 0, size, STREAM_SCRUB);
	const struct window *window;
	enum status status;
	while (!(status = stream_next(&stream, &window)) && window) {
		struct store_chunk chunk;
		window_to_chunk(window, &chunk);
		for (size_t i = 0; i < chunk.count; i++)
			out = mempcpy(out, chunk.pieces[i].iov_base, chunk.pieces[i].iov_len);
	}
	stream_close(&stream);
	return stream_met_damage(&stream, status) ? STATUS_DAMAGED : status;
}

/* A salvage knows one name for each write, and a copy is younger than its source. */
static enum status find_object(struct index_txn *txn, void *argument)
{
	struct redraft *draft = argument;
	struct object_name name = draft->name;
	uint64_t id = draft->layout.manifest_id;
	struct str prefix = SHRINK_ROW(SHRINK_ROW_KEY, name.bucket->id, id);
	struct index_row row;
	enum status status = shrink_rows_seek(txn, prefix, prefix, &row);
	for (size_t i = 0; !status && i < keys_compared_max; i++) {
		struct object_record object;
		if (!shrink_name_decode(row.value, &name.key) &&
		    !keys_get_object(txn, name, &object) && object.manifest_id == id &&
		    (!draft->name.key.size ||
		     object.info.modified_ms < draft->object.info.modified_ms)) {
			draft->name = name;
			draft->object = object;
		}
		draft->has_other_keys = i > 0;
		status = shrink_rows_next(txn, prefix, &row);
	}
	if (!draft->name.key.size)
		return STATUS_NOT_FOUND;
	draft->name.key = arena_copy(&draft->arena, draft->name.key);
	object_keep(&draft->arena, &draft->object);
	pins_add(&draft->batch->store->pins, &draft->old_pin, id);
	return STATUS_OK;
}

struct origin_call {
	struct redraft *draft;
	uint64_t blob_id;
	struct blob_record blob;
	struct text lists;
	struct descriptor descriptor;
};

/* A manifest ends with its write's last blob, its recipe or its list of parts. */
static enum status find_last_blob(struct index_txn *txn, void *argument)
{
	struct origin_call *call = argument;
	struct manifest_record manifest;
	enum status status = tables_get_manifest(txn, call->draft->object.manifest_id, &manifest);
	for (struct extent extent; !status && extent_next(&manifest.extents, &extent);)
		call->blob_id = extent.blob_id;
	if (!status && !(status = tables_get_blob(txn, call->blob_id, &call->blob)))
		blob_keep(&call->blob, &call->lists);
	return status;
}

static enum status take_described_key(struct index_txn *txn, void *argument)
{
	struct origin_call *call = argument;
	struct redraft *draft = call->draft;
	struct object_record object;
	enum status status = keys_get_object(
		txn, (struct object_name){draft->name.bucket, call->descriptor.key}, &object);
	if (status || object.manifest_id != draft->object.manifest_id)
		return status;
	draft->name.key = arena_copy(&draft->arena, call->descriptor.key);
	draft->object = object;
	object_keep(&draft->arena, &draft->object);
	return STATUS_OK;
}

/*
 * A clone is as old as its source. Were the recipes under its name, a salvage would leave the
 * written key empty, or give it an older version whose blobs are still shared.
 */
static yields void prefer_written_key(struct redraft *draft)
{
	struct store *store = draft->batch->store;
	struct origin_call call = {draft};
	char *buffer = must_allocate_aligned(disk_alignment, origin_buffer_size);
	if (!store_read(store, find_last_blob, &call) &&
	    !origin_read(store, call.blob_id, &call.blob, buffer, &call.descriptor) &&
	    key_is_valid(call.descriptor.key))
		store_read(store, take_described_key, &call);
	text_free(&call.lists);
	free(buffer);
}

struct part_call {
	const struct redraft *draft;
	uint32_t number;
	struct part_info info;
	struct text *extents; /* or NULL */
};

static enum status load_part(struct index_txn *txn, void *argument)
{
	struct part_call *call = argument;
	const struct object_record *object = &call->draft->object;
	struct part_record part = {{.size = object->info.size}};
	enum status status = STATUS_OK;
	if (call->number)
		status = tables_get_part(txn, object->manifest_id, call->number, &part);
	if (!status && call->extents)
		status = tables_get_extents(txn, object->manifest_id, call->number, call->extents);
	call->info = part.info;
	return must_exist(status);
}

static enum status begin_part(struct redraft *draft, uint32_t number)
{
	struct part_call call = {draft, number};
	enum status status = store_read(draft->batch->store, load_part, &call);
	draft->part = number;
	draft->part_end = call.info.offset + call.info.size;
	draft->part_has_moved = false;
	draft->extents.size = 0;
	return status || call.info.offset == draft->offset ? status : STATUS_DAMAGED;
}

enum status redraft_open(struct redraft *draft, struct shrink_batch *batch, uint64_t manifest_id,
                         unsigned means)
{
	*draft = (struct redraft){batch, means, .name = {&batch->bucket}, .layout = {manifest_id}};
	enum status status = store_read(batch->store, find_object, draft);
	draft->layout.part_count = draft->object.info.part_count;
	return status ? status : begin_part(draft, draft->layout.part_count ? 1 : 0);
}

enum status redraft_locate(struct redraft *draft, uint64_t offset, uint64_t size,
                           struct text *extents)
{
	struct index_txn *txn;
	enum status status = index_read_begin(draft->batch->store->index, &txn);
	if (status)
		return status;
	extents->size = 0;
	for (struct extent extent;
	     size && !(status = layout_find(&draft->layout, txn, offset, &extent));) {
		extent.size = (uint32_t)min_u64(extent.size, size);
		extent_join(extents, extent);
		offset += extent.size;
		size -= extent.size;
	}
	index_read_end(txn);
	return status;
}

static yields enum status add_noted(struct redraft *draft, const struct edit *edit,
                                    const struct part_info *part, struct str data)
{
	const struct object_info *info = &draft->object.info;
	struct text etag = {0};
	etag_encode(&etag, part ? &part->etag : &info->etag);
	struct descriptor note = {.upload_id = info->part_count ? draft->new_id : 0,
	                          .part_number = part ? part->number : 0,
	                          .written_ms = part ? part->modified_ms : info->modified_ms,
	                          .last = true,
	                          .recipe = part || !info->part_count,
	                          .key = draft->name.key,
	                          .etag = text_str(&etag),
	                          .headers = part ? STR("") : info->attributes.headers};
	enum status status = shrink_batch_add_noted(draft->batch, edit, note, data);
	text_free(&etag);
	return status;
}

/* An old recipe is of no use to the new manifest. */
static void drop_empty_extents(struct text *extents)
{
	struct text kept = {0};
	struct str rest = text_str(extents);
	for (struct extent extent; extent_next(&rest, &extent);)
		if (extent.size)
			extent_append(&kept, extent);
	text_free(extents);
	*extents = kept;
}

static yields enum status build_part(struct redraft *draft, uint32_t number, bool moved)
{
	struct text old = {0};
	struct part_call call = {draft, number, .extents = moved ? NULL : &old};
	enum status status = store_read(draft->batch->store, load_part, &call);
	drop_empty_extents(&old);
	struct edit edit = {
		EDIT_PART,     0,      draft->object.manifest_id,
		draft->new_id, number, .extents = text_str(moved ? &draft->extents : &old)};
	wire_put(&draft->part_list, call.info.number, part_list_entry_size - etag_size);
	wire_put_bytes(&draft->part_list, call.info.etag.bytes, etag_size);
	if (!status)
		status = add_noted(draft, &edit, &call.info, edit.extents);
	text_free(&old);
	return status;
}

static yields enum status end_part(struct redraft *draft)
{
	struct store *store = draft->batch->store;
	/* One extent is the recipe's. */
	bool moved = draft->part_has_moved &&
	             draft->extents.size < (size_t)part_extents_max * extent_encoded_size;
	enum status status = STATUS_OK;
	if (moved && !draft->new_id) {
		uint64_t id;
		if ((status = ledger_new_ids(&store->ledger, 1, &id)))
			return status;
		pins_add(&store->pins, &draft->new_pin, draft->new_id = id);
		if (draft->has_other_keys)
			prefer_written_key(draft);
	}
	while (!status && draft->new_id && draft->parts_built < draft->part) {
		uint32_t number = ++draft->parts_built;
		status = build_part(draft, number, moved && number == draft->part);
	}
	return status;
}

static yields enum status end_object(struct redraft *draft)
{
	uint32_t count = draft->object.info.part_count;
	struct edit edit = {EDIT_SWAP,
	                    draft->means,
	                    draft->object.manifest_id,
	                    draft->new_id,
	                    count,
	                    .extents = count ? STR("") : text_str(&draft->extents),
	                    .size = draft->offset};
	if (draft->new_id)
		return add_noted(draft, &edit, NULL,
		                 count ? text_str(&draft->part_list) : edit.extents);
	enum status status = STATUS_OK;
	for (uint32_t number = count ? 1 : 0; !status && number <= count; number++)
		status = shrink_batch_add(
			draft->batch,
			&(struct edit){EDIT_HOLDERS, .old_id = edit.old_id, .part = number});
	return status;
}

/* More than one where the last part is empty. */
static yields enum status end_full_parts(struct redraft *draft)
{
	enum status status = STATUS_OK;
	while (!status && draft->offset == draft->part_end && !(status = end_part(draft))) {
		if (draft->part == draft->object.info.part_count)
			return draft->offset == draft->object.info.size ? end_object(draft)
			                                                : STATUS_DAMAGED;
		status = begin_part(draft, draft->part + 1);
	}
	return status;
}

yields enum status redraft_append(struct redraft *draft, struct str extents, bool moved)
{
	enum status status = STATUS_OK;
	for (struct extent rest; !status && extent_next(&extents, &rest);)
		while (!status && rest.size) {
			uint32_t size =
				(uint32_t)min_u64(rest.size, draft->part_end - draft->offset);
			extent_join(&draft->extents,
			            (struct extent){rest.blob_id, rest.offset, size});
			draft->part_has_moved |= moved;
			draft->offset += size;
			rest.offset += size;
			rest.size -= size;
			status = end_full_parts(draft);
		}
	return status;
}

yields enum status redraft_close(struct redraft *draft)
{
	struct pins *pins = &draft->batch->store->pins;
	/* Parts in the batch need both pins. */
	enum status status = draft->parts_built ? shrink_batch_commit(draft->batch) : STATUS_OK;
	if (draft->name.key.size)
		pins_remove(pins, &draft->old_pin);
	if (draft->new_id)
		pins_remove(pins, &draft->new_pin);
	layout_free(&draft->layout);
	text_free(&draft->extents);
	text_free(&draft->part_list);
	arena_clear(&draft->arena);
	return status;
}
