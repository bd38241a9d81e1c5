#include "sched/sched.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "runtime/runtime.h"
#include "sched/steer.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	/* What an I/O costs a drive whatever its size. */
	io_overhead_bytes = 16 * 1024
};

static const enum counter class_counters[class_count] = {
	[CLASS_SERVING] = COUNTER_SERVING_BYTES,
	[CLASS_TRAINING] = COUNTER_TRAINING_BYTES,
	[CLASS_BACKGROUND] = COUNTER_BACKGROUND_BYTES,
};

struct lane {
	struct fair_queue waiting;
	enum knob budget;
	uint64_t bytes, other_bytes; /* in flight: all, and that of the classes below serving */
	uint64_t window_bytes;
};

struct sched_queue {
	pthread_mutex_t lock;
	struct lane lanes[2];
	struct steer steer;
	struct sched_history history;
	uint64_t unflushed_bytes;
	enum {
		FLUSH_NONE,
		FLUSH_DUE, /* after a write that is in flight */
		FLUSH_UNDER_WAY,
	} flush;
};

struct sched_queue *sched_queue_create(void)
{
	struct sched_queue *queue = must_calloc(1, sizeof(*queue));
	pthread_mutex_init(&queue->lock, NULL);
	queue->lanes[SCHED_READ].budget = KNOB_DRIVE_READ_BYTES;
	queue->lanes[SCHED_WRITE].budget = KNOB_DRIVE_WRITE_BYTES;
	for (size_t i = 0; i < COUNT_OF(queue->lanes); i++)
		fair_init(&queue->lanes[i].waiting);
	return queue;
}

void sched_queue_destroy(struct sched_queue *queue)
{
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

static bool is_serving(const struct sched_turn *turn)
{
	return turn->ticket.class == CLASS_SERVING;
}

/* An I/O larger than the whole room goes alone. */
static bool fits(uint64_t in_flight, uint64_t bytes, uint64_t room)
{
	return !in_flight || in_flight + bytes <= room;
}

/* The last I/O may overhang, or small ones would keep a large one out for ever. */
static bool window_is_open(const struct fair_item *item, void *context)
{
	const struct lane *lane = context;
	return item->ticket.class == CLASS_SERVING ||
	       lane->other_bytes + steer_io_min_bytes / 2 < lane->window_bytes;
}

static bool brings_a_flush(struct sched_queue *queue, const struct sched_turn *turn,
                           uint64_t now_ns)
{
	if (turn->direction != SCHED_WRITE || is_serving(turn))
		return false;
	uint64_t most = steer_flush_bytes(&queue->steer, now_ns);
	queue->unflushed_bytes = most == UINT64_MAX ? 0 : queue->unflushed_bytes + turn->bytes;
	if (queue->flush || queue->unflushed_bytes + steer_io_min_bytes / 2 < most)
		return false;
	queue->unflushed_bytes = 0;
	queue->flush = FLUSH_DUE;
	return true;
}

/* Where flushes are what delays reads, no read should find writes queued behind one. */
static uint64_t window_of(const struct sched_queue *queue, const struct lane *lane, uint64_t now_ns)
{
	uint64_t bytes = steer_window_bytes(&queue->steer, now_ns);
	bool closed = queue->flush && lane == &queue->lanes[SCHED_WRITE] &&
	              queue->steer.flush_bytes / 2 <= bytes;
	return closed ? 0 : bytes;
}

/* Moves the turns that may now start to `admitted`. */
static void admit(struct sched_queue *queue, struct lane *lane, uint64_t now_ns,
                  struct list *admitted)
{
	lane->window_bytes = window_of(queue, lane, now_ns);
	for (struct fair_item *item; (item = fair_next(&lane->waiting, window_is_open, lane));) {
		struct sched_turn *turn = CONTAINER_OF(item, struct sched_turn, item);
		if (!fits(lane->bytes, turn->bytes, knob(lane->budget)))
			return;
		fair_take(&lane->waiting, item);
		lane->bytes += turn->bytes;
		lane->other_bytes += is_serving(turn) ? 0 : turn->bytes;
		turn->before = queue->history;
		turn->flushes = brings_a_flush(queue, turn, now_ns);
		if (turn->flushes)
			lane->window_bytes = window_of(queue, lane, now_ns);
		list_append(admitted, &item->line);
	}
}

/* Returns whether `own` was among them, and does not call that one. */
static bool announce(struct list *admitted, const struct sched_turn *own)
{
	bool found = false;
	for (struct list *link; (link = list_pop(admitted));) {
		struct sched_turn *turn = CONTAINER_OF(link, struct sched_turn, item.line);
		if (turn == own)
			found = true;
		else
			turn->admitted(turn);
	}
	return found;
}

bool sched_enter(struct sched_queue *queue, struct sched_turn *turn, uint64_t now_ns)
{
	struct lane *lane = &queue->lanes[turn->direction];
	struct list admitted;
	list_init(&admitted);
	telemetry_add(class_counters[turn->ticket.class], turn->bytes);

	pthread_mutex_lock(&queue->lock);
	fair_add(&lane->waiting, &turn->item, turn->ticket, turn->bytes + io_overhead_bytes);
	admit(queue, lane, now_ns, &admitted);
	queue->history.waited += !is_serving(turn) && list_is_empty(&admitted);
	pthread_mutex_unlock(&queue->lock);
	bool starts = announce(&admitted, turn);
	telemetry_add(COUNTER_SCHED_WAITS, !starts);
	return starts;
}

static void observe(struct sched_queue *queue, const struct sched_turn *turn, uint64_t started_ns,
                    uint64_t now_ns)
{
	struct steer_read read = {turn->bytes, started_ns, now_ns};
	read.flushed =
		queue->flush == FLUSH_UNDER_WAY || queue->history.flushed != turn->before.flushed;
	read.shared = read.flushed || queue->history.ended != turn->before.ended;
	read.limited = queue->history.waited != turn->before.waited;
	for (size_t i = 0; i < COUNT_OF(queue->lanes); i++) {
		const struct lane *lane = &queue->lanes[i];
		read.shared |= lane->other_bytes > 0;
		read.limited |= lane->other_bytes && lane->waiting.count;
	}
	steer_observe(&queue->steer, read);
}

void sched_leave(struct sched_queue *queue, struct sched_turn *turn, uint64_t started_ns,
                 uint64_t now_ns)
{
	struct lane *lane = &queue->lanes[turn->direction];
	struct list admitted;
	list_init(&admitted);

	pthread_mutex_lock(&queue->lock);
	lane->bytes -= turn->bytes;
	if (!is_serving(turn)) {
		lane->other_bytes -= turn->bytes;
		queue->history.ended++;
		if (turn->flushes)
			queue->flush = FLUSH_UNDER_WAY;
	} else if (turn->direction == SCHED_READ) {
		observe(queue, turn, started_ns, now_ns);
	}
	admit(queue, lane, now_ns, &admitted);
	pthread_mutex_unlock(&queue->lock);
	announce(&admitted, NULL);
}

void sched_flushed(struct sched_queue *queue, uint64_t started_ns, uint64_t now_ns)
{
	struct list admitted;
	list_init(&admitted);
	pthread_mutex_lock(&queue->lock);
	queue->flush = FLUSH_NONE;
	queue->history.flushed++;
	steer_observe_flush(&queue->steer, started_ns, now_ns);
	admit(queue, &queue->lanes[SCHED_WRITE], now_ns, &admitted);
	pthread_mutex_unlock(&queue->lock);
	announce(&admitted, NULL);
}

uint64_t sched_window_bytes(struct sched_queue *queue, uint64_t now_ns)
{
	pthread_mutex_lock(&queue->lock);
	uint64_t bytes = steer_window_bytes(&queue->steer, now_ns);
	pthread_mutex_unlock(&queue->lock);
	return bytes;
}

uint64_t sched_io_bytes(struct sched_queue *queue, enum sched_class class)
{
	if (class == CLASS_SERVING || !runtime_is_serving())
		return GIB;
	return steer_io_bytes(min_u64(sched_window_bytes(queue, clock_steady_ns()), 4 * GIB));
}
