/* A plain thread's waits until a time on the steady clock. */
#pragma once

#include <pthread.h>

#include "base/clock.h"

static inline struct timespec timespec_of_ns(uint64_t time_ns)
{
	return (struct timespec){(time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000)};
}

/* As pthread_cond_wait. False once the deadline has passed. */
static inline bool wait_until_ms(pthread_cond_t *condition, pthread_mutex_t *lock,
                                 uint64_t deadline_ms)
{
	struct timespec deadline = {(time_t)(deadline_ms / 1000),
	                            (long)(deadline_ms % 1000) * 1000000};
	return !pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

/* Tells a thread that rests between rounds of its work to end. */
struct stop_signal {
	pthread_mutex_t lock;
	pthread_cond_t given;
	bool is_given;
};

#define STOP_SIGNAL_NEW ((struct stop_signal){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

static inline void stop_signal_give(struct stop_signal *stop)
{
	pthread_mutex_lock(&stop->lock);
	stop->is_given = true;
	pthread_cond_broadcast(&stop->given);
	pthread_mutex_unlock(&stop->lock);
}

/* False, at once, when the signal has been given. */
static inline bool rest_until_ms(struct stop_signal *stop, uint64_t deadline_ms)
{
	pthread_mutex_lock(&stop->lock);
	while (!stop->is_given && wait_until_ms(&stop->given, &stop->lock, deadline_ms))
		;
	bool goes_on = !stop->is_given;
	pthread_mutex_unlock(&stop->lock);
	return goes_on;
}
