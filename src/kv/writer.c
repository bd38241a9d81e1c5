#include "kv/writer.h"

#include <stdlib.h>

#include "kv/entry.h"
#include "kv/ram.h"
#include "kv/value.h"
#include "store/keys.h"

enum {
	lease_poll_ms = 10
};

struct kv_writer {
	struct kv *kv;
	struct write_request request;
	struct value *value; /* NULL once the bucket has it */
	struct run *run;     /* that is being filled, and is no piece yet */
	uint32_t filled, capacity;
	uint64_t size, size_max, crc;
	struct etag upload_etag;
};

enum status kv_writer_open(struct kv *kv, const struct write_request *request,
                           struct kv_writer **writer)
{
	if (!key_is_valid(request->name.key) || request->upload_id || request->part_number ||
	    request->crc_kind == CRC_64NVME)
		return STATUS_INVALID;
	struct kv_report report;
	if (!kv_report(kv, request->name.bucket, &report))
		return kv_bucket_gone(kv, request->name.bucket);
	uint64_t size_max = min_u64(report.limits.size_bytes, STORE_WRITE_SIZE_MAX);
	if (request->size > size_max && request->size != STORE_SIZE_UNKNOWN)
		return STATUS_TOO_LARGE;
	*writer = must_realloc(NULL, sizeof(**writer));
	**writer = (struct kv_writer){kv, *request, value_create(),
	                              .size_max = min_u64(size_max, request->size)};
	return STATUS_OK;
}

/* From here on it can spill, so a value may be larger than RAM. */
static void seal_piece(struct kv_writer *writer)
{
	struct kv *kv = writer->kv;
	struct run *run = writer->run;
	if (run && writer->filled) {
		/* The padding goes to the drive, and must not be another value's bytes. */
		memset(ram_data(kv, run) + writer->filled, 0,
		       align_up(writer->filled, run_unit) - writer->filled);
		space_cut(run, writer->filled);
		struct piece *piece = value_add_piece(kv, writer->value, writer->filled);
		piece_set_ram(piece, run);
		ram_touch(kv, piece);
	} else if (run) {
		space_release(run);
	}
	writer->run = NULL;
	writer->filled = writer->capacity = 0;
}

yields enum status kv_writer_space(struct kv_writer *writer, void **space, size_t *size)
{
	struct kv *kv = writer->kv;
	if (writer->size == writer->size_max)
		return STATUS_TOO_LARGE;
	if (writer->filled == writer->capacity) {
		uint32_t capacity =
			(uint32_t)min_u64(writer->size_max - writer->size, piece_size_max);
		kv_lock(kv);
		seal_piece(writer);
		writer->run = ram_take(kv, capacity);
		kv_unlock(kv);
		if (!writer->run)
			return STATUS_BUSY;
		writer->capacity = capacity;
	}
	*space = ram_data(kv, writer->run) + writer->filled;
	*size = writer->capacity - writer->filled;
	return STATUS_OK;
}

void kv_writer_advance(struct kv_writer *writer, size_t size)
{
	assert(size <= writer->capacity - writer->filled);
	if (size && writer->request.crc_kind)
		writer->crc = crc_update(writer->request.crc_kind, writer->crc,
		                         ram_data(writer->kv, writer->run) + writer->filled, size);
	writer->filled += (uint32_t)size;
	writer->size += size;
}

uint64_t kv_writer_crc(const struct kv_writer *writer)
{
	return writer->crc;
}

void kv_writer_set_upload(struct kv_writer *writer, uint64_t upload_id, struct etag etag,
                          struct part_info *parts, uint32_t part_count)
{
	writer->upload_etag = etag;
	kv_lock(writer->kv);
	writer->value->upload_id = upload_id;
	value_set_parts(writer->kv, writer->value, parts, part_count);
	kv_unlock(writer->kv);
}

/* Deciding the condition, evicting the last value in the way and installing are one step. */
static yields enum status admit(struct kv_writer *writer, const struct write_commit *commit,
                                struct entry *entry, struct object_info *info)
{
	struct kv *kv = writer->kv;
	for (uint64_t began_ms = kv_now_ms(kv);;) {
		struct kv_bucket *bucket = kv_bucket_find(kv, writer->request.name.bucket->id);
		if (!bucket || writer->size > bucket->size_bytes)
			return bucket ? STATUS_TOO_LARGE : STATUS_NO_BUCKET;
		struct entry *old = entry_find(kv, writer->request.name);
		enum status status = entry_judge(kv, old, commit->condition);
		if (status)
			return status;
		enum admission admission = entries_make_room(kv, bucket, writer->size, old);
		uint64_t now_ms = kv_now_ms(kv);
		if (admission == ADMISSION_GRANTED) {
			entry->info.modified_ms = info->modified_ms = clock_wall_ms();
			entry->written_ms = now_ms;
			entry->expires_ms =
				commit->ttl_ms ? now_ms + min_u64(commit->ttl_ms, INT64_MAX) : 0;
			entry_install(kv, bucket, entry, writer->value, old);
			writer->value = NULL;
			return STATUS_OK;
		}
		if (kv_is_out_of_time(kv) || now_ms > began_ms + kv_patience_ms)
			return STATUS_BUSY;
		kv_pause(kv, admission == ADMISSION_BLOCKED ? lease_poll_ms : 0);
	}
}

yields enum status kv_writer_commit(struct kv_writer *writer, const struct write_commit *commit,
                                    struct object_info *info)
{
	struct kv *kv = writer->kv;
	if (writer->size != writer->request.size && writer->request.size != STORE_SIZE_UNKNOWN)
		return STATUS_INVALID;
	if (!attributes_fit(&commit->attributes))
		return STATUS_TOO_LARGE;
	*info = (struct object_info){.size = writer->size,
	                             .checksum = commit->checksum,
	                             .part_count = writer->value->part_count,
	                             .attributes = commit->attributes};
	kv_lock(kv);
	seal_piece(writer);
	info->etag = info->part_count
	                     ? writer->upload_etag
	                     : store_make_etag(kv->store, commit->md5, kv->seed + ++kv->serial);
	struct entry *entry = entry_create(writer->request.name, info);
	info->attributes = (struct attributes){0};
	enum status status = admit(writer, commit, entry, info);
	kv_unlock(kv);
	if (status)
		free(entry);
	return status == STATUS_NO_BUCKET ? kv_bucket_gone(kv, writer->request.name.bucket)
	                                  : status;
}

void kv_writer_close(struct kv_writer *writer)
{
	if (writer && writer->value) {
		kv_lock(writer->kv);
		if (writer->run)
			space_release(writer->run);
		value_release(writer->kv, writer->value);
		kv_unlock(writer->kv);
	}
	free(writer);
}
