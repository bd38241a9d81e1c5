/*
 * The bounded pool of aligned buffers that all data moves through. Any thread may use it.
 *
 * A request waits for one buffer while it holds none, and only tries for more: otherwise the pool
 * deadlocks. Waiters are served in the order of runtime/fair.h, by their fiber's ticket. A tenant
 * may hold only a few times what it leaves free, so its stalled connections stop no one else.
 */
#pragma once

#include "base/status.h"

enum {
	pool_buffer_size_min = 4096,
	pool_buffer_size_max = 1024 * 1024,
};

struct pool;

struct buffer {
	char *data;  /* aligned to 4 KiB; NULL for no buffer */
	size_t size; /* what was asked for, rounded up to a power of two */
};

struct pool *pool_create(uint64_t bytes, struct problem *problem);
void pool_destroy(struct pool *pool);
uint64_t pool_size(const struct pool *pool);

/* An `urgent` request, such as a serving read, or a tiny one, goes first and may use a reserve. */
yields struct buffer pool_take(struct pool *pool, size_t size, bool urgent);

/* No buffer if the pool is contended or running low, unless it is tiny and the thread has one. */
struct buffer pool_try_take(struct pool *pool, size_t size);

/* Zeroes `buffer`. Does nothing if it is already so. */
void pool_give(struct pool *pool, struct buffer *buffer);

/* True while someone waits who could use what the caller holds: it should give some back. */
bool pool_is_contended(struct pool *pool);
