/* The io_uring back end: one ring per worker. */
#include <errno.h>
#include <liburing.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "runtime/worker.h"

enum {
	submission_entries = 256,
	completion_entries = 4096,
	kernel_threads_max = 64,
	/* A transfer this large is worth a system call of its own, to overlap with its fiber. */
	submit_at_once_bytes = 64 * 1024,
};

struct uring {
	struct io_uring ring;
	bool polls_first; /* a receive can skip its first try */
	bool unlinks;
	bool wake_armed;
};

static int check_features(struct uring *uring)
{
	static const int needed[] = {IORING_OP_OPENAT, IORING_OP_FALLOCATE,
	                             IORING_OP_RECV,   IORING_OP_SENDMSG,
	                             IORING_OP_READ,   IORING_OP_ASYNC_CANCEL};
	unsigned features = IORING_FEAT_NODROP | IORING_FEAT_FAST_POLL | IORING_FEAT_EXT_ARG;
	struct io_uring_probe *probe = io_uring_get_probe_ring(&uring->ring);
	bool enough = probe && (uring->ring.features & features) == features;
	for (size_t i = 0; enough && i < COUNT_OF(needed); i++)
		enough = io_uring_opcode_supported(probe, needed[i]);
	uring->unlinks = enough && io_uring_opcode_supported(probe, IORING_OP_UNLINKAT);
	io_uring_free_probe(probe);
	if (!enough)
		return EOPNOTSUPP;
	/* A filter may allow setting a ring up and forbid entering it. */
	return -io_uring_get_events(&uring->ring);
}

static int uring_open(struct worker *worker)
{
	struct uring *uring = must_calloc(1, sizeof(*uring));
	struct io_uring_params parameters = {
		.flags = IORING_SETUP_CQSIZE | IORING_SETUP_SINGLE_ISSUER |
	                 IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG |
	                 IORING_SETUP_SUBMIT_ALL,
		.cq_entries = completion_entries,
	};
	int error = -io_uring_queue_init_params(submission_entries, &uring->ring, &parameters);
	uring->polls_first = !error;
	if (error == EINVAL) { /* before Linux 6.1 */
		parameters = (struct io_uring_params){.flags = IORING_SETUP_CQSIZE,
		                                      .cq_entries = completion_entries};
		error = -io_uring_queue_init_params(submission_entries, &uring->ring, &parameters);
	}
	if (!error && (error = check_features(uring)))
		io_uring_queue_exit(&uring->ring);
	if (error) {
		free(uring);
		return error;
	}

	cpu_set_t cores;
	if (!sched_getaffinity(0, sizeof(cores), &cores))
		io_uring_register_iowq_aff(&uring->ring, sizeof(cores), &cores);
	unsigned limits[2] = {kernel_threads_max, kernel_threads_max};
	io_uring_register_iowq_max_workers(&uring->ring, limits);
	worker->backend_state = uring;
	return 0;
}

static void uring_close(struct worker *worker)
{
	struct uring *uring = worker->backend_state;
	io_uring_queue_exit(&uring->ring);
	free(uring);
}

static void check_entered(int result)
{
	if (result >= 0 || result == -ETIME || result == -EINTR || result == -EAGAIN ||
	    result == -EBUSY || result == -ENOMEM)
		return;
	/* The kernel may still own buffers that fibers would go on to reuse. */
	log_error("io_uring stopped working: %s", strerror(-result));
	abort();
}

static void reap(struct uring *uring)
{
	struct io_uring_cqe *completion;
	unsigned head, count = 0;
	io_uring_for_each_cqe(&uring->ring, head, completion)
	{
		void *owner = io_uring_cqe_get_data(completion);
		if (owner == uring)
			uring->wake_armed = false;
		else if (owner)
			io_finish(owner, completion->res);
		count++;
	}
	io_uring_cq_advance(&uring->ring, count);
}

static struct io_uring_sqe *next_entry(struct uring *uring)
{
	struct io_uring_sqe *entry;
	while (!(entry = io_uring_get_sqe(&uring->ring))) {
		int result = io_uring_submit(&uring->ring);
		check_entered(result);
		if (result == -EBUSY)
			reap(uring);
	}
	return entry;
}

static void prepare(struct uring *uring, struct io_uring_sqe *entry, const struct io *io)
{
	switch (io->operation) {
	case IO_OPEN:
		io_uring_prep_openat(entry, io->file, io->path, io->flags, io_file_mode);
		break;
	case IO_UNLINK:
		io_uring_prep_unlinkat(entry, io->file, io->path, 0);
		break;
	case IO_READ:
		io_uring_prep_readv(entry, io->file, io->pieces, (unsigned)io->count, io->offset);
		break;
	case IO_WRITE:
		io_uring_prep_writev(entry, io->file, io->pieces, (unsigned)io->count, io->offset);
		break;
	case IO_SYNC_DATA:
	case IO_SYNC:
		io_uring_prep_fsync(entry, io->file,
		                    io->operation == IO_SYNC_DATA ? IORING_FSYNC_DATASYNC : 0);
		break;
	case IO_ALLOCATE:
		io_uring_prep_fallocate(entry, io->file, 0, (off_t)io->offset, (off_t)io->size);
		break;
	case IO_POLL:
		io_uring_prep_poll_add(entry, io->file, (unsigned)io->flags);
		break;
	case IO_RECEIVE:
		io_uring_prep_recv(entry, io->file, io->pieces->iov_base, io->pieces->iov_len, 0);
		if (uring->polls_first)
			entry->ioprio |= IORING_RECVSEND_POLL_FIRST;
		break;
	case IO_SEND:
		io_uring_prep_sendmsg(entry, io->file, io->header, (unsigned)io->flags);
		break;
	case IO_TRUNCATE:
	case IO_SIZE:
		abort();
	}
}

static bool uring_submit(struct worker *worker, struct io *io)
{
	struct uring *uring = worker->backend_state;
	if (io->operation == IO_TRUNCATE || io->operation == IO_SIZE ||
	    (io->operation == IO_UNLINK && !uring->unlinks))
		return false;
	struct io_uring_sqe *entry = next_entry(uring);
	prepare(uring, entry, io);
	io_uring_sqe_set_data(entry, io);
	if ((io->operation == IO_READ || io->operation == IO_WRITE) &&
	    io->pieces->iov_len >= submit_at_once_bytes)
		check_entered(io_uring_submit(&uring->ring));
	return true;
}

static void uring_cancel(struct worker *worker, struct io *io)
{
	struct io_uring_sqe *entry = next_entry(worker->backend_state);
	io_uring_prep_cancel(entry, io, 0);
	io_uring_sqe_set_data(entry, NULL);
}

static void uring_collect(struct worker *worker, int timeout_ms)
{
	struct uring *uring = worker->backend_state;
	if (!uring->wake_armed) {
		struct io_uring_sqe *entry = next_entry(uring);
		io_uring_prep_read(entry, worker->wake_file, &worker->wake_count,
		                   sizeof(worker->wake_count), 0);
		io_uring_sqe_set_data(entry, uring);
		uring->wake_armed = true;
	}
	if (!timeout_ms || worker->ready.count) {
		check_entered(io_uring_submit_and_get_events(&uring->ring));
	} else if (timeout_ms < 0) {
		check_entered(io_uring_submit_and_wait(&uring->ring, 1));
	} else {
		struct __kernel_timespec limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000000LL};
		struct io_uring_cqe *first;
		check_entered(
			io_uring_submit_and_wait_timeout(&uring->ring, &first, 1, &limit, NULL));
	}
	worker->slice_started_ns = clock_steady_ns();
	reap(uring);
}

const struct backend backend_uring = {
	.name = "uring",
	.moves_socket_bytes = true,
	.open = uring_open,
	.close = uring_close,
	.submit = uring_submit,
	.cancel = uring_cancel,
	.collect = uring_collect,
};
