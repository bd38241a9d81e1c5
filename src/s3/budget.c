#include "s3/budget.h"

#include <pthread.h>

#include "runtime/fair.h"
#include "runtime/runtime.h"

enum {
	pause_max_ms = 32,
	times_free = 3,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t used_bytes[s3_budget_count], held_bytes[s3_budget_count][fair_holders];

static bool try_take(enum s3_budget budget, size_t bytes, uint32_t tenant)
{
	pthread_mutex_lock(&lock);
	size_t *held = &held_bytes[budget][tenant % fair_holders];
	bool taken = fair_may_hold(tenant ? *held : 0, bytes, s3_budget_bytes - used_bytes[budget],
	                           times_free);
	*held += taken ? bytes : 0;
	used_bytes[budget] += taken ? bytes : 0;
	pthread_mutex_unlock(&lock);
	return taken;
}

/* There is no queue, so that a small request is never stuck behind a large one. */
yields bool s3_budget_take(struct s3_holdings *holdings, enum s3_budget budget, size_t bytes,
                           uint64_t wait_max_ms)
{
	assert(!holdings->bytes[budget]);
	uint64_t waited_ms = 0;
	holdings->tenants[budget] = fiber_ticket().tenant;
	while (!try_take(budget, bytes, holdings->tenants[budget])) {
		if (waited_ms >= wait_max_ms)
			return false;
		uint64_t pause_ms = min_u64(waited_ms + 1, pause_max_ms);
		fiber_sleep_for(pause_ms, WAIT_MEMORY);
		waited_ms += pause_ms;
	}
	holdings->bytes[budget] = bytes;
	return true;
}

void s3_budget_keep(struct s3_holdings *holdings, enum s3_budget budget, size_t bytes)
{
	if (holdings->bytes[budget] <= bytes)
		return;
	size_t freed = holdings->bytes[budget] - bytes;
	pthread_mutex_lock(&lock);
	used_bytes[budget] -= freed;
	held_bytes[budget][holdings->tenants[budget] % fair_holders] -= freed;
	pthread_mutex_unlock(&lock);
	holdings->bytes[budget] = bytes;
}
