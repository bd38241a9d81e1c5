#include "store/direct.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/account.h"
#include "store/stream.h"
#include "telemetry/telemetry.h"

struct search {
	struct direct *direct;
	struct stream *stream;
	uint64_t offset, size;
};

/* `extent` has just been found at `offset`. */
static const char *find_obstacle(const struct stream *stream, uint64_t offset, struct extent extent,
                                 const struct blob_record *blob)
{
	if (blob->place.file.kind != FILE_BLOB || blob->place.offset)
		return "the bytes are in a pack, beside other objects'";
	if (blob_is_compressed(blob))
		return "the bytes are stored compressed";
	if (extent.offset != offset - stream->layout.cursor_start ||
	    (uint64_t)extent.offset + extent.size != blob->size)
		return "the object holds only a part of the file with these bytes";
	if (blob->place.file.drive >= store_drives_max ||
	    !stream->store->drives[blob->place.file.drive].drive)
		return "a drive is missing";
	return NULL;
}

static void describe(struct search *search, struct extent extent, const struct blob_record *blob)
{
	struct direct *direct = search->direct;
	direct->size = min_u64(extent.size, search->size);
	direct->drive = search->stream->store->drives[blob->place.file.drive].drive;
	direct->name = blob->place.file;
	direct->file_offset = extent.offset;
	direct->file_size = blob->size;
	direct->crc_kind = blob->crc_kind;
	direct->block_shift = blob->block_shift;
	size_t skipped = (size_t)(extent.offset >> blob->block_shift) * block_checksum_size;
	text_append(&direct->checksums, str_head(str_skip(blob->block_checksums, skipped),
	                                         direct_block_count(direct) * block_checksum_size));
}

/* Neighbours that all have an obstacle make one run. */
static enum status locate(struct index_txn *txn, void *argument)
{
	struct search *search = argument;
	struct direct *direct = search->direct;
	while (direct->size < search->size) {
		uint64_t offset = search->offset + direct->size;
		struct extent extent;
		struct blob_record blob;
		enum status status = layout_find(&search->stream->layout, txn, offset, &extent);
		if (status || (status = must_exist(tables_get_blob(txn, extent.blob_id, &blob))))
			return status;
		const char *obstacle = find_obstacle(search->stream, offset, extent, &blob);
		if (!obstacle) {
			if (!direct->obstacle)
				describe(search, extent, &blob);
			break;
		}
		direct->obstacle = direct->obstacle ? direct->obstacle : obstacle;
		direct->size = min_u64(direct->size + extent.size, search->size);
	}
	return STATUS_OK;
}

enum status direct_find(struct direct *direct, struct store_reader *reader, uint64_t offset,
                        uint64_t size)
{
	*direct = (struct direct){0};
	struct search search = {direct, store_reader_stream(reader), offset, size};
	return store_read(search.stream->store, locate, &search);
}

yields void direct_open(struct direct *direct)
{
	struct drive *drive = direct->drive;
	struct file_path path = file_path_of(direct->name);
	int64_t result = drive_call(drive, (struct io){IO_OPEN, drive->folder.file,
	                                               O_RDONLY | drive->open_flags, path.text});
	direct->is_open = result >= 0;
	direct->file = (int)result;
	if (!direct->is_open)
		direct->obstacle = "the file with these bytes has moved, or cannot be opened";
}

yields enum status direct_first_name(const struct direct *direct, struct ticket ticket,
                                     struct arena *arena, struct str *bucket, struct str *key)
{
	char *trailer = must_allocate_aligned(disk_alignment, trailer_size);
	struct transfer transfer = {direct->drive,
	                            direct->name,
	                            direct->file,
	                            ticket,
	                            SCHED_READ,
	                            &(struct iovec){trailer, trailer_size},
	                            1,
	                            align_up(direct->file_size, disk_alignment)};
	transfer_start(&transfer);
	enum status status = transfer_wait(&transfer);
	struct descriptor descriptor;
	if (!status && !descriptor_decode((struct str){trailer, trailer_size}, &descriptor))
		status = STATUS_DAMAGED;
	if (!status) {
		*bucket = arena_copy(arena, descriptor.bucket);
		*key = arena_copy(arena, descriptor.key);
	}
	free(trailer);
	return status;
}

void direct_limit(struct direct *direct, uint64_t bytes, struct ticket ticket)
{
	uint64_t block_bytes = UINT64_C(1) << direct->block_shift;
	bytes = min_u64(bytes, sched_io_bytes(direct->drive->queue, ticket.class));
	if (direct->size > bytes)
		direct->size =
			min_u64(direct->size, max_u64(align_down(bytes, block_bytes), block_bytes) -
		                                      direct->file_offset % block_bytes);
}

uint64_t direct_block_count(const struct direct *direct)
{
	return block_count_of(direct->file_offset + direct->size, direct->block_shift) -
	       (direct->file_offset >> direct->block_shift);
}

static uint64_t direct_read_bytes(const struct direct *direct)
{
	uint64_t start = align_down(direct->file_offset, UINT64_C(1) << direct->block_shift);
	return min_u64(direct_block_count(direct) << direct->block_shift,
	               direct->file_size - start);
}

static void wake(struct sched_turn *turn)
{
	event_set(&CONTAINER_OF(turn, struct direct, turn)->admitted);
}

yields void direct_await_turn(struct direct *direct, struct ticket ticket)
{
	direct->turn = (struct sched_turn){ticket, SCHED_READ, direct_read_bytes(direct), wake};
	if (!sched_enter(direct->drive->queue, &direct->turn, clock_steady_ns()))
		event_wait_for(&direct->admitted, WAIT_DRIVE_QUEUE);
	direct->has_turn = true;
	direct->started_ns = clock_steady_ns();
}

void direct_close(struct direct *direct)
{
	if (direct->has_turn) {
		uint64_t now_ns = clock_steady_ns();
		sched_leave(direct->drive->queue, &direct->turn, direct->started_ns, now_ns);
		account_drive(direct->turn.ticket, USAGE_DRIVE_READ_BYTES, direct->turn.bytes,
		              now_ns - direct->started_ns);
		telemetry_add(COUNTER_DRIVE_READS, 1);
		telemetry_add(COUNTER_DRIVE_READ_BYTES, direct->turn.bytes);
	}
	if (direct->is_open)
		close(direct->file);
	text_free(&direct->checksums);
	*direct = (struct direct){0};
}
