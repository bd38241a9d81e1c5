#include "sched/sched.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/list.h"
#include "runtime/event.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

/* What a byte costs each class: the inverse of its weight. */
static const uint64_t byte_costs[class_count] = {
	[CLASS_SERVING] = 1,
	[CLASS_TRAINING] = 4,
	[CLASS_BACKGROUND] = 32,
};

static const enum counter class_counters[class_count] = {
	[CLASS_SERVING] = COUNTER_SERVING_BYTES,
	[CLASS_TRAINING] = COUNTER_TRAINING_BYTES,
	[CLASS_BACKGROUND] = COUNTER_BACKGROUND_BYTES,
};

struct waiter {
	struct list link;
	uint64_t bytes;
	uint64_t turn; /* in virtual time; the smallest goes first */
	struct event admitted;
};

/* Self-clocked fair queueing between the classes. */
struct lane {
	uint64_t bytes_in_flight;
	uint64_t now, last_turns[class_count];
	struct list waiters[class_count];
	size_t waiting;
};

struct sched_queue {
	pthread_mutex_t lock;
	struct lane lanes[2];
};

struct sched_queue *sched_queue_create(void)
{
	struct sched_queue *queue = must_calloc(1, sizeof(*queue));
	pthread_mutex_init(&queue->lock, NULL);
	for (size_t i = 0; i < COUNT_OF(queue->lanes); i++)
		for (size_t k = 0; k < class_count; k++)
			list_init(&queue->lanes[i].waiters[k]);
	return queue;
}

void sched_queue_destroy(struct sched_queue *queue)
{
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

/* An I/O larger than the whole budget goes when the drive is idle. */
static bool fits(const struct lane *lane, enum sched_direction direction, uint64_t bytes)
{
	uint64_t budget =
		knob(direction == SCHED_READ ? KNOB_DRIVE_READ_BYTES : KNOB_DRIVE_WRITE_BYTES);
	return !lane->bytes_in_flight || lane->bytes_in_flight + bytes <= budget;
}

static struct waiter *next_waiter(struct lane *lane)
{
	struct waiter *next = NULL;
	for (size_t i = 0; i < class_count; i++) {
		if (list_is_empty(&lane->waiters[i]))
			continue;
		struct waiter *first = CONTAINER_OF(lane->waiters[i].next, struct waiter, link);
		if (!next || first->turn < next->turn)
			next = first;
	}
	return next;
}

yields void sched_enter(struct sched_queue *queue, struct ticket ticket,
                        enum sched_direction direction, uint64_t bytes)
{
	struct lane *lane = &queue->lanes[direction];
	struct waiter waiter = {.bytes = bytes};
	telemetry_add(class_counters[ticket.class], bytes);

	pthread_mutex_lock(&queue->lock);
	bool waits = lane->waiting || !fits(lane, direction, bytes);
	if (waits) {
		uint64_t *last = &lane->last_turns[ticket.class];
		waiter.turn = *last = max_u64(*last, lane->now) + bytes * byte_costs[ticket.class];
		list_append(&lane->waiters[ticket.class], &waiter.link);
		lane->waiting++;
	} else {
		lane->bytes_in_flight += bytes;
	}
	pthread_mutex_unlock(&queue->lock);
	if (waits) {
		telemetry_add(COUNTER_SCHED_WAITS, 1);
		event_wait(&waiter.admitted);
	}
}

void sched_leave(struct sched_queue *queue, enum sched_direction direction, uint64_t bytes)
{
	struct lane *lane = &queue->lanes[direction];
	struct list admitted;
	list_init(&admitted);

	pthread_mutex_lock(&queue->lock);
	lane->bytes_in_flight -= bytes;
	for (struct waiter *next;
	     (next = next_waiter(lane)) && fits(lane, direction, next->bytes);) {
		lane->bytes_in_flight += next->bytes;
		lane->now = next->turn;
		lane->waiting--;
		list_remove(&next->link);
		list_append(&admitted, &next->link);
	}
	pthread_mutex_unlock(&queue->lock);
	for (struct list *link; (link = list_pop(&admitted));)
		event_set(&CONTAINER_OF(link, struct waiter, link)->admitted);
}
