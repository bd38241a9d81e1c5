#include "tier/send.h"

#include <stdlib.h>

#include "store/stream.h"
#include "tier/leftovers.h"

struct source {
	struct sending *sending;
	struct store *store;
	enum crc_kind crc_kind;
	uint64_t leftover_id; /* of the row that names this put, or 0 */
};

struct cursor {
	struct source *source;
	struct stream stream;
	struct store_chunk chunk;
	size_t piece;
};

static void *open_cursor(void *context, uint64_t offset, uint64_t size)
{
	struct cursor *cursor = must_calloc(1, sizeof(*cursor));
	struct source *source = cursor->source = context;
	const struct object_record *object = source->sending->object;
	stream_open(&cursor->stream, source->store, object->manifest_id, object->info.part_count,
	            source->sending->ticket);
	stream_select(&cursor->stream, offset, size, STREAM_DRAIN);
	return cursor;
}

static enum status read_bytes(struct cursor *cursor, struct str *bytes)
{
	const struct sending *sending = cursor->source->sending;
	*bytes = STR("");
	if (cursor->piece == cursor->chunk.count) {
		const struct window *window;
		enum status status = stream_next(&cursor->stream, &window);
		if (status)
			stream_report_failure(&cursor->stream,
			                      link_name(sending->link, sending->key), status);
		if (status || !window)
			return status;
		window_to_chunk(window, &cursor->chunk);
		cursor->piece = 0;
	}
	struct iovec piece = cursor->chunk.pieces[cursor->piece++];
	*bytes = (struct str){piece.iov_base, piece.iov_len};
	return STATUS_OK;
}

static enum status next_bytes(void *argument, struct str *bytes)
{
	struct cursor *cursor = argument;
	struct sending *sending = cursor->source->sending;
	enum status status = read_bytes(cursor, bytes);
	if (!bytes->size)
		return status;
	if (sending->is_drain)
		pace_await(sending->link, bytes->size, sending->dirty_since_ms);
	sending->sent_bytes += bytes->size;
	return STATUS_OK;
}

static void close_cursor(void *argument)
{
	struct cursor *cursor = argument;
	stream_close(&cursor->stream);
	free(cursor);
}

static enum status crc_by_reading(struct source *source, uint64_t offset, uint64_t size,
                                  uint64_t *crc)
{
	struct cursor *cursor = open_cursor(source, offset, size);
	struct str bytes;
	enum status status;
	while (!(status = read_bytes(cursor, &bytes)) && bytes.size)
		*crc = crc_update(source->crc_kind, *crc, bytes.data, bytes.size);
	close_cursor(cursor);
	return status;
}

struct crc_walk {
	struct source *source;
	struct layout layout;
	uint64_t offset, end, crc;
	uint64_t to_read; /* from `offset`: what no stored checksum covers exactly */
};

/* Adds the whole blocks at the start of one extent. */
static enum status add_stored_crcs(struct index_txn *txn, void *argument)
{
	struct crc_walk *walk = argument;
	struct extent extent;
	struct blob_record blob;
	enum status status = layout_find(&walk->layout, txn, walk->offset, &extent);
	if (status || (status = must_exist(tables_get_blob(txn, extent.blob_id, &blob))))
		return status;
	if (!walk->source->crc_kind)
		walk->source->crc_kind = blob.crc_kind;
	uint64_t left = min_u64(extent.size, walk->end - walk->offset), at = extent.offset;
	uint64_t block = UINT64_C(1) << blob.block_shift;
	if (at + left > blob.size)
		return STATUS_DAMAGED;
	bool usable = blob.crc_kind == walk->source->crc_kind;
	while (usable && left && at % block == 0 && min_u64(block, blob.size - at) <= left) {
		uint64_t size = min_u64(block, blob.size - at);
		const char *stored = blob.block_checksums.data + at / block * block_checksum_size;
		walk->crc = crc_combine(blob.crc_kind, walk->crc,
		                        wire_load(stored, block_checksum_size), size);
		at += size;
		left -= size;
		walk->offset += size;
	}
	walk->to_read = usable ? min_u64(left, block - at % block) : left;
	return STATUS_OK;
}

static struct crc_walk begin_walk(struct source *source, uint64_t offset, uint64_t size)
{
	const struct object_record *object = source->sending->object;
	return (struct crc_walk){
		source, {object->manifest_id, object->info.part_count}, offset, offset + size};
}

/* So the backing store checks the bytes against the checksums that were taken as they arrived. */
static enum status crc_of_range(void *context, uint64_t offset, uint64_t size, uint64_t *crc)
{
	struct crc_walk walk = begin_walk(context, offset, size);
	enum status status = STATUS_OK;
	while (!status && walk.offset < walk.end) {
		status = store_read(walk.source->store, add_stored_crcs, &walk);
		if (status || !walk.to_read)
			continue;
		status = crc_by_reading(walk.source, walk.offset, walk.to_read, &walk.crc);
		walk.offset += walk.to_read;
	}
	layout_free(&walk.layout);
	*crc = walk.crc;
	return status;
}

/* That of the first blob. */
static void choose_crc_kind(struct source *source)
{
	struct crc_walk walk = begin_walk(source, 0, 0);
	if (source->sending->object->info.size)
		store_read(source->store, add_stored_crcs, &walk);
	layout_free(&walk.layout);
	if (!source->crc_kind)
		source->crc_kind = CRC_32C;
}

static enum status journal(void *context, struct str token)
{
	struct source *source = context;
	const struct sending *sending = source->sending;
	enum status status = STATUS_OK;
	if (token.size > backing_token_size_max)
		return STATUS_TOO_LARGE;
	if (token.size) {
		if (source->leftover_id)
			drain_note_leftover(sending->link);
		status = ledger_new_ids(&source->store->ledger, 1, &source->leftover_id);
	}
	if (status || !source->leftover_id)
		return status;
	status = leftovers_note(sending->link, source->leftover_id,
	                        (struct leftover){sending->key, token});
	if (!status && !token.size)
		source->leftover_id = 0;
	return token.size ? status : STATUS_OK;
}

static enum status put(struct sending *sending, struct backing_call *call)
{
	struct link *link = sending->link;
	const struct object_info *info = &sending->object->info;
	struct source source = {sending, link->tier->store};
	choose_crc_kind(&source);
	struct backing_object object = {
		.size = info->size,
		.modified_ms = info->modified_ms,
		.etag = info->etag,
		.checksum = info->checksum.composite ? (struct checksum){0} : info->checksum,
		.headers = info->attributes.headers,
		.tags = info->attributes.tags,
	};
	struct backing_source bytes = {open_cursor,     next_bytes, close_cursor, crc_of_range,
	                               source.crc_kind, journal,    &source};
	enum status status =
		backing_put(link->backing, call, sending->key, &object, &bytes, sending->condition);
	if (source.leftover_id)
		drain_note_leftover(link);
	if (status)
		return status;
	struct str version = str_head(object.version, sizeof(sending->version));
	if (version.size)
		memcpy(sending->version, version.data, version.size);
	sending->mark = (struct tier_mark){
		.clean = true, .epoch = link->epoch, .version = {sending->version, version.size}};
	return STATUS_OK;
}

enum status send_change(void *argument)
{
	struct sending *sending = argument;
	struct link *link = sending->link;
	struct backing_call call = link_begin_call(link, sending->is_drain);
	enum status status = sending->object ? put(sending, &call)
	                                     : backing_delete(link->backing, &call, sending->key,
	                                                      sending->condition);
	if (status == STATUS_UNAVAILABLE && sending->is_drain && !call.cancelled(call.context) &&
	    !link_ping(link))
		status = STATUS_REFUSED; /* so that keys which always fail hold up no others */
	link_end_call(link, &call, status);
	sending->problem = call.problem;
	if (status && status != STATUS_REFUSED && status != STATUS_UNAVAILABLE)
		problem_set(&sending->problem, "%s", status_text(status));
	arena_clear(&call.arena);
	return status;
}
