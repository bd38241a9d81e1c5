#include "tier/cache_buckets.h"

#include <stdlib.h>

#include "base/pairs.h"
#include "kv/objects.h"
#include "kv/reader.h"
#include "kv/writer.h"
#include "runtime/runtime.h"
#include "store/shrink_rows.h"
#include "store/stage.h"
#include "store/stream.h"
#include "tier/internal.h"
#include "tier/writer.h"

/* Up to half of the drives, values push out clean copies; beyond it, copies push out values. */
static bool has_its_share(struct tier *tier)
{
	return kv_drive_bytes(tier->kv) > tier->room.capacity_bytes / 2;
}

static uint64_t evictable_copies(struct tier *tier)
{
	struct room_totals totals = room_totals(tier);
	return totals.cached_bytes - min_u64(totals.cached_bytes, totals.pinned_bytes);
}

static bool may_grow(void *context, uint64_t bytes)
{
	struct tier *tier = context;
	uint64_t lacking = room_lacking(tier, bytes);
	if (!lacking || has_its_share(tier) || evictable_copies(tier) < 2 * lacking)
		return !lacking;
	struct room_claim claim = {CLAIMANT_FILL, bytes + room_cushion(tier)};
	if (room_claim(tier, &claim))
		return false;
	room_release(tier, &claim);
	return true;
}

bool cache_buckets_start(struct tier *tier, struct problem *problem)
{
	tier->kv = kv_create(tier->store, &(struct kv_options){may_grow, .context = tier}, problem);
	return tier->kv;
}

yields bool cache_buckets_make_room(struct tier *tier, uint64_t bytes, bool write_waits)
{
	if (!kv_drive_bytes(tier->kv) ||
	    (!has_its_share(tier) && evictable_copies(tier) >= bytes) ||
	    !kv_shrink(tier->kv, bytes, write_waits))
		return false;
	room_note_eviction(tier, true);
	return true;
}

static enum status refuse(struct problem *problem, const char *words)
{
	problem_set(problem, "%s", words);
	return STATUS_INVALID;
}

enum status cache_buckets_check(struct tier *tier, const struct bucket *bucket, struct str settings,
                                struct problem *problem)
{
	struct kv_limits limits = kv_limits_of(settings);
	if (!limits.size_bytes)
		return limits.ttl_ms ? refuse(problem, "ttl applies only with cache=SIZE")
		                     : STATUS_OK;
	if (pairs_find(settings, STR("backing")).size ||
	    pairs_find(bucket->settings, STR("backing")).size)
		return refuse(problem, "a cache bucket cannot have a backing store: remove the one "
		                       "before you set the other");
	if (pairs_find(settings, STR("keep-checkpoints")).size)
		return refuse(
			problem,
			"a cache bucket cannot keep checkpoints: it may evict any of their files");
	if (pairs_find(settings, STR("quota")).size)
		return refuse(problem, "a cache bucket has no quota: cache=SIZE is its bound");
	if (shrink_means_of(settings))
		return refuse(problem, "a cache bucket cannot have dedup or compress on: its "
		                       "values do not stay long enough");
	return kv_serves(tier->kv, bucket) ? STATUS_OK : kv_prepare(tier->kv, problem);
}

static yields enum status write_chunk(struct tier_writer *writer, const struct store_chunk *chunk)
{
	for (size_t i = 0; i < chunk->count; i++) {
		struct str rest = {chunk->pieces[i].iov_base, chunk->pieces[i].iov_len};
		while (rest.size) {
			void *space;
			size_t size;
			enum status status = tier_writer_space(writer, &space, &size);
			if (status)
				return status;
			size = min_u64(min_u64(size, rest.size), 256 * KIB);
			memcpy(space, rest.data, size);
			tier_writer_advance(writer, size);
			rest = str_skip(rest, size);
			fiber_be_fair();
		}
	}
	return STATUS_OK;
}

static yields enum status pour(struct tier *tier, struct tier_reader *source, uint64_t offset,
                               const struct write_request *request,
                               const struct write_commit *commit, struct object_info *info)
{
	struct tier_writer writer;
	enum status status = tier_writer_open(tier, request, &writer);
	if (status)
		return status;
	tier_reader_select(source, offset, request->size);
	struct store_chunk chunk;
	while (!status && !(status = tier_reader_next(source, &chunk)) && chunk.size)
		status = write_chunk(&writer, &chunk);
	if (!status)
		status = tier_writer_commit(&writer, commit, info);
	tier_writer_close(&writer);
	return status;
}

static yields enum status copy_opened(struct tier *tier, const struct copy_request *request,
                                      struct tier_reader *source, struct ticket ticket,
                                      struct object_info *info)
{
	struct object_info copy = *tier_reader_info(source);
	struct condition condition = request->source_condition;
	enum status status =
		condition.check ? condition.check(&copy, condition.argument) : STATUS_OK;
	if (status)
		return status;
	copy_request_apply(request, &copy);
	/* The copy is one part, so a checksum of checksums would say nothing of it. */
	struct write_commit commit = {copy.etag.parts ? NULL : copy.etag.bytes,
	                              copy.checksum.composite ? (struct checksum){0}
	                                                      : copy.checksum,
	                              copy.attributes, request->target_condition};
	return pour(tier, source, 0, &(struct write_request){request->target, ticket, copy.size},
	            &commit, info);
}

yields enum status cache_buckets_copy(struct tier *tier, const struct copy_request *request,
                                      struct ticket ticket, struct object_info *info)
{
	if (request->remove_source || (request->source.bucket->id == request->target.bucket->id &&
	                               str_equal(request->source.key, request->target.key)))
		return kv_move(tier->kv, request, info);
	struct tier_reader *source;
	enum status status =
		tier_reader_open(tier, request->source, ticket, INTENT_WHOLE_COPY, &source);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_SOURCE : status;
	status = copy_opened(tier, request, source, ticket, info);
	tier_reader_close(source);
	return status;
}

yields enum status cache_buckets_copy_part(struct tier *tier, const struct part_copy *copy,
                                           struct tier_reader *source, struct ticket ticket,
                                           struct part_info *part)
{
	struct write_request request = {copy->name, ticket, copy->size, copy->upload_id,
	                                copy->part_number};
	struct object_info info;
	enum status status = pour(tier, source, copy->offset, &request,
	                          &(struct write_commit){copy->md5, copy->checksum}, &info);
	if (!status)
		*part = (struct part_info){copy->part_number, 0,         info.size,
		                           info.modified_ms,  info.etag, info.checksum};
	return status;
}

static bool is_chosen(const struct part_info *part, const struct part_choice *choice)
{
	return part->number == choice->number && !memcmp(part->etag.bytes, choice->etag, etag_size);
}

static enum status find_parts(struct store *store, const struct completion *completion,
                              struct part_info *parts)
{
	uint64_t offset = 0;
	for (size_t i = 0, found; i < completion->part_count; i++) {
		const struct part_choice *choice = &completion->parts[i];
		enum status status =
			store_upload_parts(store, completion->name, completion->upload_id,
		                           choice->number - 1, &parts[i], 1, &found);
		if (status || !found || !is_chosen(&parts[i], choice))
			return status ? status : STATUS_INVALID_PART;
		parts[i].offset = offset;
		offset += parts[i].size;
	}
	return STATUS_OK;
}

static yields enum status write_staged(struct tier_writer *writer,
                                       const struct object_record *object)
{
	struct stream stream;
	stream_open(&stream, writer->tier->store, object->manifest_id, 0, writer->request->ticket);
	stream_select(&stream, 0, object->info.size, STREAM_SCRUB);
	const struct window *window;
	enum status status = STATUS_OK;
	while (!status && !(status = stream_next(&stream, &window)) && window) {
		struct store_chunk chunk;
		window_to_chunk(window, &chunk);
		status = write_chunk(writer, &chunk);
	}
	stream_close(&stream);
	return status;
}

static yields enum status complete_staged(struct tier *tier, const struct completion *completion,
                                          const struct object_record *object,
                                          struct object_info *info)
{
	struct write_request request = {completion->name, completion->ticket, object->info.size};
	struct tier_writer writer = {.tier = tier, .request = &request};
	enum status status = kv_writer_open(tier->kv, &request, &writer.cached);
	if (status)
		return status;
	struct part_info *parts = must_calloc(completion->part_count, sizeof(*parts));
	kv_writer_set_upload(writer.cached, completion->upload_id, object->info.etag, parts,
	                     (uint32_t)completion->part_count);
	struct write_commit commit = {NULL, object->info.checksum, object->info.attributes,
	                              completion->condition};
	if (!(status = find_parts(tier->store, completion, parts)) &&
	    !(status = write_staged(&writer, object)))
		status = tier_writer_commit(&writer, &commit, info);
	tier_writer_close(&writer);
	return status;
}

static yields enum status repeat(struct tier *tier, const struct completion *completion,
                                 struct object_info *info)
{
	struct kv_reader *reader;
	if (kv_reader_open(tier->kv, completion->name, completion->ticket, &reader))
		return STATUS_NO_UPLOAD;
	*info = *kv_reader_info(reader);
	info->attributes = (struct attributes){0};
	bool same = kv_reader_upload_id(reader) == completion->upload_id &&
	            info->part_count == completion->part_count;
	struct part_info part;
	for (uint32_t i = 0; same && i < info->part_count; i++)
		same = !kv_reader_part(reader, i + 1, &part) &&
		       is_chosen(&part, &completion->parts[i]);
	kv_reader_close(reader);
	struct condition condition = completion->result_condition;
	if (!same)
		return STATUS_NO_UPLOAD;
	return condition.check ? condition.check(info, condition.argument) : STATUS_OK;
}

yields enum status cache_buckets_complete(struct tier *tier, const struct completion *completion,
                                          struct object_info *info)
{
	struct staged staged;
	enum status status = store_upload_stage(tier->store, completion, &staged);
	if (!status)
		status = complete_staged(tier, completion, &staged.object, info);
	store_staged_release(tier->store, &staged);
	if (!status)
		store_upload_abort(tier->store, completion->name, completion->upload_id);
	return status == STATUS_NO_UPLOAD ? repeat(tier, completion, info) : status;
}
