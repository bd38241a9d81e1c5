/*
 * One system call in flight. The control block belongs to the fiber that started it, which must
 * wait for it before the block or its buffers go away. On a thread that runs no fibers, io_start
 * makes the call itself and returns when it is done.
 */
#pragma once

#include <sys/uio.h>

#include "base/list.h"

enum io_operation {
	IO_OPEN,      /* `path` under the folder `file`, with `flags` */
	IO_UNLINK,    /* `path` under the folder `file` */
	IO_READ,      /* into `pieces`, from `offset` */
	IO_WRITE,     /* from `pieces`, at `offset` */
	IO_SYNC_DATA, /* fdatasync */
	IO_SYNC,      /* fsync, for folders */
	IO_ALLOCATE,  /* `size` bytes at `offset` */
	IO_TRUNCATE,  /* to `size` */
	IO_SIZE,      /* the length of `file`, or of `path` under it */
	IO_POLL,      /* a socket, for the events in `flags` */
	IO_RECEIVE,   /* from a socket into pieces[0], once there is something */
	IO_SEND,      /* what a socket has room for of `header`, with `flags` */
};

enum {
	io_file_mode = 0600
};

/* A call for another thread to make. */
struct message {
	struct message *next;
	void (*deliver)(struct message *message);
};

struct io {
	enum io_operation operation;
	int file;
	int flags;
	const char *path;
	const struct iovec *pieces;
	size_t count;
	uint64_t offset, size;
	const struct msghdr *header;
	/* Optional. Runs on the owner's thread as soon as the result is in, and must not yield. */
	void (*finished)(struct io *io);

	int64_t result; /* as from the system call, or a negated errno */

	/* The runtime's own. */
	bool done, timed_out, held;
	struct worker *worker;
	struct fiber *waiter;
	uint64_t deadline_ms;
	struct list link;
	struct message message;
};

void io_start(struct io *io);

/*
 * For an I/O that must wait its turn while its fiber goes on. After io_hold it may be waited for.
 * Any thread then calls io_release, which has `start` called with `io->message` on the owner's
 * thread. False on a plain thread, which must wait by itself.
 */
bool io_hold(struct io *io);
void io_release(struct io *io, void (*start)(struct message *message));

yields int64_t io_wait(struct io *io);

/* Makes the call on this thread, and returns its result without recording it. */
int64_t io_execute(const struct io *io);

/* Ends an I/O that was not handed to io_start, as a simulated disk does. */
void io_finish(struct io *io, int64_t result);
