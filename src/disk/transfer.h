/* A read or write that waits its turn at the drive and is carried through to its last byte. */
#pragma once

#include "disk/drive.h"
#include "runtime/event.h"

struct transfer {
	struct drive *drive;
	struct file_name name;
	int file;
	struct ticket ticket;
	enum sched_direction direction;
	struct iovec *pieces; /* aligned; changed by the transfer, and must outlive it */
	size_t count;
	uint64_t offset;

	uint64_t started_ns;
	struct sched_turn turn;
	struct event admitted; /* on a plain thread */
	struct io io, flush;   /* the second only if the turn brings one */
};

/* A fiber goes on at once, also if the transfer has to wait. */
yields void transfer_start(struct transfer *transfer);

/* Must follow every start. A file that ends too early is STATUS_DAMAGED. */
yields enum status transfer_wait(struct transfer *transfer);

static inline bool transfer_is_done(const struct transfer *transfer)
{
	return transfer->io.done && (!transfer->turn.flushes || transfer->flush.done);
}
