/*
 * The rules of frames and containers that the CPU codec and the CUDA kernels share, private to them
 * and their tests. This file compiles as C and as CUDA. Integers are little-endian.
 *
 * Byte `p` of every element forms plane `p`, which is stored, constant, or coded by rANS. Element
 * `i` belongs to lane `i % 32`, and 32 elements side by side are a round.
 */
#pragma once

#include "codec/tensor_container.h"

#ifdef __CUDACC__
#define PORTABLE static __device__ __forceinline__
#else
#define PORTABLE static inline
#endif

enum {
	lane_count = 32,
	symbol_count = 256,
	plane_count_max = 4,
	slot_bits = 11,
	slot_count = 1 << slot_bits, /* what the frequencies of a plane add up to */
	word_bits = 16,
	word_size = 2,
	/* States stay under 2^31, so that the signed instructions of AVX2 serve. */
	state_bits = 31,
	state_min = 1 << (state_bits - word_bits),
	sample_count_max = 512,

	/* A coded plane: its size, a bit and a frequency for each symbol in use, states, words. */
	coded_bitmap_offset = 2,
	coded_frequencies_offset = coded_bitmap_offset + symbol_count / 8,
	coded_states_size = 4 * lane_count,
	coded_overrun_max = lane_count * word_size + 16, /* a round, and one vector's store */
};

#define CONTAINER_MAGIC UINT64_C(0x01005a544b545389) /* "\x89STKTZ", 0, and the version */

enum plane_mode {
	PLANE_STORED = 0,
	PLANE_CONSTANT = 1,
	PLANE_CODED = 2,
};

PORTABLE uint64_t little_load(const uint8_t *in, uint32_t width)
{
	uint64_t value = 0;
	for (uint32_t i = 0; i < width; i++)
		value |= (uint64_t)in[i] << 8 * i;
	return value;
}

PORTABLE void little_store(uint8_t *out, uint64_t value, uint32_t width)
{
	for (uint32_t i = 0; i < width; i++)
		out[i] = (uint8_t)(value >> 8 * i);
}

/* Elements */

PORTABLE uint32_t element_width(enum tensor_kind kind)
{
	return kind == TENSOR_RAW ? 1 : kind == TENSOR_FP32 ? 4 : 2;
}

/* Rotating the upper 16 bits to the left by one brings an 8-bit exponent into a plane of its own.
 */
PORTABLE bool plane_is_rotated(enum tensor_kind kind, uint32_t plane)
{
	return kind == TENSOR_BF16 || (kind == TENSOR_FP32 && plane >= 2);
}

PORTABLE uint8_t element_symbol(enum tensor_kind kind, const uint8_t *element, uint32_t plane)
{
	if (!plane_is_rotated(kind, plane))
		return element[plane];
	return (uint8_t)(element[plane] << 1 | element[plane ^ 1] >> 7);
}

/* The reverse: an element's byte, from that plane's symbol and its neighbour's. */
PORTABLE uint8_t element_byte(enum tensor_kind kind, uint32_t plane, uint32_t own, uint32_t other)
{
	return (uint8_t)(plane_is_rotated(kind, plane) ? own >> 1 | other << 7 : own);
}

/* Frames */

struct frame_head {
	uint32_t frame_size, block_size;
	enum tensor_kind kind;
	uint32_t phase, modes;
	uint32_t width, count; /* of the whole elements, which is also the length of a plane */
	uint32_t edge_size;    /* of the bytes before and after them */
};

/* The head of a frame that has no planes yet. A block without a whole element is raw. */
PORTABLE struct frame_head frame_begin(enum tensor_kind kind, uint32_t phase, uint32_t block_size)
{
	bool raw = kind == TENSOR_RAW || block_size < phase + element_width(kind);
	struct frame_head head;
	head.block_size = block_size;
	head.kind = raw ? TENSOR_RAW : kind;
	head.phase = raw ? 0 : phase;
	head.modes = 0;
	head.width = element_width(head.kind);
	head.count = (block_size - head.phase) / head.width;
	head.edge_size = block_size - head.count * head.width;
	head.frame_size = tensor_frame_head_size + head.edge_size;
	return head;
}

PORTABLE enum plane_mode frame_plane_mode(const struct frame_head *head, uint32_t plane)
{
	return (enum plane_mode)(head->modes >> 2 * plane & 3);
}

/* Where in the block an edge byte lies. */
PORTABLE uint32_t frame_edge_position(const struct frame_head *head, uint32_t edge)
{
	return edge < head->phase ? edge : edge + head->count * head->width;
}

PORTABLE void frame_write_head(const struct frame_head *head, uint8_t *frame)
{
	little_store(frame, head->frame_size, 3);
	little_store(frame + 3, head->block_size, 3);
	frame[6] = (uint8_t)(head->kind | head->phase << 4);
	frame[7] = (uint8_t)head->modes;
}

PORTABLE bool frame_read_head(const uint8_t *frame, uint64_t size, struct frame_head *head)
{
	if (size < tensor_frame_head_size)
		return false;
	uint32_t block_size = (uint32_t)little_load(frame + 3, 3);
	uint32_t kind = frame[6] & 15, phase = frame[6] >> 4;
	if (block_size > tensor_block_size || kind > TENSOR_FP32)
		return false;
	*head = frame_begin((enum tensor_kind)kind, phase, block_size);
	uint32_t least = head->frame_size, most = tensor_frame_head_size + block_size;
	head->frame_size = (uint32_t)little_load(frame, 3);
	head->modes = frame[7];
	if (head->kind != (enum tensor_kind)kind || head->phase != phase || phase >= head->width)
		return false;
	if (kind == TENSOR_RAW)
		return head->frame_size == most && !head->modes;
	return head->frame_size > least && head->frame_size <= most &&
	       !(head->modes >> 2 * head->width);
}

/* The size of the plane at `offset` of a frame, or 0 if it does not fit or has no known mode. */
PORTABLE uint32_t frame_plane_size(const struct frame_head *head, uint32_t plane,
                                   const uint8_t *frame, uint32_t offset)
{
	enum plane_mode mode = frame_plane_mode(head, plane);
	uint32_t room = head->frame_size - offset, size = 0;
	if (mode == PLANE_STORED)
		size = head->count;
	else if (mode == PLANE_CONSTANT)
		size = 1;
	else if (mode == PLANE_CODED && room >= coded_bitmap_offset)
		size = (uint32_t)little_load(frame + offset, 2);
	return size <= room ? size : 0;
}

/* The encoder's choices */

PORTABLE uint32_t sample_count(uint32_t count)
{
	return count < sample_count_max ? count : (uint32_t)sample_count_max;
}

/* One element of each equal stretch, at irregular places so that rows of a matrix do not alias. */
PORTABLE uint32_t sample_index(uint32_t count, uint32_t sample)
{
	uint32_t stretch = count > sample_count_max ? count / sample_count_max : 1;
	return sample * stretch + ((sample * 0x9e37 & 0xffff) * stretch >> 16);
}

/* Whether pairs of samples are equal a quarter more often than random bytes would be. */
PORTABLE bool sample_is_skewed(uint32_t samples, uint32_t equal_pairs)
{
	return equal_pairs * symbol_count * 8 >= samples * (samples - 1) * 5;
}

/* A plane is stored unless coding saves a 32nd, and room for the overrun that finds this out. */
PORTABLE uint32_t coded_size_max(uint32_t count)
{
	return count > 2 * coded_overrun_max ? count - count / 32 - coded_overrun_max : 0;
}

/* Tables */

/* A symbol's slots: the first of them, and how many. */
PORTABLE uint32_t span_of(uint32_t start, uint32_t frequency)
{
	return start << 16 | frequency;
}

PORTABLE uint32_t span_start(uint32_t span)
{
	return span >> 16;
}

PORTABLE uint32_t span_frequency(uint32_t span)
{
	return span & 0xffff;
}

PORTABLE uint32_t coded_words_offset(uint32_t symbols)
{
	return coded_frequencies_offset + 2 * symbols + coded_states_size;
}

/*
 * Turns each symbol's count into its span, in place, and writes the table. Each of the `symbols` in
 * use gets one slot, and the other slots are shared by count.
 */
PORTABLE void table_write(uint32_t *spans, uint32_t symbols, uint32_t count, uint8_t *coded)
{
	uint8_t *next = coded + coded_frequencies_offset;
	uint32_t counted = 0, used = 0, start = 0, bits = 0;
	for (uint32_t symbol = 0; symbol < symbol_count; symbol++) {
		bits = (bits >> 1) | (spans[symbol] ? 0x80 : 0);
		if (symbol % 8 == 7)
			coded[coded_bitmap_offset + symbol / 8] = (uint8_t)bits;
		if (!spans[symbol])
			continue;
		counted += spans[symbol];
		uint32_t end = ++used + counted * (slot_count - symbols) / count;
		spans[symbol] = span_of(start, end - start);
		little_store(next, end - start, 2);
		next += 2;
		start = end;
	}
}

/* Reads the spans of a coded plane of `size` bytes. Returns where its words start, or 0. */
PORTABLE uint32_t table_read(const uint8_t *coded, uint32_t size, uint32_t *spans)
{
	uint32_t used = 0, start = 0;
	if (size < coded_words_offset(0) || size % word_size)
		return 0;
	for (uint32_t symbol = 0; symbol < symbol_count; symbol++) {
		spans[symbol] = 0;
		if (!(coded[coded_bitmap_offset + symbol / 8] >> symbol % 8 & 1))
			continue;
		const uint8_t *field = coded + coded_frequencies_offset + 2 * used++;
		if (size < coded_words_offset(used))
			return 0;
		uint32_t frequency = (uint32_t)little_load(field, 2);
		if (!frequency || frequency > slot_count - start)
			return 0;
		spans[symbol] = span_of(start, frequency);
		start += frequency;
	}
	return start == slot_count ? coded_words_offset(used) : 0;
}

/* One lane's rANS */

PORTABLE bool state_is_valid(uint32_t state)
{
	return state >= state_min && !(state >> state_bits);
}

/* Whether the state's low word must go out before a symbol of that span comes in. */
PORTABLE bool state_is_full(uint32_t state, uint32_t span)
{
	return state >> (state_bits - slot_bits) >= span_frequency(span);
}

PORTABLE uint32_t state_push(uint32_t state, uint32_t span)
{
	uint32_t frequency = span_frequency(span);
	return (state / frequency << slot_bits) + state % frequency + span_start(span);
}

/* `rank` is the place of the state's slot within its symbol's span. */
PORTABLE uint32_t state_pop(uint32_t state, uint32_t frequency, uint32_t rank)
{
	return frequency * (state >> slot_bits) + rank;
}

/* Containers */

/* As tensor_container_frame_count, which a GPU cannot call. */
PORTABLE uint64_t container_frame_count(uint64_t logical_size)
{
	return logical_size / tensor_block_size + (logical_size % tensor_block_size != 0);
}

PORTABLE uint32_t container_block_size(uint64_t logical_size, uint64_t frame)
{
	uint64_t rest = logical_size - frame * tensor_block_size;
	return (uint32_t)(rest < tensor_block_size ? rest : (uint64_t)tensor_block_size);
}

/* An entry has where its frame ends, in 8 bytes, and then the CRC32C of its block. */
PORTABLE uint64_t container_entry_offset(uint64_t frame)
{
	return tensor_container_head_size + frame * tensor_container_entry_size;
}

PORTABLE void container_write_head(uint8_t *container, uint64_t logical_size, uint64_t stored_size)
{
	little_store(container, CONTAINER_MAGIC, 8);
	little_store(container + 8, logical_size, 8);
	little_store(container + 16, stored_size, 8);
}

struct container_frame {
	uint64_t offset, size;
	uint32_t checksum;
};

/* False if the table or that frame lies outside the container's `stored_size` bytes. */
PORTABLE bool container_find_frame(const uint8_t *container, uint64_t logical_size,
                                   uint64_t stored_size, uint64_t frame,
                                   struct container_frame *found)
{
	uint64_t frames = container_frame_count(logical_size);
	uint64_t start = container_entry_offset(frames);
	if (start > stored_size)
		return false;
	if (frame)
		start = little_load(container + container_entry_offset(frame - 1), 8);
	const uint8_t *entry = container + container_entry_offset(frame);
	uint64_t end = little_load(entry, 8);
	found->offset = start;
	found->size = end - start;
	found->checksum = (uint32_t)little_load(entry + 8, 4);
	return start <= end && end <= stored_size && (frame + 1 < frames || end == stored_size);
}
