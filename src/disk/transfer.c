#include "disk/transfer.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "runtime/account.h"
#include "runtime/runtime.h"
#include "telemetry/telemetry.h"

static void end_flush(struct io *io)
{
	struct transfer *transfer = CONTAINER_OF(io, struct transfer, flush);
	sched_flushed(transfer->drive->queue, transfer->started_ns, clock_steady_ns());
}

static void begin_flush(struct message *message)
{
	struct transfer *transfer = CONTAINER_OF(message, struct transfer, flush.message);
	transfer->started_ns = clock_steady_ns();
	drive_start(transfer->drive, &transfer->flush);
}

/* Syncing a file that has not changed flushes the drive's cache, and writes no metadata. */
static void flush_early(struct transfer *transfer)
{
	struct drive *drive = transfer->drive;
	int file = drive->label_file >= 0 ? drive->label_file : transfer->file;
	transfer->flush = (struct io){IO_SYNC_DATA, file, .finished = end_flush};
	if (io_hold(&transfer->flush))
		io_release(&transfer->flush, begin_flush);
	else
		begin_flush(&transfer->flush.message);
}

static void count_io(const struct transfer *transfer, uint64_t duration_ns)
{
	bool read = transfer->direction == SCHED_READ;
	uint64_t bytes = transfer->io.result > 0 ? (uint64_t)transfer->io.result : 0;
	telemetry_add(read ? COUNTER_DRIVE_READS : COUNTER_DRIVE_WRITES, 1);
	telemetry_add(read ? COUNTER_DRIVE_READ_BYTES : COUNTER_DRIVE_WRITTEN_BYTES, bytes);
	if (!accounts_are_kept())
		return;
	telemetry_observe(read ? HISTOGRAM_DRIVE_READ_NS : HISTOGRAM_DRIVE_WRITE_NS, duration_ns);
	account_drive(transfer->ticket, read ? USAGE_DRIVE_READ_BYTES : USAGE_DRIVE_WRITTEN_BYTES,
	              bytes, duration_ns);
	transfer->drive->ios++;
	transfer->drive->io_bytes += bytes;
	transfer->drive->io_ns += duration_ns;
}

/* The turn ends when the drive is done, however long the fiber is busy with a slow client. */
static void end_turn(struct io *io)
{
	struct transfer *transfer = CONTAINER_OF(io, struct transfer, io);
	uint64_t now_ns = clock_steady_ns();
	sched_leave(transfer->drive->queue, &transfer->turn, transfer->started_ns, now_ns);
	count_io(transfer, now_ns - transfer->started_ns);
	if (transfer->turn.flushes)
		flush_early(transfer);
}

static void begin_turn(struct message *message)
{
	struct transfer *transfer = CONTAINER_OF(message, struct transfer, io.message);
	transfer->started_ns = clock_steady_ns();
	drive_start(transfer->drive, &transfer->io);
}

/* The thread starts it between two fibers: the drive does not wait for this one's next slice. */
static void release(struct sched_turn *turn)
{
	io_release(&CONTAINER_OF(turn, struct transfer, turn)->io, begin_turn);
}

static void wake_thread(struct sched_turn *turn)
{
	event_set(&CONTAINER_OF(turn, struct transfer, turn)->admitted);
}

yields void transfer_start(struct transfer *transfer)
{
	transfer->io = (struct io){
		.operation = transfer->direction == SCHED_READ ? IO_READ : IO_WRITE,
		.file = transfer->file,
		.pieces = transfer->pieces,
		.count = transfer->count,
		.offset = transfer->offset,
		.finished = end_turn,
	};
	bool on_fiber = io_hold(&transfer->io);
	if (!on_fiber)
		fiber_be_fair();
	transfer->admitted = (struct event){0};
	transfer->turn = (struct sched_turn){transfer->ticket, transfer->direction,
	                                     .admitted = on_fiber ? release : wake_thread};
	for (size_t i = 0; i < transfer->count; i++)
		transfer->turn.bytes += transfer->pieces[i].iov_len;
	if (!sched_enter(transfer->drive->queue, &transfer->turn, clock_steady_ns())) {
		if (on_fiber)
			return;
		event_wait(&transfer->admitted);
	}
	begin_turn(&transfer->io.message);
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
		/* The drive may have lost what was written, and would not say so again. */
		if (transfer->turn.flushes && io_wait(&transfer->flush) < 0)
			return drive_status(transfer->drive, transfer->name, "flush",
			                    transfer->flush.result);
		if (result == (int64_t)transfer->turn.bytes)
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
