#include "runtime/net.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "runtime/worker.h"

enum {
	batched_send_size_max = 32 * 1024,
	gathered_size_min = 32 * 1024,
	gathered_size_max = 128 * 1024,
	gather_timeout_ms = 20,
};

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
	if (this_worker->backend->moves_socket_bytes) {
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

/* A sender that is slower than this thread would wake it for every packet or TLS record. */
static yields void gather(int socket, size_t size)
{
	if (setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)size}, sizeof(int)))
		return;
	net_poll(socket, POLLIN, gather_timeout_ms);
	setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
}

yields ssize_t net_receive(int socket, void *buffer, size_t size, size_t due_size,
                           uint64_t timeout_ms)
{
	ssize_t got = recv(socket, buffer, size, MSG_DONTWAIT);
	if (got < 0 && must_wait(errno) && due_size >= gathered_size_min) {
		gather(socket, min_u64(due_size, gathered_size_max));
		got = recv(socket, buffer, size, MSG_DONTWAIT);
	}
	if (got >= 0 || !must_wait(errno))
		return got >= 0 ? got : -errno;
	return net_await(socket, buffer, size, timeout_ms);
}

/* Serving never waits for the round's end, and a fiber that is alone has no one to share with. */
static bool joins_batch(const struct iovec *pieces, size_t count)
{
	if (!this_worker->backend->moves_socket_bytes || !this_worker->ready.count ||
	    fiber_ticket().class == CLASS_SERVING)
		return false;
	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += pieces[i].iov_len;
	return size <= batched_send_size_max;
}

yields ssize_t net_send(int socket, struct iovec *pieces, size_t count)
{
	struct msghdr header = {.msg_iov = pieces, .msg_iovlen = count};
	int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	ssize_t sent;
	if (joins_batch(pieces, count)) {
		struct io io = {IO_SEND, socket, flags, .header = &header};
		sent = run_timed(&io, 0);
	} else if ((sent = sendmsg(socket, &header, flags)) < 0) {
		sent = -errno;
	}
	return must_wait(-sent) ? 0 : sent;
}
