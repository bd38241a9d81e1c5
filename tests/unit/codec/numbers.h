/* Seeded blocks that look like tensors, in allocations that end where they do. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "codec/tensor_format.h"
#include "unit.h"

enum texture {
	WEIGHTS,
	WIDENED, /* weights with the precision of BF16 */
	SPARSE,  /* runs of zeros among weights */
	ZEROS,
	NOISE,
	NEARLY_NOISE, /* passes the sampling, and then does not shrink enough */
	TEXTURE_COUNT,
};

/* Bell-shaped with a deviation near 0.02, and by integers alone, so the same on every machine. */
static inline uint32_t random_weight(enum tensor_kind kind, uint64_t *seed)
{
	uint64_t bits = random_below(seed, UINT64_MAX);
	int64_t sum = -(INT64_C(3) << 30);
	for (int i = 0; i < 3; i++)
		sum += (int64_t)(mix_u64(bits + i) >> 33);
	uint64_t magnitude = (uint64_t)llabs(sum) | 1;
	uint32_t top = 63 - __builtin_clzll(magnitude), sign = sum < 0;
	uint32_t mantissa = (uint32_t)(magnitude << (63 - top) >> 40) & 0x7fffff;
	if (kind == TENSOR_FP16)
		return sign << 15 | (top > 21 ? top - 21 : 0) << 10 | mantissa >> 13;
	uint32_t value = sign << 31 | (top + 91) << 23 | mantissa;
	return kind == TENSOR_BF16 ? value >> 16 : value;
}

static inline uint32_t random_element(enum tensor_kind kind, enum texture texture, size_t index,
                                      uint64_t *seed)
{
	if (texture == ZEROS || (texture == SPARSE && index / 100 % 4))
		return 0;
	if (texture == NOISE || kind == TENSOR_RAW)
		return (uint32_t)random_below(seed, 4 * GIB);
	if (texture == NEARLY_NOISE)
		return random_below(seed, 16) ? (uint32_t)random_below(seed, 4 * GIB) : 0;
	uint32_t coarse = kind == TENSOR_FP32 ? 0xffff0000 : kind == TENSOR_FP16 ? 0xfff8 : 0xffff;
	return random_weight(kind, seed) & (texture == WIDENED ? coarse : UINT32_MAX);
}

static inline uint8_t *exactly(size_t size)
{
	return must_realloc(NULL, size + !size);
}

static inline uint8_t *copy_of(const void *bytes, size_t size)
{
	return memcpy(exactly(size), bytes, size);
}

static inline uint8_t *random_numbers(struct tensor_layout layout, enum texture texture,
                                      size_t size, uint64_t *seed)
{
	uint8_t *block = exactly(size);
	uint32_t width = element_width(layout.kind), element = 0x12345678;
	for (size_t i = 0; i < size; i++) {
		size_t byte = (i + width - layout.phase) % width;
		if (!byte)
			element = random_element(layout.kind, texture, i / width, seed);
		block[i] = (uint8_t)(element >> 8 * byte);
	}
	return block;
}

/* cmocka's own comparison goes byte by byte, and prints every difference. */
#define assert_same_bytes(a, b, size) assert_true(!memcmp(a, b, size))
