#include "codec/tensor_path.h"

static void split(enum tensor_kind kind, uint32_t plane, const uint8_t *elements, uint32_t count,
                  uint8_t *symbols)
{
	size_t width = element_width(kind);
	for (size_t i = 0; i < count; i++)
		symbols[i] = element_symbol(kind, elements + i * width, plane);
}

static void merge(enum tensor_kind kind, const uint8_t *const *planes, uint32_t count,
                  uint8_t *elements)
{
	size_t width = element_width(kind);
	for (uint32_t plane = 0; plane < width; plane++) {
		const uint8_t *own = planes[plane], *other = planes[plane ^ 1];
		for (size_t i = 0; i < count; i++)
			elements[i * width + plane] = element_byte(kind, plane, own[i], other[i]);
	}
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
