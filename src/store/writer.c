/* The order is the promise: the data and its file's name are durable, then the index, then the
 * reply. */
#include "store/writer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/content.h"
#include "store/ingest.h"
#include "store/keys.h"
#include "store/quota.h"
#include "store/stage.h"

struct store_writer {
	struct ingest ingest;
	bool committed;
};

struct write_call {
	const struct ingest *ingest;
	const struct write_commit *commit;
	struct object_info info;

	bool replaced;
};

yields enum status store_writer_open(struct store *store, const struct write_request *request,
                                     struct store_writer **writer)
{
	bool part_is_valid =
		request->upload_id ? request->part_number && request->part_number <= store_parts_max
				   : !request->part_number;
	if (!key_is_valid(request->name.key) || !part_is_valid || request->crc_kind == CRC_64NVME)
		return STATUS_INVALID;
	if (request->size > STORE_WRITE_SIZE_MAX && request->size != STORE_SIZE_UNKNOWN)
		return STATUS_TOO_LARGE;
	enum status status = quota_check_early(store, request);
	if (status)
		return status;
	*writer = must_calloc(1, sizeof(**writer));
	status = ingest_begin(&(*writer)->ingest, store, request);
	if (status) {
		store_writer_close(*writer);
		*writer = NULL;
	}
	return status;
}

yields enum status store_writer_space(struct store_writer *writer, void **space, size_t *size)
{
	return ingest_space(&writer->ingest, space, size);
}

void store_writer_advance(struct store_writer *writer, size_t size)
{
	ingest_advance(&writer->ingest, size);
}

uint64_t store_writer_crc(const struct store_writer *writer)
{
	return ingest_crc(&writer->ingest);
}

static enum status add_blobs(struct index_txn *txn, const struct ingest *ingest)
{
	enum status status = index_check_room(txn);
	return status ? status : ingest_claim(ingest, txn);
}

static enum status commit_object(struct index_txn *txn, void *argument)
{
	struct write_call *call = argument;
	const struct ingest *ingest = call->ingest;
	struct key_state state;
	enum status status =
		keys_inspect(txn, ingest->request.name, &call->commit->condition, &state);
	if (status || (status = quota_check(txn, &state, call->info.size)))
		return status;
	call->replaced = state.occupied;
	call->info.modified_ms = clock_wall_ms();
	struct object_record object = {ingest->write_id, call->info};
	object.info.attributes = call->commit->attributes;
	status = ingest_claim_manifest(ingest, txn);
	return status ? status : keys_replace(txn, &state, &object);
}

static enum status commit_part(struct index_txn *txn, void *argument)
{
	struct write_call *call = argument;
	const struct write_request *request = &call->ingest->request;
	struct upload_info upload;
	enum status status = keys_get_upload(txn, request->name, request->upload_id, &upload);
	if (status || (status = add_blobs(txn, call->ingest)))
		return status;
	call->info.modified_ms = clock_wall_ms();
	struct part_record part = {{request->part_number, 0, call->info.size,
	                            call->info.modified_ms, call->info.etag, call->info.checksum},
	                           text_str(&call->ingest->extents)};
	/* A part has no manifest of its own, which leaves the write's id free. */
	return content_replace_part(txn, request->upload_id, &part, call->ingest->write_id);
}

/* A client that sends a part twice may list either answer, so the same bytes get the same ETag. */
static uint64_t etag_seed(const struct ingest *ingest)
{
	const struct write_request *request = &ingest->request;
	if (!request->upload_id)
		return ingest->write_id;
	struct str blocks = text_str(&ingest->block_checksums);
	uint64_t seed = part_etag_seed(request->upload_id, request->part_number, ingest->size);
	return mix_u64(crc_update(CRC_64NVME, seed, blocks.data, blocks.size)) ^ ingest->block_crc;
}

/* Makes the data durable, and then the change that claims it. */
static yields enum status finish(struct store_writer *writer, struct write_call *call,
                                 index_change *apply, bool conditional)
{
	struct ingest *ingest = &writer->ingest;
	const struct write_commit *commit = call->commit;
	if (!attributes_fit(&commit->attributes))
		return STATUS_TOO_LARGE;
	call->info = (struct object_info){
		.size = ingest->size,
		.etag = store_make_etag(ingest->store, commit->md5, etag_seed(ingest)),
		.checksum = commit->checksum};
	struct ingest_summary summary = {call->info.etag, commit->attributes.headers, conditional};
	enum status status = ingest_finish(ingest, &summary);
	if (!status)
		status = index_commit(ingest->store->index, apply, call);
	writer->committed = !status;
	return status;
}

yields enum status store_writer_commit(struct store_writer *writer,
                                       const struct write_commit *commit, struct object_info *info)
{
	struct write_call call = {&writer->ingest, commit};
	enum status status =
		finish(writer, &call, call.ingest->request.upload_id ? commit_part : commit_object,
	               commit->condition.check != NULL);
	*info = call.info;
	if (call.replaced)
		store_wake_upkeep(call.ingest->store);
	return status;
}

static enum status commit_staged(struct index_txn *txn, void *argument)
{
	const struct ingest *ingest = ((struct write_call *)argument)->ingest;
	enum status status = ingest_claim_manifest(ingest, txn);
	return status ? status : tables_list_id(txn, TABLE_GARBAGE, ingest->write_id);
}

yields enum status store_writer_stage(struct store_writer *writer,
                                      const struct write_commit *commit, struct staged *staged)
{
	struct write_call call = {&writer->ingest, commit};
	*staged = (struct staged){{call.ingest->write_id}};
	pins_add(&call.ingest->store->pins, &staged->pin, call.ingest->write_id);
	enum status status = finish(writer, &call, commit_staged, true);
	staged->object.info = call.info;
	staged->object.info.modified_ms = clock_wall_ms();
	staged->object.info.attributes = commit->attributes;
	return status;
}

uint64_t store_writer_allocated(const struct store_writer *writer)
{
	return writer->ingest.blob_end;
}

yields void store_writer_close(struct store_writer *writer)
{
	if (!writer)
		return;
	ingest_end(&writer->ingest, writer->committed);
	free(writer);
}
