/* Shuffled epochs with no table of the order. */
#pragma once

#include "base/base.h"

enum {
	shuffle_rounds = 4
};

/*
 * Which of `total` items has a turn; later turns go on into the next epochs. Each round permutes
 * the numbers below a power of two, and a result that is no item's goes through again.
 */
static inline uint64_t shuffle(uint64_t total, uint64_t first_epoch, uint64_t turn)
{
	unsigned bits = 64 - (unsigned)__builtin_clzll(total);
	uint64_t mask = (UINT64_C(1) << bits) - 1, number = turn % total;
	uint64_t epoch = first_epoch + turn / total;
	do {
		for (uint64_t round = 0; round < shuffle_rounds; round++) {
			uint64_t key = mix_u64(epoch * shuffle_rounds + round);
			number = (number * (key | 1) + (key >> 32)) & mask;
			number ^= number >> (bits + 1) / 2;
		}
	} while (number >= total);
	return number;
}
