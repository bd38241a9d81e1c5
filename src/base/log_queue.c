#include "base/log_queue.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/wait.h"

enum {
	capacity = 1024 * 1024,
	message_reserve = 64 * 1024, /* that lines about requests leave free */
	stuck_after_ms = 100,
	flush_ms = 1000,
	gather_us = 2000,
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t filled, emptied;
	char *ring;
	uint64_t queued, written; /* bytes so far */
	uint64_t moved_ms;        /* when the last write ended, or the queue was last empty */
	_Atomic uint64_t losses;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* What cannot be written at all is let go. */
static size_t write_some(const char *bytes, size_t size)
{
	ssize_t written = write(STDERR_FILENO, bytes, size);
	if (written >= 0 || (errno != EAGAIN && errno != EINTR))
		return written > 0 ? (size_t)written : size;
	poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
	return 0;
}

static void *writer_main(void *unused)
{
	pthread_setname_np(pthread_self(), "stoker-log");
	for (;;) {
		pthread_mutex_lock(&queue.lock);
		while (queue.written == queue.queued)
			pthread_cond_wait(&queue.filled, &queue.lock);
		size_t at = queue.written % capacity;
		size_t size = min_u64(queue.queued - queue.written, capacity - at);
		pthread_mutex_unlock(&queue.lock);

		size = write_some(queue.ring + at, size);
		pthread_mutex_lock(&queue.lock);
		queue.written += size;
		queue.moved_ms = clock_steady_ms();
		pthread_mutex_unlock(&queue.lock);
		pthread_cond_broadcast(&queue.emptied);
		usleep(gather_us); /* or each request would pay for waking this thread */
	}
	return unused;
}

bool log_queue_start(struct problem *problem)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, writer_main, NULL);
	if (error)
		return problem_set(problem, "cannot start a thread: %s", strerror(error));
	pthread_detach(thread);
	queue.ring = must_calloc(capacity, 1);
	return true;
}

static void await_writer(uint64_t deadline_ms)
{
	for (uint64_t goal = queue.queued; queue.written < goal;)
		if (!wait_until_ms(&queue.emptied, &queue.lock, deadline_ms))
			return;
}

void log_queue_put(struct str lines, uint64_t count, bool awaited)
{
	if (!queue.ring) {
		fwrite(lines.data, 1, lines.size, stderr);
		return;
	}
	pthread_mutex_lock(&queue.lock);
	uint64_t waiting = queue.queued - queue.written;
	if (waiting + lines.size + (awaited ? 0 : message_reserve) > capacity) {
		queue.losses += count;
	} else {
		struct str first = str_head(lines, capacity - queue.queued % capacity);
		memcpy(queue.ring + queue.queued % capacity, first.data, first.size);
		memcpy(queue.ring, lines.data + first.size, lines.size - first.size);
		queue.queued += lines.size;
		if (!waiting) {
			queue.moved_ms = clock_steady_ms();
			pthread_cond_signal(&queue.filled);
		}
		if (awaited)
			await_writer(queue.moved_ms + stuck_after_ms);
	}
	pthread_mutex_unlock(&queue.lock);
}

void log_queue_flush(void)
{
	pthread_mutex_lock(&queue.lock);
	await_writer(clock_steady_ms() + flush_ms);
	pthread_mutex_unlock(&queue.lock);
}

uint64_t log_queue_take_losses(void)
{
	return queue.losses ? atomic_exchange(&queue.losses, 0) : 0;
}
