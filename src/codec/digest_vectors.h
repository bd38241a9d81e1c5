/* What MD5 and SHA-256 share when each stream has one 32-bit lane of a vector. */
#pragma once

#include <string.h>

#include "codec/digest.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The lanes read their words as little-endian"
#endif

/* Checks on every access would make the unrolled rounds slow to compile and to run. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#ifdef __clang__
#define ROUNDS UNCHECKED
#else
/* GCC would reorder the sums, and so lengthen the chain that leads from step to step. */
#define ROUNDS UNCHECKED __attribute__((optimize("no-tree-reassoc")))
#endif
#define ROUNDS_PART static inline UNCHECKED __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")
#define AVX2 __attribute__((target("avx2")))
#define AVX512 __attribute__((target("avx512f,avx512vl,avx512bw")))

#define ROTATE_LEFT(value, bits) ((value) << (bits) | (value) >> (32 - (bits)))

typedef uint32_t lanes_4 __attribute__((vector_size(16)));
typedef uint32_t lanes_8 __attribute__((vector_size(32)));
typedef uint32_t lanes_16 __attribute__((vector_size(64)));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (lanes_4){__VA_ARGS__})
#endif

enum {
	block_words = digest_block_size / sizeof(uint32_t)
};

/* Unused lanes repeat the first, so that they read only what may be read. */
ROUNDS_PART void find_sources(const uint8_t *sources[digest_lanes_max],
                              struct digest_lane *const lanes[], size_t count)
{
	for (size_t i = 0; i < digest_lanes_max; i++)
		sources[i] = lanes[i < count ? i : 0]->data;
}

/* Fills 16 vectors of `width` lanes: the nth gets the nth word of each stream's block. */
ROUNDS_PART void transpose_block(void *vectors, size_t width, const uint8_t *const sources[],
                                 size_t count, size_t block)
{
	for (size_t first = 0; first < count; first += 4) {
		UNROLLED
		for (size_t word = 0; word < block_words; word += 4) {
			size_t offset = block * digest_block_size + word * sizeof(uint32_t);
			lanes_4 a, b, c, d;
			memcpy(&a, sources[first] + offset, sizeof(a));
			memcpy(&b, sources[first + 1] + offset, sizeof(b));
			memcpy(&c, sources[first + 2] + offset, sizeof(c));
			memcpy(&d, sources[first + 3] + offset, sizeof(d));
			lanes_4 low_ab = PICK(a, b, 0, 4, 1, 5), high_ab = PICK(a, b, 2, 6, 3, 7);
			lanes_4 low_cd = PICK(c, d, 0, 4, 1, 5), high_cd = PICK(c, d, 2, 6, 3, 7);
			a = PICK(low_ab, low_cd, 0, 1, 4, 5);
			b = PICK(low_ab, low_cd, 2, 3, 6, 7);
			c = PICK(high_ab, high_cd, 0, 1, 4, 5);
			d = PICK(high_ab, high_cd, 2, 3, 6, 7);
			uint32_t *out = (uint32_t *)vectors + word * width + first;
			memcpy(out, &a, sizeof(a));
			memcpy(out + width, &b, sizeof(b));
			memcpy(out + 2 * width, &c, sizeof(c));
			memcpy(out + 3 * width, &d, sizeof(d));
		}
	}
}

/*
 * Defines a `digest_method.run` whose state is `size` vectors. A block is transposed one turn
 * before ROUNDS_OF(vector, state, block) reads it, since a wide load would wait for fresh narrow
 * stores.
 */
#define DEFINE_LANES(name, target, vector, size, ROUNDS_OF)                                        \
	static target ROUNDS void name(struct digest_lane *const lanes[], size_t count,            \
	                               size_t blocks)                                              \
	{                                                                                          \
		const size_t width = sizeof(vector) / sizeof(uint32_t);                            \
		const uint8_t *sources[digest_lanes_max];                                          \
		find_sources(sources, lanes, count);                                               \
		vector state[size] = {0}, message[2][block_words] = {0};                           \
		for (size_t i = 0; i < count * (size); i++)                                        \
			state[i % (size)][i / (size)] = lanes[i / (size)]->words[i % (size)];      \
		for (size_t block = 0; block <= blocks; block++) {                                 \
			if (block < blocks)                                                        \
				transpose_block(message[block % 2], width, sources, count, block); \
			if (block)                                                                 \
				ROUNDS_OF(vector, state, message[(block - 1) % 2]);                \
		}                                                                                  \
		for (size_t i = 0; i < count * (size); i++)                                        \
			lanes[i / (size)]->words[i % (size)] = state[i % (size)][i / (size)];      \
	}

#ifdef __x86_64__
static inline bool has_avx512(void)
{
	return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}
#endif
