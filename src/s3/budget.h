/*
 * Bounds the heap that XML holds, over all connections of the process. Any fiber may call.
 *
 * Requests and answers have a budget each, so slow senders cannot stop listings. Whoever needs both
 * takes the requests' first, and takes each only once: then no one waits in a circle. No tenant
 * gets all of either.
 */
#pragma once

#include "base/base.h"

enum {
	s3_budget_bytes = 24 * 1024 * 1024, /* of each */
	s3_budget_wait_max_ms = 10 * 1000,
};

enum s3_budget {
	BUDGET_REQUESTS,
	BUDGET_ANSWERS,
	BUDGET_BACKED_ANSWERS, /* in their place, while a backing store may keep them waiting */
	s3_budget_count
};

/* What one request holds. A zeroed one holds nothing. */
struct s3_holdings {
	size_t bytes[s3_budget_count];
	uint32_t tenants[s3_budget_count];
};

/* False if there was no room within `wait_max_ms`. */
yields bool s3_budget_take(struct s3_holdings *holdings, enum s3_budget budget, size_t bytes,
                           uint64_t wait_max_ms);

/* Gives back all but `bytes`. */
void s3_budget_keep(struct s3_holdings *holdings, enum s3_budget budget, size_t bytes);
