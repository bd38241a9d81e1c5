#include "device/stage.h"

#include <stdlib.h>
#include <string.h>

enum {
	element_size_max = 4,
	/* Its container fits a slot even if it does not shrink. */
	encoded_run_size = lane_slot_size - tensor_block_size,
};

/* The bytes of the range that a slot holds, or soon will. */
struct stage_contents {
	uint64_t offset, size;
};

struct device_stage {
	struct lane *lane;
	cuda_address address;
	uint64_t size;
	enum tensor_kind kind; /* to cross the bus as */
	bool writing;
	unsigned turn; /* the slot in use */
	struct stage_contents contents[2];
};

enum status device_stage_open(struct device_stage **stage, struct device_memory memory,
                              struct problem *problem)
{
	struct lane *lane;
	enum status status = lane_take(&lane, memory.device, problem);
	if (status)
		return status;
	*stage = must_calloc(1, sizeof **stage);
	**stage = (struct device_stage){lane, memory.address, memory.size};
	return STATUS_OK;
}

static bool check_range(struct device_stage *stage, uint64_t offset, size_t size)
{
	if (offset > stage->size || size > stage->size - offset)
		return lane_fail(stage->lane, STATUS_INVALID,
		                 "more bytes than the GPU memory holds");
	return !stage->lane->status;
}

/* To the device */

static bool flush(struct device_stage *stage)
{
	struct lane_slot *slot = &stage->lane->slots[stage->turn];
	struct stage_contents held = stage->contents[stage->turn];
	if (!held.size)
		return true;
	stage->contents[stage->turn].size = 0;
	stage->turn ^= 1;
	return lane_send(stage->lane, slot, 0, held.size, stage->address + held.offset);
}

bool device_stage_write(void *context, uint64_t offset, const void *data, size_t size)
{
	struct device_stage *stage = context;
	if (!check_range(stage, offset, size))
		return false;
	stage->writing = true;
	struct stage_contents *held = &stage->contents[stage->turn];
	if (held->offset + held->size != offset && !flush(stage))
		return false;
	for (size_t done = 0; done < size;) {
		struct lane_slot *slot = &stage->lane->slots[stage->turn];
		held = &stage->contents[stage->turn];
		if (!lane_await(stage->lane, slot))
			return false;
		if (!held->size)
			held->offset = offset + done;
		size_t count = min_u64(size - done, lane_slot_size - held->size);
		memcpy(slot->bytes + held->size, (const char *)data + done, count);
		held->size += count;
		done += count;
		if (held->size == lane_slot_size && !flush(stage))
			return false;
	}
	return true;
}

/* From the device */

static bool holds(struct stage_contents held, uint64_t offset)
{
	return offset - held.offset < held.size;
}

static bool fetch(struct device_stage *stage, unsigned turn, uint64_t offset, uint64_t size_max)
{
	uint64_t size = min_u64(size_max, stage->size - offset);
	stage->contents[turn] = (struct stage_contents){offset, size};
	return !size ||
	       lane_fetch(stage->lane, &stage->lane->slots[turn], stage->address + offset, size);
}

static bool refill_plain(struct device_stage *stage, uint64_t offset)
{
	stage->turn ^= 1;
	const struct stage_contents *held = &stage->contents[stage->turn];
	return (holds(*held, offset) || fetch(stage, stage->turn, offset, lane_slot_size)) &&
	       fetch(stage, stage->turn ^ 1, held->offset + held->size, lane_slot_size);
}

/* One slot takes the container, and the other what the host decodes from it. */
static bool refill_encoded(struct device_stage *stage, uint64_t offset)
{
	struct lane *lane = stage->lane;
	cuda_address data = stage->address + offset, container;
	/* Elements are aligned on the device, wherever the range begins. */
	if (data % element_size_max)
		return fetch(stage, stage->turn, offset,
		             element_size_max - data % element_size_max);

	uint64_t size = min_u64(encoded_run_size, stage->size - offset), stored_size;
	if (size < tensor_block_size ||
	    !lane_encode(lane, data, size, stage->kind, &container, &stored_size)) {
		stage->kind = TENSOR_RAW;
		return refill_plain(stage, offset);
	}
	struct lane_slot *encoded = &lane->slots[stage->turn ^ 1];
	if (!lane_fetch(lane, encoded, container, stored_size) || !lane_finish(lane))
		return false;
	struct problem why;
	stage->contents[stage->turn] = (struct stage_contents){offset, size};
	stage->contents[stage->turn ^ 1].size = 0;
	return tensor_container_decode(encoded->bytes, stored_size, lane->slots[stage->turn].bytes,
	                               size, &why) ||
	       lane_fail(lane, STATUS_IO_ERROR, "what the GPU encoded does not decode: %s",
	                 why.text);
}

void device_stage_compress(struct device_stage *stage, enum tensor_kind kind)
{
	stage->kind = kind;
}

bool device_stage_read(void *context, uint64_t offset, void *out, size_t size)
{
	struct device_stage *stage = context;
	if (!check_range(stage, offset, size))
		return false;
	for (size_t done = 0; done < size;) {
		uint64_t at = offset + done;
		if (!holds(stage->contents[stage->turn], at) &&
		    !(stage->kind ? refill_encoded(stage, at) : refill_plain(stage, at)))
			return false;
		struct lane_slot *slot = &stage->lane->slots[stage->turn];
		struct stage_contents held = stage->contents[stage->turn];
		if (!lane_await(stage->lane, slot))
			return false;
		size_t count = min_u64(size - done, held.offset + held.size - at);
		memcpy((char *)out + done, slot->bytes + (at - held.offset), count);
		done += count;
	}
	return true;
}

enum status device_stage_close(struct device_stage *stage, struct problem *problem)
{
	if (stage->writing)
		flush(stage);
	enum status status = lane_return(stage->lane, problem);
	free(stage);
	return status;
}

/* In one call */

bool stage_upload(struct lane *lane, cuda_address to, const void *data, size_t size)
{
	struct device_stage stage = {lane, to, size};
	return device_stage_write(&stage, 0, data, size) && flush(&stage);
}

bool stage_download(struct lane *lane, cuda_address from, void *out, size_t size)
{
	struct device_stage stage = {lane, from, size};
	return device_stage_read(&stage, 0, out, size);
}
