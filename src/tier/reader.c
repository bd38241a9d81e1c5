#include "tier/reader.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "kv/reader.h"
#include "telemetry/telemetry.h"
#include "tier/passage.h"
#include "tier/prefetch.h"

enum {
	attempts_max = 8
};

struct tier_reader {
	struct link *link; /* NULL in a local bucket */
	struct object_name name;
	struct ticket ticket;
	struct store_reader *local;
	struct kv_reader *cached;
	struct remote *remote;
	struct passage *passage; /* with the remote; it takes over from a local copy that fails */
	uint64_t offset, end;
	read_note note;
	bool needs_version; /* counted in the watch's remote_readers */
};

static void take_remote(struct tier_reader *reader, struct remote *remote, struct fill *first)
{
	reader->remote = remote;
	reader->passage = must_realloc(NULL, sizeof(*reader->passage));
	passage_begin(reader->passage, remote, reader->ticket, first);
	reader->needs_version = true;
	remote->watch->remote_readers++;
}

/* Leaves `local` NULL unless the key has a whole object that needs no question. */
static enum status open_trusted(struct tier *tier, struct tier_reader *reader, uint64_t began_ns,
                                uint64_t checked_sequence)
{
	enum status status =
		store_reader_open(tier->store, reader->name, reader->ticket, &reader->local);
	if (status)
		return end_of_rows(status);
	const struct tier_mark *mark = &store_reader_record(reader->local)->mark;
	if (mark->clean && mark->sequence != checked_sequence &&
	    !lookup_trusts(reader->link, mark, began_ns)) {
		store_reader_close(reader->local);
		reader->local = NULL;
	}
	return STATUS_OK;
}

static bool wants_whole(enum tier_intent intent, struct remote *remote)
{
	return intent == INTENT_WHOLE_COPY ||
	       (intent == INTENT_WHOLE_IF_HERE && prefetch_is_complete(remote));
}

static yields enum status open_backed(struct tier *tier, struct tier_reader *reader,
                                      enum tier_intent intent)
{
	uint64_t began_ns = clock_steady_ns(), checked_sequence = 0;
	for (unsigned attempt = 0;; attempt++) {
		enum status status = open_trusted(tier, reader, began_ns, checked_sequence);
		if (status || reader->local)
			return status;
		if (attempt == attempts_max)
			return STATUS_CHANGED;
		struct arena arena = {0};
		struct lookup lookup = {reader->link,
		                        reader->name.key,
		                        intent == INTENT_FROM_START ? LOOKUP_FIRST_BYTES
		                                                    : LOOKUP_REMOTE,
		                        {reader->ticket, LANE_DEMAND, CLAIMANT_FILL},
		                        &arena};
		status = lookup_run(&lookup);
		checked_sequence = lookup.object.mark.sequence;
		arena_clear(&arena);
		if (status)
			return status;
		if (lookup.remote && !wants_whole(intent, lookup.remote)) {
			take_remote(reader, lookup.remote, lookup.first);
			return STATUS_OK;
		}
		status = lookup.remote ? prefetch_whole(lookup.remote, reader->ticket) : STATUS_OK;
		remote_release(lookup.remote);
		if (status && status != STATUS_CHANGED)
			return status;
	}
}

yields enum status tier_reader_open(struct tier *tier, struct object_name name,
                                    struct ticket ticket, enum tier_intent intent,
                                    struct tier_reader **reader)
{
	struct tier_reader *opened = must_realloc(NULL, sizeof(*opened));
	*opened = (struct tier_reader){.name = name, .ticket = ticket};
	enum status status;
	if (kv_serves(tier->kv, name.bucket))
		status = kv_reader_open(tier->kv, name, ticket, &opened->cached);
	else if (!(status = checkpoint_admit_read(tier->store, name, &opened->note)) &&
	         !(status = links_await(tier, name.bucket, &opened->link)))
		status = opened->link
		                 ? open_backed(tier, opened, intent)
		                 : store_reader_open(tier->store, name, ticket, &opened->local);
	if (opened->cached && intent == INTENT_WHOLE_COPY)
		kv_reader_avoid_waiting(opened->cached);
	if (status)
		tier_reader_close(opened);
	*reader = status ? NULL : opened;
	return status;
}

yields enum status tier_reader_adopt(struct tier *tier, struct object_name name,
                                     struct ticket ticket, struct store_reader *local,
                                     struct tier_reader **reader)
{
	struct tier_reader *opened = must_realloc(NULL, sizeof(*opened));
	*opened = (struct tier_reader){.name = name, .ticket = ticket, .local = local};
	/* It keeps its checkpoint from retention, and is not refused for a save that began later.
	 */
	checkpoint_admit_read(tier->store, name, &opened->note);
	enum status status = links_await(tier, name.bucket, &opened->link);
	if (status)
		tier_reader_close(opened);
	*reader = status ? NULL : opened;
	return status;
}

const struct object_info *tier_reader_info(const struct tier_reader *reader)
{
	if (reader->cached)
		return kv_reader_info(reader->cached);
	return reader->local ? store_reader_info(reader->local) : &reader->remote->object.info;
}

enum status tier_reader_part(struct tier_reader *reader, uint32_t number, struct part_info *part)
{
	if (reader->cached)
		return kv_reader_part(reader->cached, number, part);
	return reader->local ? store_reader_part(reader->local, number, part) : STATUS_NOT_FOUND;
}

struct store_reader *tier_reader_local(struct tier_reader *reader)
{
	return reader->local;
}

/* One who only looks at the heads of objects has no use for the rest of them. */
void tier_reader_note_start(struct tier_reader *reader, uint64_t size, size_t granted_size)
{
	if (reader->link && size >= min_u64(tier_reader_info(reader)->size, FETCH_UNIT_BYTES))
		ahead_note(reader->link, &(struct ahead_read){reader->name.key, reader->ticket,
		                                              granted_size, !reader->local});
}

void tier_reader_select(struct tier_reader *reader, uint64_t offset, uint64_t size)
{
	if (reader->cached) {
		kv_reader_select(reader->cached, offset, size);
		return;
	}
	reader->offset = offset;
	reader->end = offset + size;
	if (reader->passage) {
		passage_select(reader->passage, offset, size);
		return;
	}
	store_reader_select(reader->local, offset, size);
	tier_reader_count(reader, offset, size);
}

void tier_reader_count(struct tier_reader *reader, uint64_t offset, uint64_t size)
{
	if (!reader->link)
		return;
	heat_read(reader->link->tier->heat,
	          heat_item_of(reader->name.bucket->id, reader->name.key,
	                       store_reader_info(reader->local)->size, 0),
	          size, !offset, true);
	telemetry_add(COUNTER_TIER_HIT_BYTES, size);
}

/* Drops the whole copy, and goes on from the backing store. */
static yields enum status heal(struct tier_reader *reader)
{
	struct link *link = reader->link;
	struct object_record object = *store_reader_record(reader->local);
	log_warning("fetching s3://%.*s/%.*s again from the backing store",
	            STR_ARG(link->bucket.name), STR_ARG(reader->name.key));
	object.manifest_id = object.info.part_count = 0;
	if (object.info.checksum.composite)
		object.info.checksum = (struct checksum){0};
	object.mark.fetched = true;

	struct watch *watch = watch_get(&link->tier->watches, reader->name);
	uint64_t changes = watch->changes;
	/* Unless this reader drops the copy, the key may hold anything: an odd count installs
	 * nothing. */
	if (remote_drop_copy(link, reader->name.key, object.mark.sequence))
		changes = 1;
	else
		telemetry_add(COUNTER_HEALED_COPIES, 1);
	struct remote *remote;
	enum status status = remote_open(link, watch, &object, changes, &remote);
	watch_release(watch);
	if (status)
		return status;
	take_remote(reader, remote, NULL);
	passage_select(reader->passage, reader->offset, reader->end - reader->offset);
	return STATUS_OK;
}

static bool can_heal(const struct tier_reader *reader, enum status status)
{
	const struct tier_mark *mark = &store_reader_record(reader->local)->mark;
	return (status == STATUS_DAMAGED || status == STATUS_IO_ERROR) && reader->link &&
	       mark->clean && mark->epoch == reader->link->epoch;
}

yields enum status tier_reader_verify(struct tier_reader *reader, uint64_t offset, uint64_t size)
{
	const struct object_record *object =
		reader->link ? store_reader_record(reader->local) : NULL;
	if (!object || !object->mark.clean)
		return STATUS_OK;
	enum status status = store_reader_verify(reader->local, offset, size);
	if (!can_heal(reader, status))
		return status;
	status = remote_drop_copy(reader->link, reader->name.key, object->mark.sequence);
	telemetry_add(COUNTER_HEALED_COPIES, !status);
	return end_of_rows(status) ? status : STATUS_CHANGED;
}

static void let_version_go(struct tier_reader *reader)
{
	if (reader->needs_version)
		reader->remote->watch->remote_readers--;
	reader->needs_version = false;
}

yields enum status tier_reader_next(struct tier_reader *reader, struct store_chunk *chunk)
{
	if (reader->cached)
		return kv_reader_next(reader->cached, chunk);
	checkpoint_note_read(reader->note);
	enum status status;
	if (!reader->passage) {
		status = store_reader_next(reader->local, chunk);
		reader->offset += chunk->size;
		if (!status || !can_heal(reader, status) || (status = heal(reader)))
			return status;
	}
	status = passage_next(reader->passage, chunk);
	if (reader->passage->offset == reader->end)
		let_version_go(reader);
	return status;
}

yields void tier_reader_close(struct tier_reader *reader)
{
	if (!reader)
		return;
	let_version_go(reader);
	if (reader->passage)
		passage_end(reader->passage);
	free(reader->passage);
	remote_release(reader->remote);
	store_reader_close(reader->local);
	kv_reader_close(reader->cached);
	link_release(reader->link);
	free(reader);
}
