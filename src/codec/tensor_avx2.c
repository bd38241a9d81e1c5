/* The 32 lanes are four vectors of eight. What is left of a round goes to the portable path. */
#include "codec/tensor_path.h"

#if defined(__x86_64__)
#include <immintrin.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,popcnt")))
#define AVX2_INLINE AVX2 __attribute__((always_inline)) inline

enum {
	vector_lanes = 8,
	vector_count = lane_count / vector_lanes,
	vector_size = 32,
};

/* For each set of lanes, shuffles that pack their words, and deal out the last of eight words. */
static alignas(16) uint8_t packs[1 << vector_lanes][16];
static alignas(32) uint8_t deals[1 << vector_lanes][32];

static AVX2_INLINE __m256i load(const void *in)
{
	return _mm256_loadu_si256(in);
}

static AVX2_INLINE void store(void *out, __m256i value)
{
	_mm256_storeu_si256(out, value);
}

static AVX2_INLINE __m256i all(int value)
{
	return _mm256_set1_epi32(value);
}

static AVX2_INLINE unsigned lanes_of(__m256i mask)
{
	return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(mask));
}

/* Four vectors of values under 256 as 32 bytes in order. */
static AVX2_INLINE __m256i narrow(const __m256i *values)
{
	__m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(values[0], values[1]),
	                                    _mm256_packus_epi32(values[2], values[3]));
	return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* 16-bit values, rotated to the left. */
static AVX2_INLINE __m256i rotate(__m256i values, int bits)
{
	return _mm256_slli_epi16(values, bits) | _mm256_srli_epi16(values, 16 - bits);
}

static AVX2_INLINE __m256i split_round(uint32_t width, const uint8_t *in, int rotation, int shift)
{
	__m256i values[4];
	if (width == 2) {
#pragma GCC unroll 2
		for (size_t i = 0; i < 2; i++)
			values[i] = _mm256_srli_epi16(rotate(load(in + i * vector_size), rotation),
			                              shift) &
			            _mm256_set1_epi16(0xff);
		return _mm256_permute4x64_epi64(_mm256_packus_epi16(values[0], values[1]), 0xd8);
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < 4; i++)
		values[i] = _mm256_srli_epi32(rotate(load(in + i * vector_size), rotation), shift) &
		            all(0xff);
	return narrow(values);
}

static AVX2 void split(enum tensor_kind kind, uint32_t plane, const uint8_t *elements,
                       uint32_t count, uint8_t *symbols)
{
	size_t width = element_width(kind), done = 0;
	int rotation = plane_is_rotated(kind, plane);
	for (; done + lane_count <= count; done += lane_count)
		store(symbols + done,
		      split_round(width, elements + done * width, rotation, 8 * (int)plane));
	tensor_portable_path.split(kind, plane, elements + done * width, count - done,
	                           symbols + done);
}

/* 16 bytes of each of two planes as 16-bit values. */
static AVX2_INLINE __m256i pair_up(const uint8_t *low, const uint8_t *high)
{
	return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)low)) |
	       _mm256_slli_epi16(_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)high)), 8);
}

static AVX2 void merge(enum tensor_kind kind, const uint8_t *const *planes, uint32_t count,
                       uint8_t *elements)
{
	size_t width = element_width(kind), done = 0;
	const uint8_t *in[plane_count_max] = {0};
	memcpy(in, planes, width * sizeof(*in));
	for (; done + 16 <= count; done += 16) {
		uint8_t *out = elements + done * width;
		__m256i low = pair_up(in[0] + done, in[1] + done);
		if (kind != TENSOR_FP32) {
			store(out, kind == TENSOR_BF16 ? rotate(low, 15) : low);
			continue;
		}
		__m256i high = rotate(pair_up(in[2] + done, in[3] + done), 15);
		__m256i even = _mm256_unpacklo_epi16(low, high);
		__m256i odd = _mm256_unpackhi_epi16(low, high);
		store(out, _mm256_permute2x128_si256(even, odd, 0x20));
		store(out + vector_size, _mm256_permute2x128_si256(even, odd, 0x31));
	}
	const uint8_t *rest[plane_count_max];
	for (size_t plane = 0; plane < width; plane++)
		rest[plane] = planes[plane] + done;
	tensor_portable_path.merge(kind, rest, count - done, elements + done * width);
}

/*
 * Tables are read by plain loads, as pairs that are then blended. The gather instruction is slower:
 * it is microcode on AMD's CPUs and on many of Intel's.
 */
static AVX2_INLINE __m256i pair_of(const uint32_t *table, size_t even, size_t odd)
{
	return _mm256_blend_epi32(all((int)table[even]), all((int)table[odd]), 0xaa);
}

static AVX2_INLINE __m256i join_pairs(const __m256i *pairs)
{
	return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
	                          _mm256_blend_epi32(pairs[2], pairs[3], 0xcc), 0xf0);
}

static AVX2_INLINE __m256i look_up(const uint32_t *table, const uint8_t *indices)
{
	__m256i pairs[vector_lanes / 2];
#pragma GCC unroll 4
	for (size_t i = 0; i < COUNT_OF(pairs); i++)
		pairs[i] = pair_of(table, indices[2 * i], indices[2 * i + 1]);
	return join_pairs(pairs);
}

static AVX2_INLINE __m256i gather(const uint32_t *table, __m256i indices)
{
	__m128i low = _mm256_castsi256_si128(indices), high = _mm256_extracti128_si256(indices, 1);
	uint64_t both[] = {_mm_cvtsi128_si64(low), _mm_extract_epi64(low, 1),
	                   _mm_cvtsi128_si64(high), _mm_extract_epi64(high, 1)};
	__m256i pairs[vector_lanes / 2];
#pragma GCC unroll 4
	for (size_t i = 0; i < COUNT_OF(pairs); i++)
		pairs[i] = pair_of(table, (uint32_t)both[i], both[i] >> 32);
	return join_pairs(pairs);
}

/* The quotient is under 2^20, so in any rounding mode a float's is off by at most one. */
static AVX2_INLINE __m256i divide(__m256i state, __m256i frequency)
{
	__m256i quotient = _mm256_cvttps_epi32(
		_mm256_div_ps(_mm256_cvtepi32_ps(state), _mm256_cvtepi32_ps(frequency)));
	__m256i rest = _mm256_sub_epi32(state, _mm256_mullo_epi32(quotient, frequency));
	__m256i too_large = _mm256_srai_epi32(rest, 31);
	__m256i too_small = _mm256_cmpgt_epi32(rest, _mm256_sub_epi32(frequency, all(1)));
	return _mm256_sub_epi32(_mm256_add_epi32(quotient, too_large), too_small);
}

static AVX2_INLINE __m256i push(__m256i state, __m256i span, uint8_t **next)
{
	__m256i frequency = span & all(0xffff);
	__m256i roomy =
		_mm256_cmpgt_epi32(frequency, _mm256_srli_epi32(state, state_bits - slot_bits));
	unsigned full = lanes_of(roomy) ^ 0xff;
	__m256i low = state & all(0xffff);
	__m128i words =
		_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
	_mm_storeu_si128((void *)*next,
	                 _mm_shuffle_epi8(words, _mm_load_si128((const void *)packs[full])));
	*next += (size_t)__builtin_popcount(full) * word_size;

	state = _mm256_srlv_epi32(state, _mm256_andnot_si256(roomy, all(word_bits)));
	__m256i others = _mm256_sub_epi32(all(slot_count), frequency);
	return _mm256_add_epi32(_mm256_add_epi32(state, _mm256_srli_epi32(span, 16)),
	                        _mm256_mullo_epi32(divide(state, frequency), others));
}

static AVX2 bool encode(struct plane_encoder *encoder, const uint8_t *symbols, uint32_t count)
{
	uint32_t whole = count - count % lane_count;
	tensor_portable_path.encode(encoder, symbols + whole, count - whole);
	uint8_t *next = encoder->next;
	__m256i states[vector_count];
	memcpy(states, encoder->states, sizeof(states));
	for (; whole && next <= encoder->limit; whole -= lane_count) {
#pragma GCC unroll 4
		for (size_t i = 0; i < vector_count; i++) {
			const uint8_t *in = symbols + whole - lane_count + i * vector_lanes;
			states[i] = push(states[i], look_up(encoder->spans, in), &next);
		}
	}
	memcpy(encoder->states, states, sizeof(states));
	encoder->next = next;
	return next <= encoder->limit;
}

static AVX2_INLINE __m256i pop(__m256i state, __m256i slot, const uint8_t **end)
{
	__m256i frequency = _mm256_srli_epi32(slot, slot_frequency_shift);
	__m256i rank = _mm256_srli_epi32(slot, slot_rank_shift) & all(slot_rank_mask);
	state = _mm256_add_epi32(_mm256_mullo_epi32(_mm256_srli_epi32(state, slot_bits), frequency),
	                         rank);

	__m256i excess = _mm256_sub_epi32(state, all(state_min));
	unsigned lanes = lanes_of(excess);
	__m256i words = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(*end - 16)));
	*end -= (size_t)__builtin_popcount(lanes) * word_size;
	return _mm256_sllv_epi32(state, _mm256_srai_epi32(excess, 31) & all(word_bits)) |
	       _mm256_shuffle_epi8(words, load(deals[lanes]));
}

static AVX2 bool decode(struct plane_decoder *decoder, uint8_t *symbols, uint32_t count)
{
	const uint8_t *end = decoder->end, *words = decoder->words;
	__m256i states[vector_count], decoded[vector_count];
	memcpy(states, decoder->states, sizeof(states));
	uint32_t done = 0;
	for (; done + lane_count <= count && end >= words; done += lane_count) {
#pragma GCC unroll 4
		for (int i = vector_count - 1; i >= 0; i--) {
			__m256i slot = gather(decoder->slots, states[i] & all(slot_count - 1));
			states[i] = pop(states[i], slot, &end);
			decoded[i] = slot & all(0xff);
		}
		store(symbols + done, narrow(decoded));
	}
	memcpy(decoder->states, states, sizeof(states));
	decoder->end = end;
	return tensor_portable_path.decode(decoder, symbols + done, count - done);
}

static void prepare_shuffles(void)
{
	memset(deals, 0x80, sizeof(deals)); /* which gives a zero */
	for (unsigned lanes = 0; lanes < COUNT_OF(deals); lanes++) {
		unsigned rank = 0, unused = vector_lanes - (unsigned)__builtin_popcount(lanes);
		for (unsigned lane = 0; lane < vector_lanes; lane++) {
			if (!(lanes >> lane & 1))
				continue;
			for (unsigned byte = 0; byte < word_size; byte++) {
				packs[lanes][word_size * rank + byte] = word_size * lane + byte;
				deals[lanes][4 * lane + byte] = word_size * (unused + rank) + byte;
			}
			rank++;
		}
	}
}

const struct tensor_path *tensor_avx2_path(void)
{
	static const struct tensor_path path = {split, merge, encode, decode};
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("popcnt"))
		return NULL;
	pthread_once(&once, prepare_shuffles);
	return &path;
}
#else
const struct tensor_path *tensor_avx2_path(void)
{
	return NULL;
}
#endif
