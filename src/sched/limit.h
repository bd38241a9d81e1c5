/* A token bucket whose rate may change at any time. Its owner locks it and tells the time. */
#pragma once

#include "base/base.h"

enum {
	limit_burst_ms = 100
};

/* A zeroed one is full. */
struct limit {
	double tokens;
	uint64_t filled_ns, per_second;
};

/* Takes `amount` and returns 0, or returns how long to wait. A rate of 0 is no limit. */
static inline uint64_t limit_take(struct limit *limit, uint64_t per_second, uint64_t amount,
                                  uint64_t now_ns)
{
	double rate = (double)per_second / 1e9, most = rate * limit_burst_ms * 1e6;
	/* A debt from a higher rate could take hours to pay off. */
	if (per_second < limit->per_second && limit->tokens < 0)
		limit->tokens = 0;
	limit->per_second = per_second;
	limit->tokens += rate * (double)(now_ns - limit->filled_ns);
	limit->tokens = limit->tokens < most && per_second ? limit->tokens : most;
	limit->filled_ns = now_ns;
	if (limit->tokens < 0)
		return (uint64_t)(-limit->tokens / rate) + 1;
	limit->tokens -= (double)amount;
	return 0;
}
