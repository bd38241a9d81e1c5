/* Planes pass through the stack a chunk at a time, so they stay in the first-level cache. */
#include "codec/tensor.h"

#include <string.h>

#include "codec/tensor_path.h"

enum {
	chunk_count = 32 * lane_count,
	tally_count = 8,
	cache_line_size = 64,
};

static const struct tensor_path *fastest_path(void)
{
	const struct tensor_path *path = tensor_avx2_path();
	return path ? path : &tensor_portable_path;
}

struct tensor_layout tensor_layout_at(enum tensor_kind kind, uint64_t tensor_offset,
                                      uint64_t block_offset)
{
	return (struct tensor_layout){kind, (tensor_offset - block_offset) % element_width(kind)};
}

/* One plane of a block that is being encoded. */
struct source {
	const struct tensor_path *path;
	const struct frame_head *head;
	const uint8_t *elements;
	uint32_t plane;
};

static bool looks_skewed(const struct source *source)
{
	const struct frame_head *head = source->head;
	uint16_t seen[symbol_count] = {0};
	uint32_t samples = sample_count(head->count), equal_pairs = 0;
	for (uint32_t i = 0; i < samples; i++) {
		const uint8_t *element =
			source->elements + sample_index(head->count, i) * head->width;
		equal_pairs += seen[element_symbol(head->kind, element, source->plane)]++;
	}
	return sample_is_skewed(samples, equal_pairs);
}

/* Returns how many symbols there are from `first` on, up to a chunk. */
static uint32_t split_chunk(const struct source *source, uint32_t first, uint8_t *symbols)
{
	const struct frame_head *head = source->head;
	uint32_t count = min_u64(head->count - first, chunk_count);
	source->path->split(head->kind, source->plane, source->elements + first * head->width,
	                    count, symbols);
	return count;
}

/* Returns how many symbols occur. Separate tallies keep equal neighbours from waiting in line. */
static uint32_t count_symbols(const struct source *source, uint32_t *counts)
{
	uint32_t tallies[tally_count][symbol_count] = {0};
	uint8_t symbols[chunk_count];
	for (uint32_t first = 0; first < source->head->count; first += chunk_count) {
		size_t count = split_chunk(source, first, symbols), i = 0;
		if (!memcmp(symbols, symbols + 1, count - 1)) {
			tallies[0][symbols[0]] += count;
			continue;
		}
		for (; i + tally_count <= count; i += tally_count) {
#pragma GCC unroll 8
			for (size_t tally = 0; tally < tally_count; tally++)
				tallies[tally][symbols[i + tally]]++;
		}
		for (; i < count; i++)
			tallies[0][symbols[i]]++;
	}
	uint32_t used = 0;
	for (size_t symbol = 0; symbol < symbol_count; symbol++) {
		counts[symbol] = 0;
		for (size_t tally = 0; tally < tally_count; tally++)
			counts[symbol] += tallies[tally][symbol];
		used += counts[symbol] != 0;
	}
	return used;
}

/* The encoder's spans hold counts. Returns the plane's size, or 0 if coding it is not worth it. */
static uint32_t code_plane(const struct source *source, struct plane_encoder *encoder,
                           uint32_t used, uint8_t *out)
{
	uint32_t count = source->head->count, words_offset = coded_words_offset(used);
	if (words_offset > coded_size_max(count))
		return 0;
	table_write(encoder->spans, used, count, out);
	encoder->next = out + words_offset;
	encoder->limit = out + coded_size_max(count);
	for (size_t lane = 0; lane < lane_count; lane++)
		encoder->states[lane] = state_min;

	uint8_t symbols[chunk_count];
	for (uint32_t chunk = (count + chunk_count - 1) / chunk_count; chunk--;) {
		uint32_t taken = split_chunk(source, chunk * chunk_count, symbols);
		if (!source->path->encode(encoder, symbols, taken))
			return 0;
	}
	uint8_t *states = out + words_offset - coded_states_size;
	for (size_t lane = 0; lane < lane_count; lane++)
		little_store(states + 4 * lane, encoder->states[lane], 4);
	little_store(out, encoder->next - out, 2);
	return encoder->next - out;
}

/* Writes a constant or coded plane and its size, or returns PLANE_STORED. */
static enum plane_mode shrink_plane(const struct source *source, uint8_t *out, uint32_t *size)
{
	if (!looks_skewed(source))
		return PLANE_STORED;
	struct plane_encoder encoder;
	uint32_t used = count_symbols(source, encoder.spans);
	if (used == 1) {
		*out = element_symbol(source->head->kind, source->elements, source->plane);
		*size = 1;
		return PLANE_CONSTANT;
	}
	*size = code_plane(source, &encoder, used, out);
	return *size ? PLANE_CODED : PLANE_STORED;
}

/* Stored planes are only given room, and filled once it is known that the frame is not raw. */
static bool encode_planes(const struct tensor_path *path, struct frame_head *head,
                          const uint8_t *block, uint8_t *frame)
{
	struct source source = {path, head, block + head->phase};
	uint8_t *places[plane_count_max];
	for (; source.plane < head->width; source.plane++) {
		uint32_t size = 0;
		places[source.plane] = frame + head->frame_size;
		enum plane_mode mode = shrink_plane(&source, places[source.plane], &size);
		head->modes |= mode << 2 * source.plane;
		head->frame_size += mode == PLANE_STORED ? head->count : size;
	}
	if (!head->modes)
		return false;
	for (uint32_t plane = 0; plane < source.plane; plane++)
		if (frame_plane_mode(head, plane) == PLANE_STORED)
			path->split(head->kind, plane, source.elements, head->count, places[plane]);
	for (uint32_t edge = 0; edge < head->edge_size; edge++)
		frame[tensor_frame_head_size + edge] = block[frame_edge_position(head, edge)];
	return true;
}

size_t tensor_encode_by(const struct tensor_path *path, struct tensor_layout layout,
                        const void *block, size_t size, void *frame)
{
	assert(size <= tensor_block_size && layout.kind <= TENSOR_FP32);
	assert(layout.phase < element_width(layout.kind));
	struct frame_head head = frame_begin(layout.kind, layout.phase, size);
	if (head.kind == TENSOR_RAW || !encode_planes(path, &head, block, frame)) {
		head = frame_begin(TENSOR_RAW, 0, size);
		head.frame_size += size;
		if (size)
			memcpy((uint8_t *)frame + tensor_frame_head_size, block, size);
	}
	frame_write_head(&head, frame);
	return head.frame_size;
}

size_t tensor_encode(struct tensor_layout layout, const void *block, size_t size, void *frame)
{
	return tensor_encode_by(fastest_path(), layout, block, size, frame);
}

/* One plane of a frame that is being decoded. */
struct plane {
	enum plane_mode mode;
	const uint8_t *bytes;
	uint8_t symbols[chunk_count];
	struct plane_decoder decoder;
};

static void fill_slots(uint32_t *slots, uint32_t symbol, uint32_t frequency)
{
	for (uint32_t rank = 0; rank < frequency; rank += slot_fill_step, slots += slot_fill_step) {
		uint32_t first =
			frequency << slot_frequency_shift | rank << slot_rank_shift | symbol;
		for (uint32_t i = 0; i < slot_fill_step; i++)
			slots[i] = first + (i << slot_rank_shift);
	}
}

static bool open_decoder(struct plane_decoder *decoder, const uint8_t *coded, uint32_t size)
{
	uint32_t spans[symbol_count], words_offset = table_read(coded, size, spans);
	if (!words_offset)
		return false;
	for (uint32_t symbol = 0; symbol < symbol_count; symbol++)
		fill_slots(decoder->slots + span_start(spans[symbol]), symbol,
		           span_frequency(spans[symbol]));
	decoder->words = coded + words_offset;
	decoder->end = coded + size;
	for (size_t lane = 0; lane < lane_count; lane++) {
		decoder->states[lane] =
			little_load(decoder->words - coded_states_size + 4 * lane, 4);
		if (!state_is_valid(decoder->states[lane]))
			return false;
	}
	return true;
}

static bool open_planes(const struct frame_head *head, const uint8_t *frame, struct plane *planes)
{
	uint32_t offset = tensor_frame_head_size + head->edge_size;
	for (uint32_t i = 0; i < head->width; i++) {
		struct plane *plane = &planes[i];
		uint32_t size = frame_plane_size(head, i, frame, offset);
		plane->mode = frame_plane_mode(head, i);
		plane->bytes = frame + offset;
		if (!size)
			return false;
		if (plane->mode == PLANE_CONSTANT)
			memset(plane->symbols, *plane->bytes, chunk_count);
		if (plane->mode == PLANE_CODED &&
		    !open_decoder(&plane->decoder, plane->bytes, size))
			return false;
		offset += size;
	}
	return offset == head->frame_size;
}

/* Whether the decoder stands where the encoder began. */
static bool is_finished(const struct plane_decoder *decoder)
{
	for (size_t lane = 0; lane < lane_count; lane++)
		if (decoder->states[lane] != state_min)
			return false;
	return decoder->end == decoder->words;
}

/* The entropy decoder leaves the memory idle, so what the merge will need is fetched meanwhile. */
static void prefetch(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i += cache_line_size)
		__builtin_prefetch(bytes + i);
}

static bool decode_planes(const struct tensor_path *path, const struct frame_head *head,
                          const uint8_t *frame, uint8_t *elements)
{
	struct plane planes[plane_count_max];
	if (!open_planes(head, frame, planes))
		return false;
	for (uint32_t first = 0; first < head->count; first += chunk_count) {
		uint32_t count = min_u64(head->count - first, chunk_count);
		const uint8_t *symbols[plane_count_max];
		prefetch(elements + first * head->width, count * head->width);
		for (uint32_t i = 0; i < head->width; i++) {
			struct plane *plane = &planes[i];
			symbols[i] =
				plane->mode == PLANE_STORED ? plane->bytes + first : plane->symbols;
			if (plane->mode == PLANE_STORED)
				prefetch(symbols[i], count);
			if (plane->mode == PLANE_CODED &&
			    !path->decode(&plane->decoder, plane->symbols, count))
				return false;
		}
		path->merge(head->kind, symbols, count, elements + first * head->width);
	}
	for (uint32_t i = 0; i < head->width; i++)
		if (planes[i].mode == PLANE_CODED && !is_finished(&planes[i].decoder))
			return false;
	return true;
}

bool tensor_decode_by(const struct tensor_path *path, const void *frame, size_t frame_size,
                      void *block, size_t block_size)
{
	struct frame_head head;
	if (!frame_read_head(frame, frame_size, &head) || head.frame_size != frame_size ||
	    head.block_size != block_size)
		return false;
	const uint8_t *body = (const uint8_t *)frame + tensor_frame_head_size;
	uint8_t *out = block;
	if (head.kind == TENSOR_RAW) {
		if (block_size)
			memcpy(out, body, block_size);
		return true;
	}
	for (uint32_t edge = 0; edge < head.edge_size; edge++)
		out[frame_edge_position(&head, edge)] = body[edge];
	return decode_planes(path, &head, frame, out + head.phase);
}

bool tensor_decode(const void *frame, size_t frame_size, void *block, size_t block_size)
{
	return tensor_decode_by(fastest_path(), frame, frame_size, block, block_size);
}
