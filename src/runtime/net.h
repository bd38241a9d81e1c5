/*
 * Socket calls that suspend the calling fiber. They return what the system call does, or a negated
 * errno: -ETIMEDOUT after `timeout_ms` without progress (0: never; it may run over by half a
 * second). Sockets must be non-blocking. One fiber uses a socket at a time; another may wake it
 * with shutdown(2). Close with plain close(2).
 */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "base/base.h"

/*
 * At least one byte, or 0 at the end of the stream. Tries at once, and waits only if it must. The
 * peer owes `due_size` bytes, or 0 if that is unknown: while many are due, it wakes for them in
 * bulk, up to a quarter of a second after the first.
 */
yields ssize_t net_receive(int socket, void *buffer, size_t size, size_t due_size,
                           uint64_t timeout_ms);

/* The same where the bytes are unlikely to have arrived, as for a next request: waits first. */
yields ssize_t net_await(int socket, void *buffer, size_t size, uint64_t timeout_ms);

/*
 * Sends what the socket has room for, which may be nothing. On a busy thread, small sends leave
 * together in the one system call that ends the round.
 */
yields ssize_t net_send(int socket, struct iovec *pieces, size_t count);

/* Waits for POLLIN or POLLOUT, or for an error on the socket, and returns 0. */
yields int net_poll(int socket, short events, uint64_t timeout_ms);
