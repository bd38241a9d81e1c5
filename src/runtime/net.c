#include "runtime/net.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "runtime/worker.h"

static yields int64_t run_timed(struct io *io, uint64_t timeout_ms)
{
	io_start(io);
	list_init(&io->link);
	if (timeout_ms) {
		io->deadline_ms = clock_steady_ms() + timeout_ms;
		list_append(&this_worker->timed, &io->link);
	}
	int64_t result = io_wait(io);
	list_remove(&io->link);
	return result < 0 && io->timed_out ? -ETIMEDOUT : result;
}

static bool must_wait(int64_t error)
{
	return error == EAGAIN || error == EINTR;
}

yields int net_poll(int socket, short events, uint64_t timeout_ms)
{
	assert(this_worker);
	struct io io = {.operation = IO_POLL, .file = socket, .flags = events};
	int64_t result = run_timed(&io, timeout_ms);
	return result < 0 ? (int)result : 0;
}

yields ssize_t net_await(int socket, void *buffer, size_t size, uint64_t timeout_ms)
{
	if (this_worker->backend->receives) {
		struct iovec piece = {buffer, size};
		struct io io = {.operation = IO_RECEIVE, .file = socket, .pieces = &piece};
		int64_t result = run_timed(&io, timeout_ms);
		if (!must_wait(-result))
			return result;
	}
	for (;;) {
		int error = net_poll(socket, POLLIN, timeout_ms);
		if (error)
			return error;
		ssize_t got = recv(socket, buffer, size, MSG_DONTWAIT);
		if (got >= 0 || !must_wait(errno))
			return got >= 0 ? got : -errno;
	}
}

yields ssize_t net_receive(int socket, void *buffer, size_t size, uint64_t timeout_ms)
{
	ssize_t got = recv(socket, buffer, size, MSG_DONTWAIT);
	if (got >= 0 || !must_wait(errno))
		return got >= 0 ? got : -errno;
	return net_await(socket, buffer, size, timeout_ms);
}
