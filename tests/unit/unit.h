/* cmocka, with the headers that it expects before it, and seeded randomness. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/base.h"

static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	*seed += UINT64_C(0x9e3779b97f4a7c15);
	return mix_u64(*seed) % bound;
}
