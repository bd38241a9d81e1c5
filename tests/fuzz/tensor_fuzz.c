/*
 * The input is a frame, a container and a block. The portable path, the fastest one and the GPU's
 * lanes agree on each, and what is encoded comes back.
 */
#include "codec/tensor_path.h"
#include "fuzz.h"
#include "kernels/warp_decode.h"

/* With nothing readable or writable around it. */
static uint8_t *room(size_t size)
{
	static const char zeros[tensor_frame_size_max];
	return (uint8_t *)fuzz_isolate((struct str){zeros, size}).data;
}

static void decode_as_frame(struct str input)
{
	struct frame_head head;
	if (!frame_read_head((const uint8_t *)input.data, input.size, &head) ||
	    head.frame_size > input.size)
		return;
	static struct warp_memory memory;
	struct str frame = fuzz_isolate(str_head(input, head.frame_size));
	size_t size = head.block_size;
	uint8_t *fast = room(size), *portable = room(size), *lanes = room(size);
	bool decoded = tensor_decode(frame.data, frame.size, fast, size);
	assert(decoded ==
	       tensor_decode_by(&tensor_portable_path, frame.data, frame.size, portable, size));
	assert(decoded ==
	       warp_decode_frame(&memory, (const uint8_t *)frame.data, frame.size, lanes, size));
	assert(!decoded || (!memcmp(fast, portable, size) && !memcmp(fast, lanes, size)));
}

static void decode_as_container(struct str input, const struct tensor_container *container)
{
	struct problem problem;
	size_t size = min_u64(container->logical_size, tensor_frame_size_max);
	if (tensor_container_decode(input.data, input.size, room(size), size, &problem))
		assert(container->logical_size == size && container->stored_size == input.size);
}

static void encode_as_block(struct str block)
{
	struct tensor_layout layout = tensor_guess(block.data, block.size);
	if (block.size && block.data[0] & 16)
		layout = tensor_layout_at(block.data[0] & 3, block.data[0] >> 2 & 3, 0);
	uint8_t *fast = room(tensor_frame_head_size + block.size), *back = room(block.size);
	uint8_t *portable = room(tensor_frame_head_size + block.size);
	size_t size = tensor_encode(layout, block.data, block.size, fast);
	assert(size ==
	       tensor_encode_by(&tensor_portable_path, layout, block.data, block.size, portable));
	assert(!memcmp(fast, portable, size));
	assert(tensor_decode(fast, size, back, block.size));
	assert(!memcmp(back, block.data, block.size));
}

void fuzz_one(struct str input, struct arena *arena)
{
	(void)arena;
	struct tensor_container container;
	if (tensor_container_inspect(input.data, input.size, &container))
		decode_as_container(input, &container);
	/* Encoding takes longest, so most inputs are spared it. */
	else if (input.size > 7 && input.data[7] == 'e')
		encode_as_block(str_head(input, tensor_block_size));
	else
		decode_as_frame(input);
}
