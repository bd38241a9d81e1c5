#include "kv/reader.h"

#include <stdlib.h>

#include "base/log.h"
#include "kv/drives.h"
#include "kv/entry.h"
#include "kv/ram.h"
#include "kv/value.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

/* Bytes of one piece on their way to the reader. */
struct span {
	struct piece *piece;
	uint32_t offset, size;    /* of whole blocks, within the piece */
	uint32_t skipped, wanted; /* the reader's bytes within them */
	struct run *ram;          /* that has the bytes, or gets them from `drive` to keep */
	struct run *drive;
	struct buffer buffer;
	char *data;
	struct iovec place;
	struct transfer transfer;
	bool reading;
};

struct kv_reader {
	struct kv *kv;
	struct object_name name;
	struct ticket ticket;
	struct value *value;
	struct entry *entry; /* a copy, for the info */
	enum status failure;
	char *own_block; /* used in place of waiting for a buffer, or NULL */

	uint64_t next, end; /* what has no span yet */
	size_t depth, started, released;
	bool lent;           /* the oldest span is with the caller */
	struct span spans[]; /* a ring */
};

static struct kv_reader *open_entry(struct kv *kv, struct object_name name, struct entry *entry)
{
	size_t depth = min_u64(knob(KNOB_READ_DEPTH), max_u64(entry->value->piece_count, 1));
	struct kv_reader *reader =
		must_realloc(NULL, sizeof(*reader) + depth * sizeof(*reader->spans));
	*reader = (struct kv_reader){kv, name, .value = entry->value, .depth = depth};
	reader->entry = entry_create(name, &entry->info);
	entry->value->holds++;
	kv_count_lookup(entry->bucket, true);
	entry_use(kv, entry);
	return reader;
}

enum status kv_reader_open(struct kv *kv, struct object_name name, struct ticket ticket,
                           struct kv_reader **reader)
{
	*reader = NULL;
	if (entry_is_missing(kv, name))
		return STATUS_NOT_FOUND;
	kv_lock(kv);
	uint64_t now_ms = kv_now_ms(kv);
	struct kv_bucket *bucket = kv_bucket_find(kv, name.bucket->id);
	struct entry *entry = bucket ? entry_find(kv, name) : NULL;
	if (entry && (entry_is_leased(entry, now_ms) || !entry_is_expired(entry, now_ms))) {
		*reader = open_entry(kv, name, entry);
		(*reader)->ticket = ticket;
	} else if (bucket) {
		kv_count_lookup(bucket, false);
	}
	kv_unlock(kv);
	return *reader ? STATUS_OK : bucket ? STATUS_NOT_FOUND : kv_bucket_gone(kv, name.bucket);
}

const struct object_info *kv_reader_info(const struct kv_reader *reader)
{
	return &reader->entry->info;
}

enum status kv_reader_part(const struct kv_reader *reader, uint32_t number, struct part_info *part)
{
	if (!number || number > reader->value->part_count)
		return STATUS_NOT_FOUND;
	*part = reader->value->parts[number - 1];
	return STATUS_OK;
}

uint64_t kv_reader_upload_id(const struct kv_reader *reader)
{
	return reader->value->upload_id;
}

void kv_reader_avoid_waiting(struct kv_reader *reader)
{
	reader->own_block = must_allocate_aligned(disk_alignment, piece_block_size);
}

void kv_reader_select(struct kv_reader *reader, uint64_t offset, uint64_t size)
{
	uint64_t value_size = reader->entry->info.size;
	assert(reader->next == reader->end && offset <= value_size && size <= value_size - offset);
	reader->next = offset;
	reader->end = offset + size;
}

static void frame(struct span *span, const struct kv_reader *reader, uint64_t size_max)
{
	uint32_t start = reader->next % piece_size_max;
	*span = (struct span){reader->value->pieces[reader->next / piece_size_max],
	                      start - start % piece_block_size};
	uint64_t end = min_u64(min_u64(span->piece->size, span->offset + size_max),
	                       start + (reader->end - reader->next));
	span->size = (uint32_t)min_u64(align_up(end, piece_block_size), span->piece->size) -
	             span->offset;
	span->skipped = start - span->offset;
	span->wanted = (uint32_t)end - start;
}

/* Holds the bytes where they are now. */
static void locate(const struct kv_reader *reader, struct span *span)
{
	struct kv *kv = reader->kv;
	struct piece *piece = span->piece;
	kv_lock(kv);
	if (piece->ram) {
		span->ram = piece->ram;
		span->ram->holds++;
		ram_touch(kv, piece);
	} else {
		struct sched_queue *queue = drive_of(piece->drive)->file.drive->queue;
		frame(span, reader, sched_io_bytes(queue, reader->ticket.class));
		span->drive = piece->drive;
		span->drive->holds++;
		span->ram = span->size == piece->size ? ram_invite(kv, piece) : NULL;
	}
	kv_unlock(kv);
	span->data = span->ram ? ram_data(kv, span->ram) + span->offset : NULL;
}

static yields void release(struct kv *kv, struct span *span)
{
	if (span->reading)
		transfer_wait(&span->transfer);
	pool_give(kv->store->pool, &span->buffer);
	if (!span->ram && !span->drive)
		return;
	kv_lock(kv);
	if (span->ram)
		space_release(span->ram);
	if (span->drive)
		space_release(span->drive);
	kv_unlock(kv);
}

/* Only a reader that holds nothing may wait for a buffer, and then for one block. */
static yields bool find_buffer(struct kv_reader *reader, struct span *span)
{
	struct pool *pool = reader->kv->store->pool;
	span->buffer = pool_try_take(pool, span->size);
	if (!span->buffer.data && reader->started == reader->released) {
		struct run *drive = span->drive;
		frame(span, reader, piece_block_size);
		span->drive = drive;
		if ((span->data = reader->own_block))
			return true;
		span->buffer = pool_take(pool, span->size, reader->ticket.class == CLASS_SERVING);
	}
	span->data = span->buffer.data;
	return span->data;
}

static yields bool start_span(struct kv_reader *reader)
{
	struct span *span = &reader->spans[reader->started % reader->depth];
	frame(span, reader, piece_size_max);
	locate(reader, span);
	if (!span->data && !find_buffer(reader, span)) {
		release(reader->kv, span);
		return false;
	}
	if (span->drive) {
		span->place = (struct iovec){span->data, align_up(span->size, disk_alignment)};
		span->transfer =
			drives_transfer(span->drive, SCHED_READ, &span->place, reader->ticket);
		span->transfer.offset += span->offset;
		span->reading = true;
		transfer_start(&span->transfer);
	}
	reader->started++;
	reader->next += span->wanted;
	return true;
}

static yields enum status finish_read(struct kv_reader *reader, struct span *span)
{
	struct kv *kv = reader->kv;
	struct piece *piece = span->piece;
	span->reading = false;
	enum status status = transfer_wait(&span->transfer);
	if (!status && !piece_verify(piece, span->offset, (struct str){span->data, span->size})) {
		telemetry_add(COUNTER_DAMAGED_BLOCKS, 1);
		status = STATUS_DAMAGED;
	}
	kv_lock(kv);
	space_release(span->drive);
	span->drive = NULL;
	if (status && reader->value->entry) {
		entry_evict(kv, reader->value->entry);
	} else if (!status && span->ram && !piece->ram) {
		span->ram->holds++;
		piece_set_ram(piece, span->ram);
		ram_touch(kv, piece);
	}
	kv_unlock(kv);
	if (status)
		log_error("dropping s3://%.*s/%.*s from its cache bucket: %s",
		          STR_ARG(reader->name.bucket->name), STR_ARG(reader->name.key),
		          status_text(status));
	return status ? STATUS_CHANGED : STATUS_OK;
}

static yields void release_oldest(struct kv_reader *reader)
{
	release(reader->kv, &reader->spans[reader->released++ % reader->depth]);
}

yields enum status kv_reader_next(struct kv_reader *reader, struct store_chunk *chunk)
{
	chunk->count = chunk->size = 0;
	if (reader->failure)
		return reader->failure;
	if (reader->lent)
		release_oldest(reader);
	while (reader->next < reader->end && reader->started - reader->released < reader->depth &&
	       start_span(reader))
		;
	reader->lent = reader->started > reader->released;
	if (!reader->lent)
		return STATUS_OK;
	/* The first reads run side by side, and damage that is found now can still be a miss. */
	size_t due = reader->released ? reader->released + 1 : reader->started;
	for (size_t i = reader->released; i < due; i++) {
		struct span *span = &reader->spans[i % reader->depth];
		if (span->reading && (reader->failure = finish_read(reader, span)))
			return reader->failure;
	}
	const struct span *span = &reader->spans[reader->released % reader->depth];
	chunk->pieces[chunk->count++] = (struct iovec){span->data + span->skipped, span->wanted};
	chunk->size = span->wanted;
	return STATUS_OK;
}

yields void kv_reader_close(struct kv_reader *reader)
{
	if (!reader)
		return;
	while (reader->released < reader->started)
		release_oldest(reader);
	kv_lock(reader->kv);
	value_release(reader->kv, reader->value);
	kv_unlock(reader->kv);
	free(reader->own_block);
	free(reader->entry);
	free(reader);
}
