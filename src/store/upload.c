/* An upload's id is that of the manifest it becomes, so its parts are already in their place. */
#include "store/upload.h"

#include "base/clock.h"
#include "store/content.h"
#include "store/internal.h"
#include "store/keys.h"
#include "store/layout.h"

struct upload_call {
	struct object_name name;
	uint64_t id;
	struct upload_info *upload;
	struct arena *arena;
};

static enum status create(struct index_txn *txn, void *argument)
{
	struct upload_call *call = argument;
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, call->name.bucket->id, &usage);
	if (status || (status = index_check_room(txn)))
		return status;
	struct upload_name name;
	struct text record = {0};
	upload_encode(&record, call->upload);
	status = names_put(txn, uploads_space(call->name.bucket),
	                   upload_name_of(&name, call->name.key, call->upload->id),
	                   text_str(&record));
	text_free(&record);
	return status;
}

/* An upload's stripes begin at its id modulo the drives, so that its parts need share no state. */
static yields enum status choose_id(struct store *store, uint64_t *id)
{
	size_t count = store->present_count, drive = store->next_stripe++ % count;
	enum status status = ledger_new_ids(&store->ledger, count, id);
	*id += (drive + count - *id % count) % count;
	return status;
}

yields enum status store_upload_create(struct store *store, struct object_name name,
                                       struct upload_info *upload)
{
	if (!key_is_valid(name.key))
		return STATUS_INVALID;
	if (!attributes_fit(&upload->attributes))
		return STATUS_TOO_LARGE;
	upload->created_ms = clock_wall_ms();
	enum status status = choose_id(store, &upload->id);
	return status ? status
	              : index_commit(store->index, create,
	                             &(struct upload_call){name, .upload = upload});
}

static enum status find(struct index_txn *txn, void *argument)
{
	struct upload_call *call = argument;
	enum status status = keys_get_upload(txn, call->name, call->id, call->upload);
	if (!status)
		call->upload->attributes = attributes_copy(call->arena, &call->upload->attributes);
	return status;
}

enum status store_upload_find(struct store *store, struct object_name name, uint64_t id,
                              struct arena *arena, struct upload_info *upload)
{
	return store_read(store, find, &(struct upload_call){name, id, upload, arena});
}

static enum status abort_upload(struct index_txn *txn, void *argument)
{
	struct upload_call *call = argument;
	return keys_abort_upload(txn, call->name, call->id);
}

yields enum status store_upload_abort(struct store *store, struct object_name name, uint64_t id)
{
	enum status status =
		index_commit(store->index, abort_upload, &(struct upload_call){name, id});
	store_wake_upkeep(store);
	return status;
}

enum status store_upload_parts(struct store *store, struct object_name name, uint64_t id,
                               uint32_t after, struct part_info *parts, size_t capacity,
                               size_t *count)
{
	struct index_txn *txn;
	*count = 0;
	enum status status = index_read_begin(store->index, &txn);
	if (status)
		return status;
	struct upload_info upload;
	struct part_record part;
	status = keys_get_upload(txn, name, id, &upload);
	while (!status && *count < capacity && !(status = tables_next_part(txn, id, &after, &part)))
		parts[(*count)++] = part.info;
	index_read_end(txn);
	return end_of_rows(status);
}

struct copy_call {
	const struct part_copy *copy;
	struct part_record part;
	struct text extents;
	uint64_t write_id;
};

static enum status collect_extents(struct index_txn *txn, void *argument)
{
	struct copy_call *call = argument;
	const struct part_copy *copy = call->copy;
	for (uint64_t done = 0; done < copy->size;) {
		struct extent extent;
		enum status status = layout_find(store_reader_layout(copy->source), txn,
		                                 copy->offset + done, &extent);
		if (status)
			return status;
		if (call->extents.size == (size_t)part_extents_max * extent_encoded_size)
			return STATUS_TOO_MANY;
		extent.size = (uint32_t)min_u64(extent.size, copy->size - done);
		extent_append(&call->extents, extent);
		done += extent.size;
	}
	return STATUS_OK;
}

static enum status commit_copy(struct index_txn *txn, void *argument)
{
	struct copy_call *call = argument;
	struct upload_info upload;
	enum status status = keys_get_upload(txn, call->copy->name, call->copy->upload_id, &upload);
	if (status || (status = index_check_room(txn)) ||
	    (status = content_hold_blobs(txn, call->part.extents)))
		return status;
	return content_replace_part(txn, call->copy->upload_id, &call->part, call->write_id);
}

/* A copy that is repeated gets the same ETag, as a part that is sent twice does. */
static uint64_t etag_seed(const struct part_copy *copy)
{
	uint64_t seed = part_etag_seed(copy->upload_id, copy->part_number, copy->size);
	return mix_u64(seed ^ store_reader_layout(copy->source)->manifest_id) ^ copy->offset;
}

yields enum status store_upload_copy_part(struct store *store, const struct part_copy *copy,
                                          struct part_info *part)
{
	uint64_t source_size = store_reader_info(copy->source)->size;
	if (!copy->part_number || copy->part_number > store_parts_max ||
	    copy->offset > source_size || copy->size > source_size - copy->offset)
		return STATUS_INVALID;
	if (copy->size > STORE_WRITE_SIZE_MAX)
		return STATUS_TOO_LARGE;
	struct copy_call call = {copy};
	enum status status = ledger_new_ids(&store->ledger, 1, &call.write_id);
	if (!status && !(status = store_read(store, collect_extents, &call))) {
		*part = (struct part_info){copy->part_number,
		                           0,
		                           copy->size,
		                           clock_wall_ms(),
		                           store_make_etag(store, copy->md5, etag_seed(copy)),
		                           copy->checksum};
		call.part = (struct part_record){*part, text_str(&call.extents)};
		status = index_commit(store->index, commit_copy, &call);
	}
	text_free(&call.extents);
	return status;
}
