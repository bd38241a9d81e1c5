#include "disk/transfer.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "telemetry/telemetry.h"

/* The turn ends when the drive is done, however long the fiber is busy with a slow client. */
static void end_turn(struct io *io)
{
	struct transfer *transfer = CONTAINER_OF(io, struct transfer, io);
	bool read = transfer->direction == SCHED_READ;
	sched_leave(transfer->drive->queue, transfer->direction, transfer->bytes_left);
	telemetry_add(read ? COUNTER_DRIVE_READS : COUNTER_DRIVE_WRITES, 1);
	telemetry_add(read ? COUNTER_DRIVE_READ_BYTES : COUNTER_DRIVE_WRITTEN_BYTES,
	              io->result > 0 ? (uint64_t)io->result : 0);
	telemetry_observe(read ? HISTOGRAM_DRIVE_READ_NS : HISTOGRAM_DRIVE_WRITE_NS,
	                  clock_steady_ns() - transfer->started_ns);
}

yields void transfer_start(struct transfer *transfer)
{
	transfer->bytes_left = 0;
	for (size_t i = 0; i < transfer->count; i++)
		transfer->bytes_left += transfer->pieces[i].iov_len;
	sched_enter(transfer->drive->queue, transfer->ticket, transfer->direction,
	            transfer->bytes_left);
	transfer->io = (struct io){
		.operation = transfer->direction == SCHED_READ ? IO_READ : IO_WRITE,
		.file = transfer->file,
		.pieces = transfer->pieces,
		.count = transfer->count,
		.offset = transfer->offset,
		.finished = end_turn,
	};
	transfer->started_ns = clock_steady_ns();
	drive_start(transfer->drive, &transfer->io);
}

static void skip_bytes(struct transfer *transfer, uint64_t bytes)
{
	transfer->offset += bytes;
	for (; bytes >= transfer->pieces->iov_len; transfer->pieces++, transfer->count--)
		bytes -= transfer->pieces->iov_len;
	transfer->pieces->iov_base = (char *)transfer->pieces->iov_base + bytes;
	transfer->pieces->iov_len -= bytes;
}

yields enum status transfer_wait(struct transfer *transfer)
{
	bool read = transfer->direction == SCHED_READ;
	for (;;) {
		int64_t result = io_wait(&transfer->io);
		if (result == (int64_t)transfer->bytes_left)
			return STATUS_OK;
		if (result < 0 && result != -EINTR && result != -EAGAIN)
			return drive_status(transfer->drive, transfer->name,
			                    read ? "read" : "write", result);
		/* Direct I/O can go on only from an aligned place. */
		uint64_t progress = result < 0 ? 0 : align_down((uint64_t)result, disk_alignment);
		if (result >= 0 && !progress) {
			if (!read)
				return drive_status(transfer->drive, transfer->name, "write", -EIO);
			log_error("%s/%s is shorter than it should be",
			          transfer->drive->folder.path, file_path_of(transfer->name).text);
			return STATUS_DAMAGED;
		}
		skip_bytes(transfer, progress);
		transfer_start(transfer);
	}
}
