#include "disk/pack_scan.h"

#include <stdlib.h>

enum {
	record_size_max = 1024 * 1024,
	buffer_size = 2 * record_size_max
};

yields enum status pack_scan_begin(struct pack_scan *scan)
{
	int64_t size = drive_call(scan->drive, (struct io){IO_SIZE, scan->file});
	scan->file_bytes = size < 0 ? 0 : align_down((uint64_t)size, disk_alignment);
	scan->buffer = must_allocate_aligned(disk_alignment, buffer_size);
	return drive_status(scan->drive, scan->name, "measure", size);
}

static yields bool read_into_buffer(struct pack_scan *scan, uint64_t at, uint64_t size)
{
	struct iovec piece = {scan->buffer + at, size};
	struct transfer read = {scan->drive, scan->name, scan->file, scan->ticket,
	                        SCHED_READ,  &piece,     1,          scan->buffer_start + at};
	transfer_start(&read);
	return !transfer_wait(&read);
}

/* So that a bad sector hides no record but its own. */
static yields void read_around_faults(struct pack_scan *scan, uint64_t size)
{
	for (uint64_t at = 0; at < size; at += disk_alignment) {
		if (read_into_buffer(scan, at, disk_alignment))
			continue;
		memset(scan->buffer + at, 0, disk_alignment);
		scan->skipped_unreadable = true;
	}
}

/* The bytes from the position on: at least `wanted`, unless the file ends first or cannot be read.
 */
static yields struct str look(struct pack_scan *scan, size_t wanted)
{
	if (min_u64(scan->position + wanted, scan->file_bytes) > scan->buffer_end) {
		uint64_t start = align_down(scan->position, disk_alignment);
		uint64_t size = min_u64(buffer_size, scan->file_bytes - start);
		scan->buffer_start = start;
		if (!read_into_buffer(scan, 0, size))
			read_around_faults(scan, size);

		scan->buffer_end = start + size;
	}
	return (struct str){scan->buffer + (scan->position - scan->buffer_start),
	                    scan->buffer_end - scan->position};
}

yields bool pack_scan_next(struct pack_scan *scan, struct scanned_record *record)
{
	const struct store_id *store = &scan->drive->folder.label.store;
	while (scan->position + pack_head_size <= scan->file_bytes) {
		struct str ahead = look(scan, pack_head_size);
		size_t size = pack_record_size(ahead, store);
		if (!size || size > record_size_max) {
			scan->position += pack_gap_size(ahead);
			continue;
		}
		record->offset = scan->position;
		record->bytes = str_head(look(scan, size), size);
		scan->position += size;
		if (record->bytes.size == size &&
		    pack_record_describe(record->bytes, &record->descriptor))
			return true;
	}
	return false;
}

void pack_scan_end(struct pack_scan *scan)
{
	free(scan->buffer);
}
