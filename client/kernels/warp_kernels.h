/* What one warp of each kernel does. */
#pragma once

#include "kernels/kernels.h"
#include "kernels/warp_crc.h"
#include "kernels/warp_decode.h"
#include "kernels/warp_encode.h"

PORTABLE uint8_t *bytes_at(uint64_t address)
{
	return (uint8_t *)(uintptr_t)address;
}

PORTABLE void warp_report_bad(uint64_t first_bad, uint64_t unit)
{
	uint32_t number = unit < KERNEL_NONE_BAD ? (uint32_t)unit : KERNEL_NONE_BAD - 1;
	each_lane (lane)
		if (!lane)
			atomic_lower((uint32_t *)(uintptr_t)first_bad, number);
}

PORTABLE void warp_verify(struct warp warp, const struct kernel_verify_args *args)
{
	enum crc_kind kind = (enum crc_kind)args->crc_kind;
	const uint32_t *checksums = (const uint32_t *)(uintptr_t)args->checksums;
	warp_crc_prepare(warp.memory, kind);
	for (uint64_t block = warp.first; block * args->block_size < args->size;
	     block += warp.stride) {
		uint64_t offset = block * args->block_size, rest = args->size - offset;
		uint32_t size = rest < args->block_size ? (uint32_t)rest : args->block_size;
		if (warp_crc(warp.memory, kind, bytes_at(args->data + offset), size) !=
		    checksums[block])
			warp_report_bad(args->first_bad, block);
	}
}

PORTABLE void warp_decode(struct warp warp, const struct kernel_decode_args *args)
{
	const uint8_t *container = bytes_at(args->container);
	uint64_t frames = container_frame_count(args->size);
	warp_crc_prepare(warp.memory, CRC_32C);
	for (uint64_t frame = warp.first; frame < frames; frame += warp.stride) {
		uint8_t *block = bytes_at(args->data + frame * tensor_block_size);
		uint32_t size = container_block_size(args->size, frame);
		struct container_frame found;
		if (!container_find_frame(container, args->size, args->stored_size, frame,
		                          &found) ||
		    !warp_decode_frame(warp.memory, container + found.offset, found.size, block,
		                       size) ||
		    warp_crc(warp.memory, CRC_32C, block, size) != found.checksum)
			warp_report_bad(args->first_bad, frame);
	}
}

/* Each frame goes to a slot of the scratch memory, and its size where the table will have its end.
 */
PORTABLE void warp_encode(struct warp warp, const struct kernel_encode_args *args)
{
	uint64_t frames = container_frame_count(args->size);
	warp_crc_prepare(warp.memory, CRC_32C);
	for (uint64_t frame = warp.first; frame < frames; frame += warp.stride) {
		const uint8_t *block = bytes_at(args->data + frame * tensor_block_size);
		uint8_t *slot = bytes_at(args->scratch + frame * tensor_frame_size_max);
		uint8_t *entry = bytes_at(args->container + container_entry_offset(frame));
		uint32_t size = container_block_size(args->size, frame);
		uint32_t checksum = warp_crc(warp.memory, CRC_32C, block, size);
		uint32_t frame_size = warp_encode_frame(warp.memory, (enum tensor_kind)args->kind,
		                                        block, size, slot);
		each_lane (lane) {
			if (!lane) {
				little_store(entry, frame_size, 8);
				little_store(entry + 8, checksum, 4);
			}
		}
	}
}

/* The first warp alone turns the table's sizes into ends, and writes the head. */
PORTABLE void warp_place(struct warp warp, const struct kernel_encode_args *args)
{
	if (warp.first)
		return;
	uint8_t *container = bytes_at(args->container);
	uint32_t *sizes = warp.memory->passed;
	uint64_t frames = container_frame_count(args->size), end = container_entry_offset(frames);
	for (uint64_t first = 0; first < frames; first += lane_count) {
		uint8_t *entries = container + container_entry_offset(first);
		uint32_t count =
			frames - first < lane_count ? frames - first : (uint64_t)lane_count;
		each_lane (lane)
			if (lane < count)
				sizes[lane] =
					word_load(entries + lane * tensor_container_entry_size);
		each_lane (lane) {
			uint64_t own_end = end;
			for (uint32_t i = 0; i <= lane && i < count; i++)
				own_end += sizes[i];
			if (lane < count)
				little_store(entries + lane * tensor_container_entry_size, own_end,
				             8);
		}
		for (uint32_t i = 0; i < count; i++)
			end += sizes[i];
	}
	each_lane (lane)
		if (!lane)
			container_write_head(container, args->size, end);
}

PORTABLE void warp_gather(struct warp warp, const struct kernel_encode_args *args)
{
	uint8_t *container = bytes_at(args->container);
	uint64_t frames = container_frame_count(args->size);
	for (uint64_t frame = warp.first; frame < frames; frame += warp.stride) {
		const uint8_t *slot = bytes_at(args->scratch + frame * tensor_frame_size_max);
		uint32_t size = (uint32_t)little_load(slot, 3);
		uint64_t end = little_load(container + container_entry_offset(frame), 8);
		warp_copy(container + end - size, slot, size);
	}
}
