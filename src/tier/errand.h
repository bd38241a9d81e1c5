/*
 * Threads for the calls that block on a backing store, started as they are needed. Each lane has
 * its own limits, so neither the drain nor one store that hangs keeps a reader waiting. Within a
 * lane, errands start in the order of runtime/fair.h.
 */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "base/status.h"
#include "runtime/fair.h"

struct link;

enum lane {
	LANE_DEMAND, /* a client waits for it */
	LANE_AHEAD,  /* readahead and prefetch */
	LANE_DRAIN,
	lane_count
};

enum {
	errand_threads_max = 240
};

struct errand {
	struct link *link; /* which the errand's owner holds */
	enum lane lane;
	/* May free the errand. */
	void (*run)(struct errand *errand);
	struct ticket ticket; /* of whoever posted it */
	struct fair_item turn;
};

/* One link's part of the threads. */
struct errand_share {
	unsigned running[lane_count], serving; /* the second among those of LANE_DEMAND */
};

struct errands {
	pthread_mutex_t lock;
	pthread_cond_t posted;
	struct fair_queue lanes[lane_count];
	unsigned running[lane_count], serving, idle, summoned;
	bool stopping;
	cpu_set_t cores; /* a thread that a pinned one starts would inherit its one core */
	pthread_t threads[errand_threads_max];
	size_t thread_count;
};

bool errands_start(struct errands *errands, struct problem *problem);
/* Runs those that were posted, and ends the threads. */
void errands_stop(struct errands *errands);

void errand_post(struct errand *errand);

/*
 * Runs `work` on one of the threads, and waits for it. STATUS_UNAVAILABLE at once if the backing
 * store is down and a few others are finding out whether it still is.
 */
yields enum status errand_call(struct link *link, enum status (*work)(void *argument),
                               void *argument);

/* Whether errand_call would fail at once. */
bool errand_is_futile(struct link *link);
