/*
 * Commands that were received while replies could not be sent. Many clients read nothing until they
 * have sent their whole pipeline: without this, both sides would wait for room for ever. The bytes
 * lie in buffers that the pool can spare. One fiber owns a spool.
 */
#pragma once

#include "resp/allowance.h"
#include "runtime/pool.h"

struct spool {
	struct pool *pool;
	struct allowance *allowance;
	struct spool_piece *first, *last;
};

enum spool_result {
	SPOOL_GREW,
	SPOOL_QUIET, /* nothing had arrived */
	SPOOL_STUCK, /* there is no room, or the stream has ended */
};

/* Takes what has arrived, without waiting. */
enum spool_result spool_receive(struct spool *spool, int socket);

/* Moves up to `size` of the oldest bytes to `buffer`. 0 if it is empty. */
size_t spool_read(struct spool *spool, void *buffer, size_t size);

void spool_clear(struct spool *spool);
