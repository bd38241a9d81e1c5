/*
 * Decodes a frame by a warp. Each plane in turn goes straight to its bytes of the output, so that
 * shared memory holds one table, and a last pass undoes the rotation.
 */
#pragma once

#include "kernels/warp.h"

/* Returns where the plane's words start, or 0. */
PORTABLE uint32_t warp_read_table(struct warp_memory *memory, const uint8_t *coded, uint32_t size)
{
	each_lane (lane)
		if (!lane)
			memory->passed[0] = table_read(coded, size, memory->spans);
	uint32_t words_offset = memory->passed[0];
	for (uint32_t symbol = 0; words_offset && symbol < symbol_count; symbol++) {
		uint32_t span = memory->spans[symbol];
		if (!span)
			continue;
		each_lane (lane)
			for (uint32_t rank = lane; rank < span_frequency(span); rank += lane_count)
				memory->symbols[span_start(span) + rank] = (uint8_t)symbol;
	}
	return words_offset;
}

PORTABLE uint8_t lane_pop(const struct warp_memory *memory, uint32_t *state)
{
	uint32_t slot = *state % slot_count;
	uint8_t symbol = memory->symbols[slot];
	uint32_t span = memory->spans[symbol];
	*state = state_pop(*state, span_frequency(span), slot - span_start(span));
	return symbol;
}

/* Gives a word to each lane whose state is low. `left` counts the bytes of `words` that remain. */
PORTABLE bool warp_refill(lane_values states, const uint8_t *words, uint32_t *left)
{
	lane_values low;
	each_lane (lane)
		OWN(low, lane) = OWN(states, lane) < state_min;
	uint32_t takers = warp_ballot(low);
	if (bit_count(takers) * word_size > *left)
		return false;
	*left -= bit_count(takers) * word_size;
	each_lane (lane) {
		const uint8_t *word = words + *left + lane_rank(takers, lane) * word_size;
		if (OWN(low, lane))
			OWN(states, lane) = OWN(states, lane) << word_bits |
			                    (uint32_t)little_load(word, word_size);
	}
	return true;
}

PORTABLE bool warp_decode_plane(struct warp_memory *memory, const struct frame_head *head,
                                const uint8_t *coded, uint32_t size, uint8_t *out)
{
	uint32_t words_offset = warp_read_table(memory, coded, size), left = size - words_offset;
	if (!words_offset)
		return false;
	const uint8_t *words = coded + words_offset;
	lane_values states, wrong;
	each_lane (lane) {
		OWN(states, lane) = word_load(words - coded_states_size + 4 * lane);
		OWN(wrong, lane) = !state_is_valid(OWN(states, lane));
	}
	if (warp_ballot(wrong))
		return false;
	for (uint32_t first = 0; first < head->count; first += lane_count) {
		each_lane (lane)
			if (first + lane < head->count)
				out[(first + lane) * head->width] =
					lane_pop(memory, &OWN(states, lane));
		if (!warp_refill(states, words, &left))
			return false;
	}
	each_lane (lane)
		OWN(wrong, lane) = OWN(states, lane) != state_min;
	return !warp_ballot(wrong) && !left;
}

/* A stored plane has a `step` of 1, and a constant one of 0. */
PORTABLE void warp_spread_plane(const struct frame_head *head, const uint8_t *in, uint32_t step,
                                uint8_t *out)
{
	each_lane (lane)
		for (uint32_t i = lane; i < head->count; i += lane_count)
			out[i * head->width] = in[i * step];
}

PORTABLE void warp_unrotate(const struct frame_head *head, uint8_t *elements)
{
	uint32_t top = head->width - 1;
	if (!plane_is_rotated(head->kind, top))
		return;
	each_lane (lane) {
		for (uint32_t i = lane; i < head->count; i += lane_count) {
			uint8_t *element = elements + i * head->width;
			uint32_t lower = element[top - 1], upper = element[top];
			element[top - 1] = element_byte(head->kind, top - 1, lower, upper);
			element[top] = element_byte(head->kind, top, upper, lower);
		}
	}
}

/* As tensor_decode. */
PORTABLE bool warp_decode_frame(struct warp_memory *memory, const uint8_t *frame,
                                uint64_t frame_size, uint8_t *block, uint32_t block_size)
{
	struct frame_head head;
	if (!frame_read_head(frame, frame_size, &head) || head.frame_size != frame_size ||
	    head.block_size != block_size)
		return false;
	each_lane (lane)
		if (lane < head.edge_size)
			block[frame_edge_position(&head, lane)] =
				frame[tensor_frame_head_size + lane];
	/* A raw frame reads as one stored plane. */
	uint32_t offset = tensor_frame_head_size + head.edge_size;
	for (uint32_t plane = 0; head.count && plane < head.width; plane++) {
		enum plane_mode mode = frame_plane_mode(&head, plane);
		uint32_t size = frame_plane_size(&head, plane, frame, offset);
		uint8_t *out = block + head.phase + plane;
		if (!size)
			return false;
		if (mode != PLANE_CODED)
			warp_spread_plane(&head, frame + offset, mode == PLANE_STORED, out);
		else if (!warp_decode_plane(memory, &head, frame + offset, size, out))
			return false;
		offset += size;
	}
	warp_unrotate(&head, block + head.phase);
	return offset == frame_size;
}
