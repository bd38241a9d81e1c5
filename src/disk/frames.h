/*
 * A compressed blob is stored as one frame for each block, side by side. Its record and its
 * descriptor list where each frame ends, so a range costs only the frames that it touches.
 */
#pragma once

#include "base/wire.h"
#include "codec/tensor.h"

/* These numbers are stored. */
enum blob_codec {
	CODEC_NONE = 0,
	CODEC_TENSOR = 1,
};

enum {
	frame_end_size = 4
};

static inline enum blob_codec codec_of(struct str frame_ends)
{
	return frame_ends.size ? CODEC_TENSOR : CODEC_NONE;
}

/* Within the stored bytes. The frame after the last starts at their end. */
static inline uint32_t frame_start(struct str frame_ends, size_t frame)
{
	return frame ? (uint32_t)wire_load(frame_ends.data + (frame - 1) * frame_end_size,
	                                   frame_end_size)
	             : 0;
}

static inline uint32_t stored_size_of(uint32_t size, struct str frame_ends)
{
	return frame_ends.size ? frame_start(frame_ends, frame_ends.size / frame_end_size) : size;
}

/* Fails `in` unless they are those of a blob of `size` bytes that `codec` has made smaller. */
static inline struct str frame_ends_take(struct wire *in, uint64_t codec, uint32_t size,
                                         unsigned block_shift)
{
	if (codec == CODEC_NONE)
		return (struct str){0};
	uint64_t block_size = UINT64_C(1) << block_shift;
	struct str ends = wire_take(in, (size + block_size - 1) / block_size * frame_end_size);
	uint64_t start = 0;
	for (size_t i = 1; i <= ends.size / frame_end_size; i++) {
		uint64_t end = frame_start(ends, i);
		in->failed |= end <= start || end - start > block_size + tensor_frame_head_size;
		start = end;
	}
	in->failed |= codec != CODEC_TENSOR || start >= size;
	return ends;
}
