/*
 * Socket calls that suspend the calling fiber. They return what the system call does, or a negated
 * errno: -ETIMEDOUT after `timeout_ms` without progress (0: never; it may run over by a quarter of
 * a second). Sockets must be non-blocking. One fiber uses a socket at a time; another may wake it
 * with shutdown(2). Close with plain close(2).
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* At least one byte, or 0 at the end of the stream. Tries at once, and waits only if it must. */
yields ssize_t net_receive(int socket, void *buffer, size_t size, uint64_t timeout_ms);

/* The same where the bytes are unlikely to have arrived, as for a next request: waits first. */
yields ssize_t net_await(int socket, void *buffer, size_t size, uint64_t timeout_ms);

/* Waits for POLLIN or POLLOUT, or for an error on the socket, and returns 0. */
yields int net_poll(int socket, short events, uint64_t timeout_ms);
