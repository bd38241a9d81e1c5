#include "runtime/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/worker.h"

static int64_t call(const struct io *io)
{
	struct stat about;
	switch (io->operation) {
	case IO_OPEN:
		return openat(io->file, io->path, io->flags, io_file_mode);
	case IO_UNLINK:
		return unlinkat(io->file, io->path, 0);
	case IO_READ:
		return preadv(io->file, io->pieces, (int)io->count, (off_t)io->offset);
	case IO_WRITE:
		return pwritev(io->file, io->pieces, (int)io->count, (off_t)io->offset);
	case IO_SYNC_DATA:
		return fdatasync(io->file);
	case IO_SYNC:
		return fsync(io->file);
	case IO_ALLOCATE:
		return fallocate(io->file, 0, (off_t)io->offset, (off_t)io->size);
	case IO_TRUNCATE:
		return ftruncate(io->file, (off_t)io->size);
	case IO_SIZE:
		return fstatat(io->file, io->path ? io->path : "", &about, AT_EMPTY_PATH)
		               ? -1
		               : about.st_size;
	case IO_POLL:
	case IO_RECEIVE:
	case IO_SEND:
		break;
	}
	errno = EINVAL;
	return -1;
}

int64_t io_execute(const struct io *io)
{
	int64_t result = call(io);
	return result < 0 ? -errno : result;
}

void io_start(struct io *io)
{
	struct worker *worker = io->worker = this_worker;
	io->done = io->timed_out = io->held = false;
	if (worker && io->waiter)
		account_turn(io->waiter->account, WAIT_DRIVE, worker->slice_started_ns);
	if (!worker)
		io_finish(io, io_execute(io));
	else if (!worker->backend->submit(worker, io))
		offload_submit(io);
}

bool io_hold(struct io *io)
{
	io->worker = this_worker;
	io->held = true;
	return io->worker != NULL;
}

void io_release(struct io *io, void (*start)(struct message *message))
{
	io->message.deliver = start;
	worker_post(io->worker, &io->message);
}

void io_finish(struct io *io, int64_t result)
{
	io->result = result;
	io->done = true;
	if (io->finished)
		io->finished(io);
	if (io->waiter)
		fiber_wake(io->waiter);
	io->waiter = NULL;
}

static enum wait reason_for(const struct io *io)
{
	if (io->operation == IO_POLL || io->operation == IO_RECEIVE)
		return WAIT_CLIENT;
	if (io->operation == IO_SEND)
		return WAIT_THREAD;
	return io->held ? WAIT_DRIVE_QUEUE : WAIT_DRIVE;
}

yields int64_t io_wait(struct io *io)
{
	if (!io->done) {
		io->waiter = this_worker->running;
		fiber_suspend(reason_for(io));
	}
	return io->result;
}

void io_sweep(struct worker *worker)
{
	list_for_each (link, &worker->timed) {
		struct io *io = CONTAINER_OF(link, struct io, link);
		if (!io->done && !io->timed_out && worker->now_ms > io->deadline_ms) {
			io->timed_out = true;
			worker->backend->cancel(worker, io);
		}
	}
}
