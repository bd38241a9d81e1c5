/*
 * Decides whose I/O a drive gets next. Each drive has one queue for all threads, with a budget of
 * bytes in flight for reads and another for writes. When a budget is spent, the classes share what
 * comes free in proportion to their weights, so none starves.
 */
#pragma once

#include "sched/ticket.h"

enum sched_direction {
	SCHED_READ,
	SCHED_WRITE,
};

struct sched_queue;

struct sched_queue *sched_queue_create(void);
void sched_queue_destroy(struct sched_queue *queue);

/* Waits for the I/O's turn. Each call is matched by one of sched_leave, from any thread. */
yields void sched_enter(struct sched_queue *queue, struct ticket ticket,
                        enum sched_direction direction, uint64_t bytes);
void sched_leave(struct sched_queue *queue, enum sched_direction direction, uint64_t bytes);
