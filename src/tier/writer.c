#include "tier/writer.h"

#include "kv/writer.h"
#include "store/stage.h"
#include "tier/change.h"
#include "tier/checkpoints.h"

static void note_allocated(struct tier_writer *writer)
{
	if (writer->has_claim)
		room_note_allocated(writer->tier, &writer->claim,
		                    store_writer_allocated(writer->local));
}

/* A write of unknown size claims nothing, and waits whenever the drives refuse it. */
static yields enum status claim_room(struct tier_writer *writer)
{
	const struct write_request *request = writer->request;
	struct link *link;
	enum status status = change_find_link(writer->tier, request->name.bucket, &link);
	if (status || request->size > STORE_WRITE_SIZE_MAX) {
		link_release(link);
		return status;
	}
	writer->claim = (struct room_claim){link ? CLAIMANT_BACKED_WRITE : CLAIMANT_LOCAL_WRITE,
	                                    request->size, link ? request->upload_id : 0};
	link_release(link);
	status = room_claim(writer->tier, &writer->claim);
	writer->has_claim = !status;
	return status;
}

yields enum status tier_writer_open(struct tier *tier, const struct write_request *request,
                                    struct tier_writer *writer)
{
	*writer = (struct tier_writer){.tier = tier, .request = request};
	if (!request->upload_id && kv_serves(tier->kv, request->name.bucket))
		return kv_writer_open(tier->kv, request, &writer->cached);
	arrival_begin(tier->store, &writer->arrival, request->name);
	enum status status = room_can_be_made(tier) ? claim_room(writer) : STATUS_OK;
	if (!status)
		status = store_writer_open(tier->store, request, &writer->local);
	if (status)
		tier_writer_close(writer);
	else
		note_allocated(writer);
	return status;
}

yields enum status tier_writer_space(struct tier_writer *writer, void **space, size_t *size)
{
	if (writer->cached)
		return kv_writer_space(writer->cached, space, size);
	enum status status = store_writer_space(writer->local, space, size);
	note_allocated(writer);
	return status;
}

void tier_writer_advance(struct tier_writer *writer, size_t size)
{
	if (writer->cached)
		kv_writer_advance(writer->cached, size);
	else
		store_writer_advance(writer->local, size);
}

uint64_t tier_writer_crc(const struct tier_writer *writer)
{
	return writer->cached ? kv_writer_crc(writer->cached) : store_writer_crc(writer->local);
}

static yields enum status write_through(struct tier_writer *writer, struct change *change,
                                        const struct write_commit *commit, struct object_info *info)
{
	struct store *store = writer->tier->store;
	struct staged staged;
	enum status status = store_writer_stage(writer->local, commit, &staged);
	if (!status && !(status = change_send(change, &staged.object, writer->request->ticket))) {
		staged.object.mark = change->written.mark;
		status = store_staged_publish(store, writer->request->name, &staged);
	}
	*info = staged.object.info;
	info->attributes = (struct attributes){0};
	store_staged_release(store, &staged);
	return status;
}

static yields enum status commit_backed(struct tier_writer *writer, struct link *link,
                                        const struct write_commit *commit, struct object_info *info)
{
	enum status status =
		tier_guard_checkpoint(writer->tier, writer->request->name, &commit->condition);
	if (status)
		return status;
	struct change change;
	change_init(&change, link, writer->request->name.key);
	changes_lock(&change, 1);
	struct write_commit judged = *commit;
	judged.condition = (struct condition){0};
	status = change_judge(&change, &commit->condition);
	if (!status)
		status = change.through ? write_through(writer, &change, &judged, info)
		                        : store_writer_commit(writer->local, &judged, info);
	status = change_conclude(&change, status);
	changes_unlock(&change, 1);
	return status;
}

yields enum status tier_writer_commit(struct tier_writer *writer, const struct write_commit *commit,
                                      struct object_info *info)
{
	if (writer->cached)
		return kv_writer_commit(writer->cached, commit, info);
	struct link *link;
	enum status status = change_find_link(writer->tier, writer->request->name.bucket, &link);
	if (!status)
		status = link && !writer->request->upload_id
		                 ? commit_backed(writer, link, commit, info)
		                 : store_writer_commit(writer->local, commit, info);
	link_release(link);
	return status;
}

yields void tier_writer_close(struct tier_writer *writer)
{
	kv_writer_close(writer->cached);
	store_writer_close(writer->local);
	if (writer->has_claim)
		room_release(writer->tier, &writer->claim);
	if (writer->tier)
		arrival_end(writer->tier->store, &writer->arrival);
}
