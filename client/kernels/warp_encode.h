/* Encodes a frame by a warp, to the same bytes as tensor_encode. */
#pragma once

#include "kernels/warp.h"

struct warp_source {
	struct warp_memory *memory;
	const struct frame_head *head;
	const uint8_t *elements;
	uint32_t plane;
};

PORTABLE uint8_t source_symbol(const struct warp_source *source, uint32_t index)
{
	const struct frame_head *head = source->head;
	return element_symbol(head->kind, source->elements + index * head->width, source->plane);
}

/* Leaves each symbol's count, in the sample or in the whole plane, in the memory's spans. */
PORTABLE void warp_count(const struct warp_source *source, bool sampled)
{
	uint32_t *counts = source->memory->spans, count = source->head->count;
	uint32_t taken = sampled ? sample_count(count) : count;
	each_lane (lane)
		for (uint32_t symbol = lane; symbol < symbol_count; symbol += lane_count)
			counts[symbol] = 0;
	each_lane (lane) {
		for (uint32_t i = lane; i < taken; i += lane_count) {
			uint32_t index = sampled ? sample_index(count, i) : i;
			atomic_increment(&counts[source_symbol(source, index)]);
		}
	}
}

PORTABLE bool warp_looks_skewed(const struct warp_source *source)
{
	const uint32_t *counts = source->memory->spans;
	warp_count(source, true);
	lane_values pairs = {0};
	each_lane (lane)
		for (uint32_t symbol = lane; symbol < symbol_count; symbol += lane_count)
			OWN(pairs, lane) += counts[symbol] * (counts[symbol] - 1) / 2;
	return sample_is_skewed(sample_count(source->head->count), warp_sum(pairs));
}

/* Returns how many symbols occur. */
PORTABLE uint32_t warp_count_symbols(const struct warp_source *source)
{
	warp_count(source, false);
	lane_values used = {0};
	each_lane (lane)
		for (uint32_t symbol = lane; symbol < symbol_count; symbol += lane_count)
			OWN(used, lane) += source->memory->spans[symbol] != 0;
	return warp_sum(used);
}

/* Returns the size of the words that it wrote. */
PORTABLE uint32_t warp_encode_round(const struct warp_source *source, uint32_t first,
                                    lane_values states, uint8_t *words)
{
	lane_values spans, full;
	each_lane (lane) {
		bool active = first + lane < source->head->count;
		OWN(spans, lane) =
			active ? source->memory->spans[source_symbol(source, first + lane)] : 0;
		OWN(full, lane) = active && state_is_full(OWN(states, lane), OWN(spans, lane));
	}
	uint32_t givers = warp_ballot(full);
	each_lane (lane) {
		uint32_t *state = &OWN(states, lane);
		if (OWN(full, lane)) {
			little_store(words + lane_rank(givers, lane) * word_size, *state,
			             word_size);
			*state >>= word_bits;
		}
		if (OWN(spans, lane))
			*state = state_push(*state, OWN(spans, lane));
	}
	return bit_count(givers) * word_size;
}

/* Returns the plane's size, or 0 if coding it is not worth it. */
PORTABLE uint32_t warp_code_plane(const struct warp_source *source, uint32_t used, uint8_t *out)
{
	uint32_t count = source->head->count, words_offset = coded_words_offset(used);
	uint32_t size = words_offset;
	if (size > coded_size_max(count))
		return 0;
	lane_values states;
	each_lane (lane) {
		OWN(states, lane) = state_min;
		if (!lane)
			table_write(source->memory->spans, used, count, out);
	}
	for (uint32_t round = (count + lane_count - 1) / lane_count; round--;) {
		size += warp_encode_round(source, round * lane_count, states, out + size);
		if (size > coded_size_max(count))
			return 0;
	}
	each_lane (lane) {
		little_store(out + words_offset - coded_states_size + 4 * lane, OWN(states, lane),
		             4);
		if (!lane)
			little_store(out, size, 2);
	}
	return size;
}

PORTABLE enum plane_mode warp_encode_plane(const struct warp_source *source, uint8_t *out,
                                           uint32_t *size)
{
	uint32_t used = warp_looks_skewed(source) ? warp_count_symbols(source) : 0;
	*size = used > 1 ? warp_code_plane(source, used, out) : 0;
	if (*size)
		return PLANE_CODED;
	*size = used == 1 ? 1 : source->head->count;
	each_lane (lane)
		for (uint32_t i = lane; i < *size; i += lane_count)
			out[i] = source_symbol(source, i);
	return used == 1 ? PLANE_CONSTANT : PLANE_STORED;
}

/* The block starts with a whole element. Returns the frame's size. */
PORTABLE uint32_t warp_encode_frame(struct warp_memory *memory, enum tensor_kind kind,
                                    const uint8_t *block, uint32_t block_size, uint8_t *frame)
{
	struct frame_head head = frame_begin(kind, 0, block_size);
	struct warp_source source = {memory, &head, block, 0};
	for (; head.kind != TENSOR_RAW && source.plane < head.width; source.plane++) {
		uint32_t size;
		enum plane_mode mode = warp_encode_plane(&source, frame + head.frame_size, &size);
		head.modes |= (uint32_t)mode << 2 * source.plane;
		head.frame_size += size;
	}
	if (!head.modes) {
		head = frame_begin(TENSOR_RAW, 0, block_size);
		head.frame_size += block_size;
		warp_copy(frame + tensor_frame_head_size, block, block_size);
	}
	each_lane (lane) {
		if (lane < head.edge_size)
			frame[tensor_frame_head_size + lane] =
				block[frame_edge_position(&head, lane)];
		if (!lane)
			frame_write_head(&head, frame);
	}
	return head.frame_size;
}
