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
