/*
 * Lets a warp's code compile both as CUDA and as C, where the lanes take turns.
 *
 * Inside `each_lane` a lane works on its own part, reads nothing that another writes there, and
 * never leaves by `break` or `return`. Outside it all lanes compute the same values, and store only
 * to their local variables.
 */
#pragma once

#include "codec/tensor_format.h"

#ifdef __CUDACC__
#define ALL_LANES 0xffffffffu
#define OWN(values, lane) (values)[0]
#define each_lane(lane)                                                                            \
	for (uint32_t lane = (__syncwarp(), threadIdx.x), once = 1; once; once = 0, __syncwarp())

/* One value for each lane, which reaches it by OWN. */
typedef uint32_t lane_values[1];

/* A bit for each lane whose value is not 0. */
PORTABLE uint32_t warp_ballot(const lane_values values)
{
	return __ballot_sync(ALL_LANES, values[0]);
}

PORTABLE uint32_t warp_sum(const lane_values values)
{
	return __reduce_add_sync(ALL_LANES, values[0]);
}

PORTABLE uint32_t warp_xor(const lane_values values)
{
	return __reduce_xor_sync(ALL_LANES, values[0]);
}

PORTABLE uint32_t bit_count(uint32_t bits)
{
	return __popc(bits);
}

PORTABLE void atomic_increment(uint32_t *value)
{
	atomicAdd(value, 1);
}

PORTABLE void atomic_lower(uint32_t *value, uint32_t limit)
{
	atomicMin(value, limit);
}

PORTABLE uint32_t word_load(const uint8_t *in)
{
	return (uintptr_t)in % 4 ? (uint32_t)little_load(in, 4) : *(const uint32_t *)in;
}
#else
#include <endian.h>
#include <string.h>

#define OWN(values, lane) (values)[lane]
/* Out of order, so that code which counts on an order fails here too. */
#define each_lane(lane)                                                                            \
	for (uint32_t turn = 0, (lane) = 7; turn < lane_count;                                     \
	     turn++, (lane) = ((lane) + 13) % lane_count)

typedef uint32_t lane_values[lane_count];

PORTABLE uint32_t warp_ballot(const lane_values values)
{
	uint32_t bits = 0;
	for (uint32_t lane = 0; lane < lane_count; lane++)
		bits |= (uint32_t)(values[lane] != 0) << lane;
	return bits;
}

PORTABLE uint32_t warp_sum(const lane_values values)
{
	uint32_t sum = 0;
	for (uint32_t lane = 0; lane < lane_count; lane++)
		sum += values[lane];
	return sum;
}

PORTABLE uint32_t warp_xor(const lane_values values)
{
	uint32_t sum = 0;
	for (uint32_t lane = 0; lane < lane_count; lane++)
		sum ^= values[lane];
	return sum;
}

PORTABLE uint32_t bit_count(uint32_t bits)
{
	return (uint32_t)__builtin_popcount(bits);
}

PORTABLE void atomic_increment(uint32_t *value)
{
	++*value;
}

PORTABLE void atomic_lower(uint32_t *value, uint32_t limit)
{
	if (*value > limit)
		*value = limit;
}

PORTABLE uint32_t word_load(const uint8_t *in)
{
	uint32_t word;
	memcpy(&word, in, sizeof(word));
	return le32toh(word);
}
#endif

/* How many of the lanes in `ballot` come before `lane`. */
PORTABLE uint32_t lane_rank(uint32_t ballot, uint32_t lane)
{
	return bit_count(ballot & ((1u << lane) - 1));
}

PORTABLE void warp_copy(uint8_t *out, const uint8_t *in, uint32_t size)
{
	each_lane (lane)
		for (uint32_t i = lane; i < size; i += lane_count)
			out[i] = in[i];
}

/* A warp's shared memory. It is small enough for a multiprocessor to hold 16 warps and more. */
struct warp_memory {
	uint32_t crc_steps[4][256];
	uint32_t spans[symbol_count];
	uint8_t symbols[slot_count];
	uint32_t passed[lane_count]; /* from one lane to the others */
};

/* A warp takes the units `first`, `first + stride` and so on. */
struct warp {
	struct warp_memory *memory;
	uint32_t first, stride;
};
