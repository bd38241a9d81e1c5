#include "tier/fresh.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
	slot_bits = 19,
	time_bits = 40
};

#define TIME_MASK ((UINT64_C(1) << time_bits) - 1)

/* Sequences are dense, so their low bits spread them best. A slot has the next bits, and a time. */
struct freshness {
	_Atomic uint64_t slots[1 << slot_bits];
};

struct freshness *freshness_create(void)
{
	return must_calloc(1, sizeof(struct freshness));
}

void freshness_destroy(struct freshness *freshness)
{
	free(freshness);
}

static _Atomic uint64_t *slot_of(struct freshness *freshness, uint64_t sequence)
{
	return &freshness->slots[sequence % COUNT_OF(freshness->slots)];
}

static uint64_t tag_of(uint64_t sequence)
{
	return ((sequence >> slot_bits) + 1) << time_bits;
}

void freshness_confirm(struct freshness *freshness, uint64_t sequence, uint64_t time_ms)
{
	*slot_of(freshness, sequence) = tag_of(sequence) | (time_ms & TIME_MASK);
}

void freshness_doubt(struct freshness *freshness, uint64_t sequence)
{
	freshness_confirm(freshness, sequence, 0);
}

bool freshness_holds(struct freshness *freshness, uint64_t sequence, uint64_t now_ms,
                     uint64_t age_max_ms)
{
	uint64_t slot = *slot_of(freshness, sequence), time_ms = slot & TIME_MASK;
	if ((slot & ~TIME_MASK) != tag_of(sequence))
		return age_max_ms == UINT64_MAX;
	return time_ms && (age_max_ms == UINT64_MAX || time_ms + age_max_ms > (now_ms & TIME_MASK));
}
