#include "store/stream.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "telemetry/knobs.h"

static const enum cache_offer offers[] = {
	[STREAM_SMALL_READ] = CACHE_SMALL_READ,
	[STREAM_LARGE_READ] = CACHE_LARGE_READ,
	[STREAM_READAHEAD] = CACHE_READAHEAD,
};

void stream_open(struct stream *stream, struct store *store, uint64_t manifest_id,
                 uint32_t part_count, struct ticket ticket)
{
	*stream = (struct stream){store, ticket, .layout = {manifest_id, part_count}};
	pins_add(&store->pins, &stream->pin, manifest_id);
}

void stream_select(struct stream *stream, uint64_t offset, uint64_t size,
                   enum stream_purpose purpose)
{
	assert(!stream->windows);
	stream->next = offset;
	stream->end = offset + size;
	stream->purpose = purpose;
	stream->depth =
		size > knob(KNOB_IO_BYTES) && purpose != STREAM_DRAIN ? knob(KNOB_READ_DEPTH) : 1;
	stream->windows = must_calloc(stream->depth, sizeof(*stream->windows));
}

static enum status locate(struct index_txn *txn, void *argument)
{
	struct stream *stream = argument;
	struct extent extent;
	stream->extent.size = 0;
	enum status status = layout_find(&stream->layout, txn, stream->next, &extent);
	if (status)
		return status;
	stream->blob_id = extent.blob_id;
	if ((status = must_exist(tables_get_blob(txn, extent.blob_id, &stream->blob))))
		return status;
	blob_keep(&stream->blob, &stream->lists);
	stream->extent = extent;
	stream->extent.size = (uint32_t)min_u64(extent.size, stream->end - stream->next);
	return STATUS_OK;
}

static bool uses_cache(const struct stream *stream)
{
	return stream->purpose != STREAM_SCRUB && stream->purpose != STREAM_DRAIN;
}

static void step_over(struct stream *stream, uint32_t size)
{
	stream->next += size;
	stream->extent.offset += size;
	stream->extent.size -= size;
}

/* Only a stream that holds nothing may wait for a buffer, and then for the smallest that will do.
 */
static yields enum status read_from_drive(struct stream *stream, struct window *window)
{
	struct drive *drive = stream->store->drives[stream->blob.place.file.drive].drive;
	stream->drive_is_missing = !drive;
	if (stream->drive_is_missing)
		return STATUS_IO_ERROR;
	uint64_t blocks = sched_io_bytes(drive->queue, stream->ticket.class) >> window->block_shift;
	window_keep_blocks(window, (uint32_t)min_u64(blocks, window->block_count));
	struct pool *pool = stream->store->pool;
	const struct place *place = &stream->blob.place;
	window->buffer = pool_try_take(pool, window_buffer_size(window, place));
	if (!window->buffer.data && stream->started == stream->released &&
	    stream->purpose != STREAM_READAHEAD) {
		window_keep_blocks(window, 1);
		window->buffer = pool_take(pool, window_buffer_size(window, place),
		                           stream->ticket.class == CLASS_SERVING ||
		                                   stream->purpose == STREAM_DRAIN);
	}
	enum status status = window->buffer.data
	                             ? window_start_read(window, stream->store, &stream->blob.place,
	                                                 stream->ticket)
	                             : STATUS_BUSY;
	if (status)
		window_release(window, stream->store);
	return status;
}

/* A file is removed only once its blobs' records have moved on, so a second look finds them. */
static enum status follow_move(struct stream *stream)
{
	uint64_t old_file = stream->blob.place.file.id;
	enum status status = store_read(stream->store, locate, stream);
	return status || stream->blob.place.file.id != old_file ? status : STATUS_DAMAGED;
}

/* Starts a window, or gets nearer to that. */
static yields enum status advance(struct stream *stream)
{
	struct cache *cache = stream->store->cache;
	struct window *window = &stream->windows[stream->started % stream->depth];
	enum status status =
		stream->extent.size ? STATUS_OK : store_read(stream->store, locate, stream);
	if (status || (status = window_frame(window, &stream->blob, stream->extent)))
		return status;
	bool ahead = stream->purpose == STREAM_READAHEAD;
	if (ahead &&
	    cache_contains(cache, (struct cache_key){window->blob_id, window->first_block})) {
		step_over(stream, (uint32_t)min_u64(window->wanted,
		                                    (1U << window->block_shift) - window->skipped));
		return STATUS_OK;
	}
	if (ahead || !uses_cache(stream) || !window_fill_from_cache(window, cache))
		status = read_from_drive(stream, window);
	if (status)
		return status == STATUS_NOT_FOUND ? follow_move(stream) : status;
	stream->started++;
	step_over(stream, window->wanted);
	return STATUS_OK;
}

static yields void release_oldest(struct stream *stream)
{
	window_release(&stream->windows[stream->released++ % stream->depth], stream->store);
}

yields enum status stream_next(struct stream *stream, const struct window **window)
{
	if (stream->lent)
		release_oldest(stream);
	stream->lent = false;
	*window = NULL;

	/* A failure further on is met again, and reported, when its turn comes. */
	enum status status = STATUS_OK;
	while (!status && stream->next < stream->end &&
	       stream->started - stream->released < stream->depth)
		status = advance(stream);
	if (stream->started == stream->released)
		return status;

	struct window *oldest = &stream->windows[stream->released % stream->depth];
	if (!oldest->cached) {
		if ((status = window_finish_read(oldest))) {
			stream->blob_id = oldest->blob_id;
			stream->drive_is_missing = false;
			return status;
		}
		if (uses_cache(stream))
			window_offer(oldest, stream->store->cache, offers[stream->purpose]);
	}
	stream->lent = true;
	*window = oldest;
	return STATUS_OK;
}

void stream_report_failure(const struct stream *stream, struct object_name name, enum status status)
{
	log_error("cannot read s3://%.*s/%.*s: %s (blob %016" PRIx64 ")",
	          STR_ARG(name.bucket->name), STR_ARG(name.key),
	          stream->drive_is_missing ? "its drive is missing" : status_text(status),
	          stream->blob_id);
	if (stream_met_damage(stream, status))
		damage_note(stream->store, name, stream->layout.manifest_id, true);
}

yields void stream_release_windows(struct stream *stream)
{
	while (stream->released < stream->started)
		release_oldest(stream);
}

yields void stream_close(struct stream *stream)
{
	stream_release_windows(stream);
	pins_remove(&stream->store->pins, &stream->pin);
	layout_free(&stream->layout);
	text_free(&stream->lists);
	free(stream->windows);
}
