/*
 * The requests that a door has memory for. While there are other keys, none may take all seats, or
 * its stalled connections would keep them out. Any fiber may call.
 */
#pragma once

#include <stdatomic.h>

#include "runtime/fair.h"

/* A zeroed one with a count is ready. */
struct seats {
	uint64_t count;
	atomic_uint taken, held[fair_holders];
};

/* False if the tenant kept its full share for a short while: answer "slow down". */
yields bool seats_take(struct seats *seats, uint32_t tenant);
void seats_give(struct seats *seats, uint32_t tenant);
