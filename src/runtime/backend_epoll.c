/* The back end for hosts that forbid io_uring: epoll for sockets, and the thread pool for files. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/worker.h"

enum {
	events_per_wait = 128
};

_Static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT, "poll's flags serve as epoll's");

static int epoll_file(const struct worker *worker)
{
	return *(const int *)worker->backend_state;
}

static int epoll_open(struct worker *worker)
{
	int file = epoll_create1(EPOLL_CLOEXEC);
	if (file < 0)
		return errno;
	struct epoll_event wake = {.events = EPOLLIN};
	if (epoll_ctl(file, EPOLL_CTL_ADD, worker->wake_file, &wake)) {
		int error = errno;
		close(file);
		return error;
	}
	int *state = must_calloc(1, sizeof(*state));
	*state = file;
	worker->backend_state = state;
	return 0;
}

static void epoll_close(struct worker *worker)
{
	close(epoll_file(worker));
	free(worker->backend_state);
}

static bool epoll_submit(struct worker *worker, struct io *io)
{
	if (io->operation != IO_POLL)
		return false;
	struct epoll_event event = {.events = (unsigned)io->flags | EPOLLONESHOT, .data.ptr = io};
	if (epoll_ctl(epoll_file(worker), EPOLL_CTL_MOD, io->file, &event) &&
	    (errno != ENOENT || epoll_ctl(epoll_file(worker), EPOLL_CTL_ADD, io->file, &event)))
		io_finish(io, -errno);
	return true;
}

static void epoll_cancel(struct worker *worker, struct io *io)
{
	epoll_ctl(epoll_file(worker), EPOLL_CTL_DEL, io->file, NULL);
	io_finish(io, -ECANCELED);
}

static void epoll_collect(struct worker *worker, int timeout_ms)
{
	struct epoll_event events[events_per_wait];
	int count = epoll_wait(epoll_file(worker), events, events_per_wait, timeout_ms);
	worker->slice_started_ns = clock_steady_ns();
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr)
			io_finish(events[i].data.ptr, events[i].events);
		else
			eventfd_read(worker->wake_file, &worker->wake_count);
	}
}

const struct backend backend_epoll = {
	.name = "epoll",
	.open = epoll_open,
	.close = epoll_close,
	.submit = epoll_submit,
	.cancel = epoll_cancel,
	.collect = epoll_collect,
};
