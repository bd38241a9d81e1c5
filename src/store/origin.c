#include "store/origin.h"

#include "disk/transfer.h"

_Static_assert((int)compressed_trailer_size <= (int)origin_buffer_size, "any descriptor fits");

yields enum status origin_read(struct store *store, uint64_t blob_id,
                               const struct blob_record *blob, char *buffer,
                               struct descriptor *descriptor)
{
	const struct place *place = &blob->place;
	struct drive *drive = store->drives[place->file.drive].drive;
	if (!drive)
		return STATUS_IO_ERROR;
	uint64_t start = blob_descriptor_offset(blob), lead = start % disk_alignment;
	uint64_t end = place->footprint +
	               (place->file.kind == FILE_PACK ? place->offset - pack_head_size : 0);
	struct iovec piece = {
		buffer, min_u64(align_up(lead + end - start, disk_alignment), origin_buffer_size)};
	struct str bytes = str_skip((struct str){buffer, piece.iov_len}, lead);
	struct open_file *file;
	enum status status = open_files_get(store->open_files, drive, place->file, &file);
	if (status)
		return status;
	struct transfer transfer = {drive,      place->file, file->file, TICKET_BACKGROUND,
	                            SCHED_READ, &piece,      1,          start - lead};
	transfer_start(&transfer);
	status = transfer_wait(&transfer);
	open_files_put(store->open_files, file);
	if (status)
		return status == STATUS_IO_ERROR ? STATUS_DAMAGED : status;
	bool sound = descriptor_decode(bytes, descriptor) && descriptor->blob_id == blob_id &&
	             descriptor->size == blob->size;
	return sound ? STATUS_OK : STATUS_DAMAGED;
}
