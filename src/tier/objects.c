#include "tier/objects.h"

#include <stdlib.h>

#include "kv/objects.h"
#include "store/layout.h"
#include "store/stage.h"
#include "tier/cache_buckets.h"
#include "tier/change.h"
#include "tier/checkpoints.h"
#include "tier/reader.h"

enum {
	attempts_max = 8
};

yields enum status tier_stat(struct tier *tier, struct object_name name, struct arena *arena,
                             struct object_info *info)
{
	if (kv_serves(tier->kv, name.bucket))
		return kv_stat(tier->kv, name, arena, info);
	struct lookup lookup = {.key = name.key, .arena = arena};
	enum status status = links_await(tier, name.bucket, &lookup.link);
	if (status || !lookup.link)
		return status ? status : store_stat(tier->store, name, arena, info);
	if (!(status = lookup_run(&lookup)))
		*info = lookup.object.info;
	link_release(lookup.link);
	return status;
}

enum status tier_peek(struct tier *tier, struct object_name name, struct arena *arena,
                      struct object_info *info)
{
	return kv_serves(tier->kv, name.bucket) ? kv_peek(tier->kv, name, arena, info)
	                                        : store_stat(tier->store, name, arena, info);
}

static yields enum status complete_through(struct store *store, struct change *change,
                                           struct completion *completion, struct object_info *info)
{
	struct staged staged;
	enum status status = store_upload_stage(store, completion, &staged);
	if (!status && !(status = change_send(change, &staged.object, completion->ticket))) {
		completion->through = &change->written;
		if ((status = store_upload_complete(store, completion, info))) {
			store_upload_abort(store, completion->name, completion->upload_id);
			*info = staged.object.info;
			info->part_count = (uint32_t)completion->part_count;
			info->attributes = (struct attributes){0};
		}
	}
	store_staged_release(store, &staged);
	return status;
}

static yields enum status complete_backed(struct store *store, struct link *link,
                                          const struct completion *completion,
                                          struct object_info *info)
{
	struct change change;
	change_init(&change, link, completion->name.key);
	changes_lock(&change, 1);
	struct completion judged = *completion;
	judged.condition = (struct condition){0};
	struct upload_info upload;
	enum status status = store_upload_find(store, completion->name, completion->upload_id,
	                                       &change.arena, &upload);
	if (status == STATUS_NO_UPLOAD) /* it may be a repetition */
		status = store_upload_complete(store, &judged, info);
	else if (!status && !(status = change_judge(&change, &completion->condition)))
		status = change.through ? complete_through(store, &change, &judged, info)
		                        : store_upload_complete(store, &judged, info);
	status = change_conclude(&change, status);
	changes_unlock(&change, 1);
	return status;
}

yields enum status tier_upload_complete(struct tier *tier, const struct completion *completion,
                                        struct object_info *info)
{
	if (kv_serves(tier->kv, completion->name.bucket))
		return cache_buckets_complete(tier, completion, info);
	struct link *link;
	enum status status = change_find_link(tier, completion->name.bucket, &link);
	if (status || !link)
		return status ? status : store_upload_complete(tier->store, completion, info);
	struct arena arena = {0};
	struct upload_info upload;
	if (!store_upload_find(tier->store, completion->name, completion->upload_id, &arena,
	                       &upload))
		status = tier_guard_checkpoint(tier, completion->name, &completion->condition);
	arena_clear(&arena);
	if (!status && !(status = complete_backed(tier->store, link, completion, info)))
		room_end_upload(tier, completion->upload_id);
	link_release(link);
	return status;
}

yields enum status tier_upload_copy_part(struct tier *tier, const struct part_copy *copy,
                                         struct tier_reader *source, struct ticket ticket,
                                         struct part_info *part)
{
	struct part_copy local = *copy;
	local.source = tier_reader_local(source);
	return local.source ? store_upload_copy_part(tier->store, &local, part)
	                    : cache_buckets_copy_part(tier, copy, source, ticket, part);
}

yields enum status tier_upload_abort(struct tier *tier, struct object_name name, uint64_t id)
{
	enum status status = store_upload_abort(tier->store, name, id);
	if (!status)
		room_end_upload(tier, id);
	return status;
}

/* A copy from an open source, which holds only if the source is still that object. */
struct copying {
	struct copy_request request;
	const struct object_record *source;
	struct ticket ticket;
	struct change changes[2];
	struct change *to,
		*from; /* NULL where that bucket is local, or the source is not changed */
};

static enum status check_source(const struct object_info *current, const void *argument)
{
	const struct object_info *opened = argument;
	bool same = current && current->modified_ms == opened->modified_ms &&
	            etag_equal(&current->etag, &opened->etag) &&
	            str_equal(current->attributes.headers, opened->attributes.headers) &&
	            str_equal(current->attributes.tags, opened->attributes.tags);
	return same ? STATUS_OK : STATUS_NO_SOURCE;
}

static yields enum status copy_through(struct store *store, struct copying *copying,
                                       struct object_info *info)
{
	struct object_record object = *copying->source;
	struct object_info current;
	enum status status =
		store_stat(store, copying->request.source, &copying->to->arena, &current);
	if (status || check_source(&current, &object.info))
		return end_of_rows(status) ? status : STATUS_NO_SOURCE;
	copy_request_apply(&copying->request, &object.info);
	if (!attributes_fit(&object.info.attributes))
		return STATUS_TOO_LARGE;
	if ((status = change_send(copying->to, &object, copying->ticket)))
		return change_conclude(copying->to, status);

	/* If the source cannot be deleted, the target is written all the same. */
	enum status removal = STATUS_OK;
	if (copying->from && (removal = change_send(copying->from, NULL, copying->ticket)))
		copying->request.remove_source = false;
	copying->request.through = &copying->to->written;
	status = store_copy(store, &copying->request, info);
	if (copying->from)
		removal = change_conclude(copying->from, removal ? removal : status);
	*info = object.info;
	info->attributes = (struct attributes){0};
	status = change_conclude(copying->to, status);
	return status ? status : removal;
}

/* STATUS_NO_SOURCE if the source was replaced or evicted after it was opened. */
static yields enum status copy_opened(struct tier *tier, struct link *link, struct copying *copying,
                                      struct object_info *info)
{
	struct copy_request *request = &copying->request;
	const struct object_info *source = &copying->source->info;
	struct condition condition = request->source_condition;
	enum status status =
		condition.check ? condition.check(source, condition.argument) : STATUS_OK;
	request->source_condition = (struct condition){check_source, source};
	if (status || !link)
		return status ? status : store_copy(tier->store, request, info);

	size_t count = 0;
	change_init(copying->to = &copying->changes[count++], link, request->target.key);
	if (request->remove_source && !str_equal(request->source.key, request->target.key))
		change_init(copying->from = &copying->changes[count++], link, request->source.key);
	changes_lock(copying->changes, count);
	condition = request->target_condition;
	request->target_condition = (struct condition){0};
	if (!(status = change_judge(copying->to, &condition)))
		status = copying->to->through ? copy_through(tier->store, copying, info)
		                              : store_copy(tier->store, request, info);
	changes_unlock(copying->changes, count);
	return status;
}

static yields enum status copy_with_retries(struct tier *tier, struct link *link,
                                            const struct copy_request *request,
                                            struct ticket ticket, struct object_info *info)
{
	for (unsigned attempt = 0; attempt < attempts_max; attempt++) {
		struct tier_reader *reader;
		enum status status =
			tier_reader_open(tier, request->source, ticket, INTENT_WHOLE_COPY, &reader);
		if (status)
			return status == STATUS_NOT_FOUND ? STATUS_NO_SOURCE : status;
		if (!tier_reader_local(reader)) { /* it has just become a cache bucket */
			tier_reader_close(reader);
			return STATUS_BUSY;
		}
		struct copying copying = {*request, store_reader_record(tier_reader_local(reader)),
		                          ticket};
		status = tier_reader_verify(reader, 0, copying.source->info.size);
		bool dropped = status == STATUS_CHANGED;
		if (!status)
			status = copy_opened(tier, link, &copying, info);
		tier_reader_close(reader);
		if (!dropped && status != STATUS_NO_SOURCE)
			return status;
	}
	return STATUS_CHANGED;
}

static yields enum status heed_checkpoints(struct tier *tier, const struct copy_request *request)
{
	read_note note;
	if (request->source.bucket->id == request->target.bucket->id &&
	    str_equal(request->source.key, request->target.key))
		return STATUS_OK;
	enum status status = checkpoint_admit_read(tier->store, request->source, &note);
	return status ? status
	              : tier_guard_checkpoint(tier, request->target, &request->target_condition);
}

yields enum status tier_copy(struct tier *tier, const struct copy_request *request,
                             struct ticket ticket, struct object_info *info)
{
	assert(!request->remove_source || request->source.bucket->id == request->target.bucket->id);
	if (!key_is_valid(request->target.key))
		return STATUS_INVALID;
	if (kv_serves(tier->kv, request->source.bucket) ||
	    kv_serves(tier->kv, request->target.bucket))
		return cache_buckets_copy(tier, request, ticket, info);
	struct link *link, *source_link = links_find(tier, request->source.bucket->id);
	enum status status = change_find_link(tier, request->target.bucket, &link);
	if (!status && !(status = heed_checkpoints(tier, request)))
		status = link || source_link ? copy_with_retries(tier, link, request, ticket, info)
		                             : store_copy(tier->store, request, info);
	link_release(link);
	link_release(source_link);
	return status;
}

/* Tags lie in the object's metadata in the backing store, so it is written there again. */
yields enum status tier_set_tags(struct tier *tier, struct object_name name, struct str tags,
                                 struct ticket ticket)
{
	struct link *link;
	enum status status = change_find_link(tier, name.bucket, &link);
	if (status || (!link && !kv_serves(tier->kv, name.bucket)))
		return status ? status : store_set_tags(tier->store, name, tags);
	struct copy_request request = {name, name, .tags = &tags, .remove_source = true};
	struct object_info info;
	status = link ? copy_with_retries(tier, link, &request, ticket, &info)
	              : kv_move(tier->kv, &request, &info);
	link_release(link);
	return status == STATUS_NO_SOURCE ? STATUS_NOT_FOUND : status;
}
