#include <string.h>

#include "codec/tensor_path.h"

/* Each kind gets loops of its own, a round at a time, which compilers turn into vector code. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void split_plane(enum tensor_kind kind, uint32_t plane, const uint8_t *elements,
                             size_t count, uint8_t *symbols)
{
	size_t width = element_width(kind), done = 0;
	for (; done + lane_count <= count; done += lane_count) {
		uint8_t round[lane_count];
		for (size_t i = 0; i < lane_count; i++)
			round[i] = element_symbol(kind, elements + (done + i) * width, plane);
		memcpy(symbols + done, round, lane_count);
	}
	for (; done < count; done++)
		symbols[done] = element_symbol(kind, elements + done * width, plane);
}

static void split(enum tensor_kind kind, uint32_t plane, const uint8_t *elements, uint32_t count,
                  uint8_t *symbols)
{
	if (kind == TENSOR_BF16 && plane)
		split_plane(TENSOR_BF16, 1, elements, count, symbols);
	else if (kind == TENSOR_BF16)
		split_plane(TENSOR_BF16, 0, elements, count, symbols);
	else if (kind == TENSOR_FP16)
		split_plane(TENSOR_FP16, plane, elements, count, symbols);
	else
		split_plane(TENSOR_FP32, plane, elements, count, symbols);
}

/* Merges the planes `lower` and `lower + 1`. */
SPECIALISED void merge_pair(enum tensor_kind kind, uint32_t lower, const uint8_t *restrict low,
                            const uint8_t *restrict high, size_t count, uint8_t *restrict elements)
{
	for (size_t i = 0; i < count; i++) {
		uint8_t *element = elements + i * element_width(kind);
		element[lower] = element_byte(kind, lower, low[i], high[i]);
		element[lower + 1] = element_byte(kind, lower + 1, high[i], low[i]);
	}
}

SPECIALISED void merge_run(enum tensor_kind kind, const uint8_t *const *planes, size_t first,
                           size_t count, uint8_t *elements)
{
	uint8_t *out = elements + first * element_width(kind);
	if (kind == TENSOR_BF16) {
		merge_pair(TENSOR_BF16, 0, planes[0] + first, planes[1] + first, count, out);
	} else if (kind == TENSOR_FP16) {
		merge_pair(TENSOR_FP16, 0, planes[0] + first, planes[1] + first, count, out);
	} else {
		merge_pair(TENSOR_FP32, 0, planes[0] + first, planes[1] + first, count, out);
		merge_pair(TENSOR_FP32, 2, planes[2] + first, planes[3] + first, count, out);
	}
}

static void merge(enum tensor_kind kind, const uint8_t *const *planes, uint32_t count,
                  uint8_t *elements)
{
	size_t done = 0;
	for (; done + lane_count <= count; done += lane_count)
		merge_run(kind, planes, done, lane_count, elements);
	merge_run(kind, planes, done, count - done, elements);
}

/* Which lanes move a word cannot be predicted, so neither loop branches on it. */
static bool encode(struct plane_encoder *encoder, const uint8_t *symbols, uint32_t count)
{
	uint8_t *next = encoder->next;
	while (count && next <= encoder->limit) {
		uint32_t lanes = (count - 1) % lane_count + 1;
		count -= lanes;
		for (uint32_t lane = 0; lane < lanes; lane++) {
			uint32_t span = encoder->spans[symbols[count + lane]];
			uint32_t state = encoder->states[lane], full = state_is_full(state, span);
			little_store(next, state, word_size);
			next += full * word_size;
			encoder->states[lane] = state_push(state >> full * word_bits, span);
		}
	}
	encoder->next = next;
	return next <= encoder->limit;
}

static bool decode(struct plane_decoder *decoder, uint8_t *symbols, uint32_t count)
{
	const uint8_t *end = decoder->end;
	for (uint32_t done = 0; done < count && end >= decoder->words; done += lane_count) {
		for (uint32_t lane = min_u64(count - done, lane_count); lane--;) {
			uint32_t state = decoder->states[lane];
			uint32_t slot = decoder->slots[state % slot_count];
			symbols[done + lane] = (uint8_t)slot;
			state = state_pop(state, slot >> slot_frequency_shift,
			                  slot >> slot_rank_shift & slot_rank_mask);
			uint32_t word = end[-2] | end[-1] << 8, low = state < state_min;
			decoder->states[lane] = state << low * word_bits | (word & -low);
			end -= low * word_size;
		}
	}
	decoder->end = end;
	return end >= decoder->words;
}

const struct tensor_path tensor_portable_path = {split, merge, encode, decode};
