/* Containers cross the bus as they are stored, unless the GPU lacks the kernels or the room. */
#include <stdlib.h>

#include "device/stage.h"

enum {
	verdict_room = 256 /* at the start of scratch, before the container */
};

static void *allocate(struct lane *lane, uint64_t size)
{
	void *memory = lane->status ? NULL : malloc(size);
	if (!memory)
		lane_fail(lane, STATUS_BUSY, "no host memory for a copy of the tensor");
	return memory;
}

static void *encode(struct lane *lane, struct device_memory memory, enum tensor_kind kind,
                    size_t *size)
{
	cuda_address encoded;
	uint64_t stored_size;
	if (lane_encode(lane, memory.address, memory.size, kind, &encoded, &stored_size)) {
		void *container = allocate(lane, stored_size);
		if (container)
			stage_download(lane, encoded, container, stored_size);
		*size = stored_size;
		return container;
	}
	void *plain = allocate(lane, memory.size);
	void *container = allocate(lane, tensor_container_size_max(memory.size));
	if (container && stage_download(lane, memory.address, plain, memory.size))
		*size = tensor_container_encode(kind, plain, memory.size, container);
	free(plain);
	return container;
}

enum status device_encode(struct device_memory memory, enum tensor_kind kind, void **container,
                          size_t *size, struct problem *problem)
{
	struct lane *lane;
	enum status status = lane_take(&lane, memory.device, problem);
	if (status)
		return status;
	void *made = encode(lane, memory, kind, size);
	status = lane_return(lane, problem);
	if (status)
		free(made);
	*container = status ? NULL : made;
	return status;
}

/* False if that is left to the host, which also says what is wrong with a bad head. */
static bool decode_on_device(struct lane *lane, struct device_memory memory, const void *container,
                             size_t size)
{
	struct tensor_container head;
	struct device_route ignored;
	if (!tensor_container_inspect(container, size, &head) || head.stored_size != size ||
	    head.logical_size != memory.size || !lane_has_kernels(lane, &ignored) ||
	    !lane_reserve(lane, verdict_room + size))
		return false;
	struct kernel_decode_args args = {lane->scratch + verdict_room, memory.address,
	                                  lane->scratch, memory.size, size};
	static_assert(KERNEL_NONE_BAD == UINT32_MAX, "all its bytes are 0xff");
	if (LANE_CALL(lane, cuMemsetD8Async, args.first_bad, 0xff, sizeof(uint32_t),
	              lane->stream) &&
	    stage_upload(lane, args.container, container, size) &&
	    lane_launch(lane, KERNEL_DECODE, &args, tensor_container_frame_count(memory.size)) &&
	    lane_read_verdict(lane) && lane->note->first_bad != KERNEL_NONE_BAD)
		lane_fail(lane, STATUS_DAMAGED, "frame %u of the tensor is damaged",
		          lane->note->first_bad);
	return true;
}

static void decode_on_host(struct lane *lane, struct device_memory memory, const void *container,
                           size_t size)
{
	void *plain = allocate(lane, memory.size);
	if (!plain)
		return;
	struct problem why;
	if (tensor_container_decode(container, size, plain, memory.size, &why))
		stage_upload(lane, memory.address, plain, memory.size);
	else
		lane_fail(lane, STATUS_DAMAGED, "%s", why.text);
	free(plain);
}

enum status device_decode(struct device_memory memory, const void *container, size_t size,
                          struct problem *problem)
{
	struct lane *lane;
	enum status status = lane_take(&lane, memory.device, problem);
	if (status)
		return status;
	if (!decode_on_device(lane, memory, container, size))
		decode_on_host(lane, memory, container, size);
	return lane_return(lane, problem);
}
