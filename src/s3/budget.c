#include "s3/budget.h"

#include <stdatomic.h>

#include "runtime/runtime.h"

enum {
	pause_max_ms = 32
};

static atomic_size_t used_bytes[s3_budget_count];

static bool try_take(enum s3_budget budget, size_t bytes)
{
	size_t used = atomic_load(&used_bytes[budget]);
	while (bytes <= s3_budget_bytes - used)
		if (atomic_compare_exchange_weak(&used_bytes[budget], &used, used + bytes))
			return true;
	return false;
}

/* There is no queue, so that a small request is never stuck behind a large one. */
yields bool s3_budget_take(struct s3_holdings *holdings, enum s3_budget budget, size_t bytes,
                           uint64_t wait_max_ms)
{
	assert(!holdings->bytes[budget]);
	uint64_t waited_ms = 0;
	while (!try_take(budget, bytes)) {
		if (waited_ms >= wait_max_ms)
			return false;
		uint64_t pause_ms = min_u64(waited_ms + 1, pause_max_ms);
		fiber_sleep_ms(pause_ms);
		waited_ms += pause_ms;
	}
	holdings->bytes[budget] = bytes;
	return true;
}

void s3_budget_keep(struct s3_holdings *holdings, enum s3_budget budget, size_t bytes)
{
	if (holdings->bytes[budget] <= bytes)
		return;
	atomic_fetch_sub(&used_bytes[budget], holdings->bytes[budget] - bytes);
	holdings->bytes[budget] = bytes;
}
