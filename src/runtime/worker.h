/* The runtime's threads, as its own files see them. Only the owning thread touches a worker. */
#pragma once

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "runtime/account.h"
#include "runtime/fair.h"
#include "runtime/io.h"
#include "runtime/runtime.h"

struct fiber {
	struct context *context;
	struct worker *worker;
	void (*function)(void *argument);
	void *argument;
	bool returned;
	uint64_t wake_ms;
	struct ticket ticket;
	uint64_t ready_ns, slice_ns; /* its last slice is the guess for the next */
	struct fair_item turn;       /* in `ready` */
	struct list link;            /* in `sleepers` */
	struct message wake;
	enum wait wait;          /* why it was last suspended */
	struct account *account; /* or NULL */
	uint64_t account_closed_ns;
};

struct worker {
	unsigned number;
	pthread_t thread;
	const struct backend *backend;
	void *backend_state;
	struct context *context; /* of the thread's own stack */
	struct fiber *running;
	uint64_t slice_started_ns; /* between fibers: the time, as last seen */
	uint64_t now_ms, next_sweep_ms;
	uint64_t wake_count; /* where the wake file is read to */
	struct fair_queue ready;
	struct list sleepers;
	struct list timed; /* socket waits with a deadline */
	struct books *books;

	/* Other threads touch only these. */
	alignas(64) _Atomic(struct message *) inbox;
	atomic_bool asleep;
	atomic_uint posting;
	int wake_file;
};

struct backend {
	const char *name;
	bool moves_socket_bytes; /* it can do IO_RECEIVE and IO_SEND */
	/* On the worker's thread. Returns 0 or an errno. */
	int (*open)(struct worker *worker);
	void (*close)(struct worker *worker);
	/* False for an operation that the back end leaves to the thread pool. */
	bool (*submit)(struct worker *worker, struct io *io);
	/* Makes a socket wait finish soon. */
	void (*cancel)(struct worker *worker, struct io *io);
	/* Finishes what is done, waiting up to `timeout_ms` (-1: no limit) for that or a wake. */
	void (*collect)(struct worker *worker, int timeout_ms);
};

extern const struct backend backend_uring, backend_epoll;

extern _Thread_local struct worker *this_worker;

/* From any thread. */
void worker_post(struct worker *worker, struct message *message);

/* Returns after fiber_wake, which any thread may call once per suspension. */
yields void fiber_suspend(enum wait wait);
void fiber_wake(struct fiber *fiber);

/* Runs a ready fiber until it yields. True if it has returned, and is gone. */
bool fiber_resume(struct fiber *fiber);

/* How long fibers may run before finished I/O is collected. */
uint64_t fiber_slice_ns(void);

/* Keeps the runtime running for as long as a fiber lives. */
void runtime_count_fiber(int change);
struct worker *runtime_worker(unsigned number);

/* Free them with free. */
struct books *books_create(void);

/* Ends what the account, which may be NULL, was waiting for. */
static inline void account_turn(struct account *account, enum wait next, uint64_t now_ns)
{
	if (!account)
		return;
	if (now_ns > account->until_ns) {
		account->usage.spent_ns[account->wait] += now_ns - account->until_ns;
		account->until_ns = now_ns;
	}
	account->wait = next;
}

/* Cancels the socket waits whose time is up. */
void io_sweep(struct worker *worker);

/* The pool of threads that make blocking calls for fibers. It grows as it is needed. */
void offload_start(const cpu_set_t *cores);
void offload_submit(struct io *io);
void offload_stop(void);
