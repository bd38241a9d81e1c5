/*
 * A tensor of any size as a head, a table and frames, so that all frames can be decoded at once.
 * Each frame holds tensor_block_size bytes, the last one the rest, and the table has the CRC32C of
 * what each decodes to. What codec/tensor.h says of its functions holds for these.
 */
#pragma once

#include "base/status.h"
#include "codec/tensor.h"

enum {
	tensor_container_head_size = 24,
	tensor_container_entry_size = 12,
};

struct tensor_container {
	uint64_t logical_size;
	uint64_t stored_size; /* of the whole container */
};

static inline uint64_t tensor_container_frame_count(uint64_t logical_size)
{
	return logical_size / tensor_block_size + (logical_size % tensor_block_size != 0);
}

/* The most that a container of `logical_size` bytes takes. */
static inline uint64_t tensor_container_size_max(uint64_t logical_size)
{
	return tensor_container_head_size + logical_size +
	       tensor_container_frame_count(logical_size) *
	               (tensor_container_entry_size + tensor_frame_head_size);
}

/* `data` starts with a whole element, and `out` has room for the most. Returns the stored size. */
size_t tensor_container_encode(enum tensor_kind kind, const void *data, size_t size, void *out);

/* Reads the head. False if it is no head, or `size` is too small for one. */
bool tensor_container_inspect(const void *bytes, size_t size, struct tensor_container *container);

/*
 * Decodes and verifies a whole container, which must hold just `logical_size` bytes. After a
 * failure `out` may be partly written. Safe on any input.
 */
bool tensor_container_decode(const void *bytes, size_t size, void *out, size_t logical_size,
                             struct problem *problem);

/*
 * The same for `count` frames from `first` on, so that threads can share a container. `out` is
 * still the start of the whole tensor.
 */
bool tensor_container_decode_frames(const void *bytes, size_t size, void *out, size_t logical_size,
                                    uint64_t first, uint64_t count, struct problem *problem);
