/*
 * A lossless codec for blocks of floating-point numbers. docs/codec.md has the format.
 *
 * Any bytes come back exactly under any layout: a wrong layout costs only space. A frame has no
 * checksum, so a damaged one may decode to other bytes; whoever stores frames checks them.
 *
 * These functions allocate nothing, keep no state, take under 40 KiB of stack and need no
 * alignment. Input and output must not overlap. Every CPU and GPU encodes to the same bytes.
 */
#pragma once

#include "base/base.h"

enum {
	tensor_block_size = 64 * 1024, /* the most that one frame holds */
	tensor_frame_head_size = 8,
	tensor_frame_size_max = tensor_frame_head_size + tensor_block_size,
};

/* These numbers are stored. */
enum tensor_kind {
	TENSOR_RAW = 0,
	TENSOR_BF16 = 1,
	TENSOR_FP16 = 2,
	TENSOR_FP32 = 3,
};

struct tensor_layout {
	enum tensor_kind kind;
	uint32_t phase; /* bytes before the first whole element, fewer than an element has */
};

/* The layout of a block at `block_offset` of a file in which a tensor starts at `tensor_offset`. */
struct tensor_layout tensor_layout_at(enum tensor_kind kind, uint64_t tensor_offset,
                                      uint64_t block_offset);

/* The layout under which a sample of the block shrinks most, or TENSOR_RAW if under none. */
struct tensor_layout tensor_guess(const void *block, size_t size);

/*
 * Encodes up to tensor_block_size bytes and returns the frame's size. `frame` has room for
 * tensor_frame_head_size + size bytes, which is what a block takes that does not shrink.
 */
size_t tensor_encode(struct tensor_layout layout, const void *block, size_t size, void *frame);

/*
 * False unless `frame` is a well-formed frame of just `frame_size` bytes that holds just
 * `block_size`; `block` may then be partly written. Safe on any input.
 */
bool tensor_decode(const void *frame, size_t frame_size, void *block, size_t block_size);
