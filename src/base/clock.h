#pragma once

#include <time.h>

#include "base/base.h"

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* For durations: never steps back. */
static inline uint64_t clock_steady_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

static inline uint64_t clock_steady_ms(void)
{
	return clock_steady_ns() / 1000000;
}

/* Whether a time on the steady clock, with 0 for never, is less than `duration_ms` ago. */
static inline bool clock_was_within(uint64_t time_ms, uint64_t duration_ms)
{
	return time_ms && clock_steady_ms() < time_ms + duration_ms;
}

/* Since 1970, UTC. */
static inline uint64_t clock_wall_ms(void)
{
	return clock_read_ns(CLOCK_REALTIME) / 1000000;
}
