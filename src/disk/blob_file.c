#include "disk/blob_file.h"

#include <stdlib.h>

#include "base/clock.h"
#include "telemetry/telemetry.h"

yields enum status blob_file_create(struct blob_file *blob, struct drive *drive,
                                    const struct file_ledger *ledger, uint64_t size)
{
	*blob = (struct blob_file){.file.file = -1};
	if (drive->lacks_reserve)
		return STATUS_NO_SPACE;
	return new_file_create(&blob->file, drive, FILE_BLOB, ledger,
	                       align_up(size, disk_alignment) + trailer_size);
}

yields enum status blob_file_describe(struct blob_file *blob, const struct descriptor *descriptor,
                                      struct iovec *piece)
{
	blob->trailer = must_allocate_aligned(disk_alignment, trailer_size_of(descriptor));
	trailer_frame(blob->trailer, descriptor);
	*piece = (struct iovec){blob->trailer, trailer_size_of(descriptor)};
	return new_file_resize(&blob->file, descriptor_file_size(descriptor));
}

static void time_sync(struct io *io)
{
	telemetry_observe(HISTOGRAM_DRIVE_SYNC_NS,
	                  clock_steady_ns() -
	                          CONTAINER_OF(io, struct blob_file, sync)->sync_started_ns);
}

void blob_file_start_sync(struct blob_file *blob)
{
	blob->syncing = true;
	blob->sync_started_ns = clock_steady_ns();
	blob->sync = (struct io){IO_SYNC_DATA, blob->file.file, .finished = time_sync};
	drive_start(blob->file.drive, &blob->sync);
}

yields enum status blob_file_finish(struct blob_file *blob)
{
	enum status status = STATUS_OK;
	if (blob->syncing) {
		struct new_file *file = &blob->file;
		enum status named = drive_sync_folder(file->drive, file->name);
		status = drive_status(file->drive, file->name, "sync", io_wait(&blob->sync));
		status = status ? status : named;
	}
	blob->syncing = false;
	new_file_close(&blob->file);
	free(blob->trailer);
	blob->trailer = NULL;
	return status;
}
