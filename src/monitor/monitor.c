#include "monitor/monitor.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/wait.h"
#include "runtime/account.h"

enum {
	fine_per_coarse = monitor_coarse_ms / monitor_fine_ms
};

/* A sample is kept without its unused tenants, which are most of its size. */
struct series {
	struct sample_mark mark; /* the thread's own */
	uint64_t newest;
	size_t capacity;
	char **samples;
};

struct monitor {
	struct store *store;
	struct tier *tier;
	pthread_t thread;
	struct stop_signal stop;
	pthread_mutex_t lock;
	struct series series[resolution_count];
};

static size_t size_in_use(size_t tenant_count)
{
	return offsetof(struct sample, tenants) + tenant_count * sizeof(struct tenant_load);
}

static void extend(struct monitor *monitor, enum resolution resolution)
{
	struct series *series = &monitor->series[resolution];
	struct sample sample;
	sample_take(&sample, &series->mark,
	            resolution == RESOLUTION_FINE ? TALLY_FINE : TALLY_COARSE, monitor->store,
	            monitor->tier);
	size_t size = size_in_use(sample.tenant_count);
	char *kept = memcpy(must_realloc(NULL, size), &sample, size);

	pthread_mutex_lock(&monitor->lock);
	char **place = &series->samples[sample.sequence % series->capacity], *oldest = *place;
	*place = kept;
	series->newest = sample.sequence;
	pthread_mutex_unlock(&monitor->lock);
	free(oldest);
}

static void *monitor_main(void *argument)
{
	struct monitor *monitor = argument;
	pthread_setname_np(pthread_self(), "stoker-monitor");
	const struct sample_mark *fine = &monitor->series[RESOLUTION_FINE].mark;
	while (rest_until_ms(&monitor->stop, fine->steady_ms + monitor_fine_ms)) {
		accounts_gather();
		extend(monitor, RESOLUTION_FINE);
		if (fine->sequence % fine_per_coarse == 0)
			extend(monitor, RESOLUTION_COARSE);
	}
	return NULL;
}

static void release(struct monitor *monitor)
{
	for (struct series *series = monitor->series; series < monitor->series + resolution_count;
	     series++) {
		for (size_t i = 0; i < series->capacity; i++)
			free(series->samples[i]);
		free(series->samples);
	}
	pthread_mutex_destroy(&monitor->lock);
	free(monitor);
}

struct monitor *monitor_start(struct store *store, struct tier *tier, struct problem *problem)
{
	struct monitor *monitor = must_calloc(1, sizeof(*monitor));
	monitor->store = store;
	monitor->tier = tier;
	pthread_mutex_init(&monitor->lock, NULL);
	monitor->stop = STOP_SIGNAL_NEW;
	for (size_t i = 0; i < resolution_count; i++) {
		struct series *series = &monitor->series[i];
		series->capacity = i == RESOLUTION_FINE ? monitor_fine_count : monitor_coarse_count;
		series->samples = must_calloc(series->capacity, sizeof(*series->samples));
		series->mark.steady_ms = clock_steady_ms();
	}
	int error = pthread_create(&monitor->thread, NULL, monitor_main, monitor);
	if (!error)
		return monitor;
	problem_set(problem, "cannot start a thread: %s", strerror(error));
	release(monitor);
	return NULL;
}

void monitor_stop(struct monitor *monitor)
{
	stop_signal_give(&monitor->stop);
	pthread_join(monitor->thread, NULL);
	release(monitor);
}

uint64_t monitor_newest(struct monitor *monitor, enum resolution resolution)
{
	pthread_mutex_lock(&monitor->lock);
	uint64_t newest = monitor->series[resolution].newest;
	pthread_mutex_unlock(&monitor->lock);
	return newest;
}

bool monitor_read(struct monitor *monitor, enum resolution resolution, uint64_t after,
                  struct sample *sample)
{
	const struct series *series = &monitor->series[resolution];
	pthread_mutex_lock(&monitor->lock);
	bool found = after < series->newest;
	if (found) {
		uint64_t forgotten = series->newest - min_u64(series->newest, series->capacity);
		const char *kept =
			series->samples[(max_u64(after, forgotten) + 1) % series->capacity];
		memcpy(sample, kept, size_in_use(0));
		memcpy(sample, kept, size_in_use(sample->tenant_count));
	}
	pthread_mutex_unlock(&monitor->lock);
	return found;
}

void monitor_cover(uint64_t newest, uint64_t seconds, struct sample_run runs[resolution_count])
{
	uint64_t after = newest - min_u64(seconds, newest);
	runs[RESOLUTION_COARSE] = (struct sample_run){0};
	if (newest - after > monitor_fine_count) {
		uint64_t last = (newest - monitor_fine_count) / fine_per_coarse + 1;
		runs[RESOLUTION_COARSE] = (struct sample_run){after / fine_per_coarse, last};
		after = last * fine_per_coarse;
	}
	runs[RESOLUTION_FINE] = (struct sample_run){after, newest};
}
