#include "http/pace.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "runtime/net.h"

enum {
	millisecond_ns = 1000 * 1000,
	byte_earns_ns = 1000 * millisecond_ns / http_bytes_per_second_min,
};

struct pace pace_begin(uint64_t stall_timeout_ms)
{
	int64_t credit_ns = (int64_t)stall_timeout_ms * millisecond_ns;
	return (struct pace){credit_ns, credit_ns};
}

uint64_t pace_patience_ms(const struct pace *pace)
{
	return pace->credit_ns > 0 ? (uint64_t)pace->credit_ns / millisecond_ns : 0;
}

void pace_record(struct pace *pace, uint64_t waited_ns, uint64_t bytes)
{
	pace->credit_ns += (int64_t)bytes * byte_earns_ns - (int64_t)waited_ns;
	if (pace->credit_ns > pace->credit_max_ns)
		pace->credit_ns = pace->credit_max_ns;
}

yields int pace_send(struct pace *pace, int socket, struct iovec *pieces, size_t count)
{
	for (uint64_t waited_ns = 0;;) {
		ssize_t sent = net_send(socket, pieces, count);
		if (sent < 0)
			return (int)sent;
		size_t left = (size_t)sent;
		pace_record(pace, waited_ns, left);
		for (; count && left >= pieces->iov_len; pieces++, count--)
			left -= pieces->iov_len;
		if (!count)
			return 0;
		pieces->iov_base = (char *)pieces->iov_base + left;
		pieces->iov_len -= left;

		uint64_t patience_ms = pace_patience_ms(pace), start_ns = clock_steady_ns();
		if (!patience_ms)
			return -ETIMEDOUT;
		/*
		 * POLLOUT waits for a third of the socket's buffer, which may be megabytes. So
		 * after a time-out, one more send tells whether the client has read anything.
		 */
		int error = pace->await_room ? pace->await_room(pace, patience_ms)
		                             : net_poll(socket, POLLOUT, patience_ms);
		if (error && error != -ETIMEDOUT)
			return error;
		waited_ns = clock_steady_ns() - start_ns;
	}
}
