/* Bytes of memory that the connections of all threads share. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

struct allowance {
	_Atomic uint64_t left;
};

static inline bool allowance_take(struct allowance *allowance, uint64_t bytes)
{
	uint64_t left = atomic_load(&allowance->left);
	while (left >= bytes)
		if (atomic_compare_exchange_weak(&allowance->left, &left, left - bytes))
			return true;
	return false;
}

static inline void allowance_give(struct allowance *allowance, uint64_t bytes)
{
	atomic_fetch_add(&allowance->left, bytes);
}
