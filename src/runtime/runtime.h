/*
 * Pinned threads that run fibers. There is one runtime in a process.
 *
 * A fiber never changes thread and runs until it calls a function marked `yields`. Its stack is
 * `fiber_stack_size` bytes, so anything over a few KiB belongs on the heap. Thread-local variables,
 * errno among them, are shared with the thread's other fibers.
 */
#pragma once

#include "base/status.h"
#include "runtime/ticket.h"
#include "telemetry/usage.h"

enum {
	runtime_threads_max = 256,
	runtime_threads_default_max = 16,
	fiber_stack_size = 256 * 1024,
};

enum runtime_backend {
	RUNTIME_BACKEND_AUTO, /* io_uring, or epoll with a warning where the host forbids it */
	RUNTIME_BACKEND_URING,
	RUNTIME_BACKEND_EPOLL,
};

struct runtime_options {
	unsigned threads; /* 0: one per core of the cpuset, up to runtime_threads_default_max */
	enum runtime_backend backend;
};

bool runtime_start(const struct runtime_options *options, struct problem *problem);

/* Waits until every fiber has returned, then ends the threads. Not from a fiber. */
void runtime_stop(void);

unsigned runtime_thread_count(void);
const char *runtime_backend_name(void); /* "uring" or "epoll" */

/* The number of the calling runtime thread, or -1 on any other thread. */
int runtime_thread_number(void);

/* Starts a fiber on a given thread. Any thread may call this. False if no stack could be mapped. */
bool fiber_spawn(unsigned thread, void (*function)(void *argument), void *argument);

/* Lets the thread's other fibers run, and collects finished I/O. */
yields void fiber_yield(void);

/*
 * Yields if this fiber has had the thread for its time slice. Cheap: call it in long loops. On a
 * plain thread it offers the core to others while anyone is serving.
 */
yields void fiber_be_fair(void);

/* A request that sleeps names the reason, for its account. */
yields void fiber_sleep_for(uint64_t duration_ms, enum wait wait);

static inline yields void fiber_sleep_ms(uint64_t duration_ms)
{
	fiber_sleep_for(duration_ms, WAIT_LOCK);
}

/*
 * On whose behalf the calling fiber or plain thread works. It sets its place in the run queue, and
 * among those who wait for buffers, commits and backing stores. A new fiber inherits it.
 */
struct ticket fiber_ticket(void);
void fiber_set_ticket(struct ticket ticket);

/* When the calling fiber last joined the run queue, or on a plain thread `now_ns`. */
uint64_t fiber_ready_since_ns(uint64_t now_ns);

/* Whether the serving class was at work within the last second. The others then take small steps.
 */
bool runtime_is_serving(void);

/*
 * Sets a plain thread's ticket, and in the background class keeps it from preempting others when it
 * wakes. It is not niced: a starved thread would keep the locks that it shares with serving.
 */
void thread_work_for(struct ticket ticket);
