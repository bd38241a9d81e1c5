/*
 * Decides whose I/O a drive gets next. Each drive has one queue for all threads, with a budget of
 * bytes in flight for reads and another for writes, which come free in the order of runtime/fair.h.
 * While the drive serves, the other classes must also fit in the window of sched/steer.h.
 */
#pragma once

#include "runtime/fair.h"

enum sched_direction {
	SCHED_READ,
	SCHED_WRITE,
};

struct sched_queue;

/* Counts of the classes below serving. By these a serving read tells what happened beside it. */
struct sched_history {
	uint64_t ended, waited, flushed;
};

/* One I/O, from sched_enter to sched_leave. */
struct sched_turn {
	struct ticket ticket;
	enum sched_direction direction;
	uint64_t bytes;
	/* Runs on the thread that made room, and must not yield. */
	void (*admitted)(struct sched_turn *turn);

	/* Set on admission: after this write, flush the drive's cache and call sched_flushed. */
	bool flushes;

	struct fair_item item;
	struct sched_history before;
};

struct sched_queue *sched_queue_create(void);
void sched_queue_destroy(struct sched_queue *queue);

/* True if the I/O may start now. Otherwise it may once `admitted` has been called. */
bool sched_enter(struct sched_queue *queue, struct sched_turn *turn, uint64_t now_ns);
void sched_leave(struct sched_queue *queue, struct sched_turn *turn, uint64_t started_ns,
                 uint64_t now_ns);
void sched_flushed(struct sched_queue *queue, uint64_t started_ns, uint64_t now_ns);

/* What the classes below serving may have in flight in each direction; UINT64_MAX for any. */
uint64_t sched_window_bytes(struct sched_queue *queue, uint64_t now_ns);

/* The largest I/O that this class should make just now: a power of two. */
uint64_t sched_io_bytes(struct sched_queue *queue, enum sched_class class);
