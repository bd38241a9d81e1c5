#include "codec/tensor_container.h"

#include <inttypes.h>

#include "codec/crc.h"
#include "codec/tensor_format.h"

size_t tensor_container_encode(enum tensor_kind kind, const void *data, size_t size, void *out)
{
	uint8_t *container = out;
	uint64_t frames = container_frame_count(size), end = container_entry_offset(frames);
	for (uint64_t frame = 0; frame < frames; frame++) {
		const uint8_t *block = (const uint8_t *)data + frame * tensor_block_size;
		uint32_t block_size = container_block_size(size, frame);
		uint8_t *entry = container + container_entry_offset(frame);
		/* The checksum goes first, because its straight pass fetches the block fastest. */
		little_store(entry + 8, crc_update(CRC_32C, 0, block, block_size), 4);
		end += tensor_encode((struct tensor_layout){kind, 0}, block, block_size,
		                     container + end);
		little_store(entry, end, 8);
	}
	container_write_head(container, size, end);
	return end;
}

bool tensor_container_inspect(const void *bytes, size_t size, struct tensor_container *container)
{
	const uint8_t *head = bytes;
	if (size < tensor_container_head_size || little_load(head, 8) != CONTAINER_MAGIC)
		return false;
	uint64_t logical_size = little_load(head + 8, 8), stored_size = little_load(head + 16, 8);
	uint64_t frames = container_frame_count(logical_size);
	uint64_t least = container_entry_offset(frames) + frames * tensor_frame_head_size;
	if (stored_size < least || stored_size - least > logical_size)
		return false;
	*container = (struct tensor_container){logical_size, stored_size};
	return true;
}

static bool check_head(const void *bytes, size_t size, size_t logical_size, struct problem *problem)
{
	struct tensor_container container;
	if (!tensor_container_inspect(bytes, size, &container))
		return problem_set(problem, "this is no compressed tensor, or its head is damaged");
	if (container.stored_size != size)
		return problem_set(problem, "the compressed tensor has %zu bytes, not its %" PRIu64,
		                   size, container.stored_size);
	if (container.logical_size != logical_size)
		return problem_set(problem,
		                   "the compressed tensor holds %" PRIu64 " bytes, not %zu",
		                   container.logical_size, logical_size);
	return true;
}

static bool decode_frame(const uint8_t *container, size_t size, uint8_t *out, size_t logical_size,
                         uint64_t frame)
{
	struct container_frame found;
	uint8_t *block = out + frame * tensor_block_size;
	uint32_t block_size = container_block_size(logical_size, frame);
	return container_find_frame(container, logical_size, size, frame, &found) &&
	       tensor_decode(container + found.offset, found.size, block, block_size) &&
	       crc_update(CRC_32C, 0, block, block_size) == found.checksum;
}

bool tensor_container_decode_frames(const void *bytes, size_t size, void *out, size_t logical_size,
                                    uint64_t first, uint64_t count, struct problem *problem)
{
	uint64_t frames = container_frame_count(logical_size);
	assert(first <= frames && count <= frames - first);
	if (!check_head(bytes, size, logical_size, problem))
		return false;
	for (uint64_t frame = first; frame < first + count; frame++)
		if (!decode_frame(bytes, size, out, logical_size, frame))
			return problem_set(problem,
			                   "frame %" PRIu64 " of the compressed tensor is damaged",
			                   frame);
	return true;
}

bool tensor_container_decode(const void *bytes, size_t size, void *out, size_t logical_size,
                             struct problem *problem)
{
	return tensor_container_decode_frames(bytes, size, out, logical_size, 0,
	                                      container_frame_count(logical_size), problem);
}
