/* Completing an upload: its chosen parts are numbered from 1, given their offsets, and put under
 * the key. */
#include "base/clock.h"
#include "store/content.h"
#include "store/ingest.h"
#include "store/keys.h"
#include "store/quota.h"
#include "store/shrink_rows.h"
#include "store/stage.h"

struct complete_call {
	const struct completion *completion;
	struct etag etag;
	uint64_t garbage_id; /* for the parts that were not chosen */
	struct object_info info;
	const struct ingest *part_list; /* or NULL */
	bool repeated;
};

/* The object's checksum, from those of its parts. */
struct joint_checksum {
	enum checksum_kind kind; /* CHECKSUM_NONE once a part lacks one */
	bool composite;
	struct checksum_state digest;
	uint64_t crc;
};

static struct etag etag_of(const struct completion *completion)
{
	struct checksum_state md5;
	checksum_begin(&md5, CHECKSUM_MD5);
	for (size_t i = 0; i < completion->part_count; i++)
		checksum_update(&md5, completion->parts[i].etag, etag_size);
	struct checksum sum = checksum_end(&md5);
	struct etag etag = {.parts = (uint16_t)completion->part_count};
	memcpy(etag.bytes, sum.bytes, etag_size);
	return etag;
}

static struct joint_checksum joint_begin(const struct upload_info *upload,
                                         const struct completion *completion)
{
	struct joint_checksum joint = {upload->checksum_kind, upload->checksum_composite};
	if (!joint.kind)
		joint = (struct joint_checksum){completion->checksum_kind,
		                                completion->checksum_composite};
	joint.composite |= !checksum_is_crc(joint.kind);
	checksum_begin(&joint.digest, joint.composite ? joint.kind : CHECKSUM_NONE);
	return joint;
}

static void joint_add(struct joint_checksum *joint, const struct part_info *part)
{
	if (part->checksum.kind != joint->kind)
		joint->kind = CHECKSUM_NONE;
	if (joint->kind && joint->composite)
		checksum_update(&joint->digest, part->checksum.bytes, checksum_size(joint->kind));
	else if (joint->kind)
		joint->crc = crc_combine((enum crc_kind)joint->kind, joint->crc,
		                         checksum_to_crc(&part->checksum), part->size);
}

static struct checksum joint_end(struct joint_checksum *joint)
{
	struct checksum checksum = checksum_end(&joint->digest);
	checksum.composite = true;
	if (!joint->kind)
		return (struct checksum){0};
	return joint->composite ? checksum : checksum_from_crc(joint->kind, joint->crc);
}

static enum status check_part(struct index_txn *txn, const struct completion *completion, size_t i,
                              struct part_record *part)
{
	const struct part_choice *choice = &completion->parts[i];
	enum status status = tables_get_part(txn, completion->upload_id, choice->number, part);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_INVALID_PART : status;
	if (memcmp(part->info.etag.bytes, choice->etag, etag_size) ||
	    (choice->checksum.kind && !checksum_equal(&choice->checksum, &part->info.checksum)))
		return STATUS_INVALID_PART;
	return i + 1 < completion->part_count && part->info.size < STORE_PART_SIZE_MIN
	               ? STATUS_PART_TOO_SMALL
	               : STATUS_OK;
}

static enum status check_parts(struct index_txn *txn, struct complete_call *call,
                               const struct upload_info *upload)
{
	const struct completion *completion = call->completion;
	struct joint_checksum joint = joint_begin(upload, completion);
	call->info = (struct object_info){.modified_ms = clock_wall_ms(),
	                                  .etag = call->etag,
	                                  .part_count = (uint32_t)completion->part_count};
	enum status status = STATUS_OK;
	for (size_t i = 0; i < completion->part_count; i++) {
		struct part_record part;
		if ((status = check_part(txn, completion, i, &part)))
			break;
		joint_add(&joint, &part.info);
		call->info.size += part.info.size;
	}
	call->info.checksum = joint_end(&joint);
	return status;
}

/* In ascending order, a part's new number is never one that is still to be visited. */
static enum status arrange_parts(struct index_txn *txn, const struct complete_call *call)
{
	const struct completion *completion = call->completion;
	uint64_t id = completion->upload_id, offset = 0;
	uint32_t chosen = 0;
	for (uint32_t number = 0;;) {
		struct part_record part;
		enum status status = tables_next_part(txn, id, &number, &part);
		if (status && status != STATUS_DAMAGED)
			return status == STATUS_NOT_FOUND && chosen == completion->part_count
			               ? STATUS_OK
			               : must_exist(status);
		if (chosen == completion->part_count ||
		    completion->parts[chosen].number != number) {
			status = content_discard_part(txn, id, number, call->garbage_id);
		} else if (!status) {
			part.info.offset = offset;
			offset += part.info.size;
			status = tables_put_part(txn, id, ++chosen, &part);
			if (!status && chosen != number)
				status = index_delete(txn, TABLE_CONTENT,
				                      ROW(key_of_part(id, number)));
		}
		if (status)
			return status;
	}
}

static enum status add_manifest(struct index_txn *txn, const struct complete_call *call)
{
	const struct ingest *list = call->part_list;
	struct manifest_record manifest = {1, call->info.part_count,
	                                   list ? text_str(&list->extents) : STR("")};
	enum status status = list ? ingest_claim(list, txn) : STATUS_OK;
	return status ? status : tables_put_manifest(txn, call->completion->upload_id, &manifest);
}

static enum status check_result(const struct complete_call *call)
{
	const struct condition *condition = &call->completion->result_condition;
	return condition->check ? condition->check(&call->info, condition->argument) : STATUS_OK;
}

static enum status repeat(struct index_txn *txn, struct complete_call *call)
{
	struct object_record object;
	enum status status = keys_get_object(txn, call->completion->name, &object);
	/* Deduplication gives an object a later manifest, and then only its ETag can tell. */
	uint64_t id = call->completion->upload_id;
	bool shrinks = shrink_means_of(call->completion->name.bucket->settings) & SHRINK_DEDUP;
	if (status || (shrinks ? object.manifest_id < id : object.manifest_id != id))
		return end_of_rows(status) ? status : STATUS_NO_UPLOAD;
	if (memcmp(object.info.etag.bytes, call->etag.bytes, etag_size))
		return STATUS_NO_UPLOAD;
	call->info = object.info;
	call->info.attributes = (struct attributes){0};
	return check_result(call);
}

static enum status complete(struct index_txn *txn, void *argument)
{
	struct complete_call *call = argument;
	const struct completion *completion = call->completion;
	struct object_name name = completion->name;
	uint64_t id = completion->upload_id;
	struct upload_info upload;
	struct key_state state;
	enum status status = keys_get_upload(txn, name, id, &upload);
	call->repeated = status == STATUS_NO_UPLOAD;
	if (status)
		return call->repeated ? repeat(txn, call) : status;
	if ((status = check_parts(txn, call, &upload)) || (status = check_result(call)) ||
	    (status = keys_inspect(txn, name, &completion->condition, &state)) ||
	    (status = quota_check(txn, &state, call->info.size)))
		return status;

	if (completion->through)
		call->info.modified_ms = completion->through->modified_ms;
	struct object_record object = {id, call->info};
	if (completion->through)
		object.mark = completion->through->mark;
	object.info.attributes = upload.attributes; /* encoded before anything moves them */

	struct upload_name buffer;
	if ((status = keys_replace(txn, &state, &object)) || (status = arrange_parts(txn, call)) ||
	    (status = add_manifest(txn, call)))
		return status;
	return names_delete(txn, uploads_space(name.bucket), upload_name_of(&buffer, name.key, id));
}

/* Without the index, only this blob can tell which parts make the object. */
static yields enum status write_part_list(struct store *store, const struct complete_call *call,
                                          struct ingest *ingest)
{
	const struct completion *completion = call->completion;
	struct text list = {0};
	for (size_t i = 0; i < completion->part_count; i++) {
		wire_put(&list, completion->parts[i].number, part_list_entry_size - etag_size);
		wire_put_bytes(&list, completion->parts[i].etag, etag_size);
	}
	struct arena arena = {0};
	struct upload_info upload;
	struct write_request request = {completion->name, completion->ticket, list.size,
	                                completion->upload_id};
	enum status status = ingest_begin(ingest, store, &request);
	if (!status && !(status = ingest_bytes(ingest, text_str(&list))) &&
	    !(status = store_upload_find(store, completion->name, completion->upload_id, &arena,
	                                 &upload)))
		status = ingest_finish(
			ingest, &(struct ingest_summary){call->etag, upload.attributes.headers,
		                                         completion->condition.check != NULL});
	arena_clear(&arena);
	text_free(&list);
	return status;
}

static enum status check_numbers(const struct completion *completion)
{
	if (!completion->part_count || completion->part_count > store_parts_max)
		return STATUS_INVALID;
	for (size_t i = 1; i < completion->part_count; i++)
		if (completion->parts[i].number <= completion->parts[i - 1].number)
			return STATUS_INVALID;
	return completion->parts[completion->part_count - 1].number > store_parts_max
	               ? STATUS_INVALID_PART
	               : STATUS_OK;
}

yields enum status store_upload_complete(struct store *store, const struct completion *completion,
                                         struct object_info *info)
{
	struct complete_call call = {completion, etag_of(completion)};
	enum status status = check_numbers(completion);
	if (status || (status = ledger_new_ids(&store->ledger, 1, &call.garbage_id)))
		return status;
	/* The parts are durable, so a full drive is no reason to refuse: the list can be done
	 * without. */
	struct ingest part_list;
	call.part_list = write_part_list(store, &call, &part_list) ? NULL : &part_list;
	status = index_commit(store->index, complete, &call);
	ingest_end(&part_list, call.part_list && !status && !call.repeated);
	*info = call.info;
	store_wake_upkeep(store);
	return status;
}

static enum status stage(struct index_txn *txn, void *argument)
{
	struct complete_call *call = argument;
	const struct completion *completion = call->completion;
	struct upload_info upload;
	enum status status = keys_get_upload(txn, completion->name, completion->upload_id, &upload);
	if (status || (status = check_parts(txn, call, &upload)) || (status = check_result(call)))
		return status;
	struct text extents = {0};
	for (size_t i = 0; !status && i < completion->part_count; i++) {
		struct part_record part;
		if (!(status = check_part(txn, completion, i, &part)))
			text_append(&extents, part.extents);
	}
	if (!status && !(status = content_add_manifest(txn, call->garbage_id, text_str(&extents))))
		status = tables_list_id(txn, TABLE_GARBAGE, call->garbage_id);
	text_free(&extents);
	return status;
}

yields enum status store_upload_stage(struct store *store, const struct completion *completion,
                                      struct staged *staged)
{
	struct complete_call call = {completion, etag_of(completion)};
	struct upload_info upload;
	*staged = (struct staged){0};
	enum status status = check_numbers(completion);
	if (status ||
	    (status = store_upload_find(store, completion->name, completion->upload_id,
	                                &staged->arena, &upload)) ||
	    (status = ledger_new_ids(&store->ledger, 1, &call.garbage_id)))
		return status;
	pins_add(&store->pins, &staged->pin, call.garbage_id);
	status = index_commit(store->index, stage, &call);
	staged->object = (struct object_record){call.garbage_id, call.info};
	staged->object.info.part_count = 0;
	staged->object.info.attributes = upload.attributes;
	return status;
}
