#include "device/lane.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
	pinned_size = 2 * lane_slot_size + (64 << 10),
	gpu_page_size = 64 << 10,
	/* Freeing waits for the whole GPU, so a lane keeps what a KV chunk of 32 MiB needs. */
	scratch_kept_max = 72 << 20,
};

static_assert(2 * lane_slot_size + sizeof(struct lane_note) <= pinned_size, "room for the note");

bool lane_fail(struct lane *lane, enum status status, const char *format, ...)
{
	if (lane->status)
		return false;
	lane->status = status;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(lane->problem.text, sizeof lane->problem.text, format, arguments);
	va_end(arguments);
	return false;
}

static bool check(struct lane *lane, const char *call, unsigned result)
{
	if (!lane->status)
		lane->status = driver_check(call, result, &lane->problem);
	return !lane->status;
}

bool lane_enter(struct lane *lane)
{
	return !lane->status &&
	       check(lane, "cuCtxPushCurrent", cuda.cuCtxPushCurrent(lane->device->context));
}

bool lane_leave(struct lane *lane, const char *call, unsigned result)
{
	struct CUctx_st *ours;
	check(lane, call, result);
	return check(lane, "cuCtxPopCurrent", cuda.cuCtxPopCurrent(&ours));
}

/* Making and ending lanes */

/* Our own mapping, unlike cuMemHostAlloc's, is sure to suit O_DIRECT and stays out of children. */
static bool pin_memory(struct lane *lane)
{
	char *bytes =
		mmap(NULL, pinned_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		return lane_fail(lane, STATUS_BUSY, "no memory for pinned buffers");
	madvise(bytes, pinned_size, MADV_DONTFORK);
	madvise(bytes, pinned_size, MADV_HUGEPAGE);
	lane->slots[0].bytes = bytes;
	lane->slots[1].bytes = bytes + lane_slot_size;
	lane->note = (struct lane_note *)(bytes + 2 * lane_slot_size);
	if (!lane_enter(lane))
		return false;
	unsigned result = cuda.cuMemHostRegister(bytes, pinned_size, 0);
	lane->pinned = !result;
	return lane_leave(lane, "cuMemHostRegister", result);
}

static bool furnish(struct lane *lane)
{
	const unsigned flags = NV_CU_EVENT_BLOCKING_SYNC | NV_CU_EVENT_DISABLE_TIMING;
	return LANE_CALL(lane, cuStreamCreate, &lane->stream, NV_CU_STREAM_NON_BLOCKING) &&
	       LANE_CALL(lane, cuEventCreate, &lane->slots[0].copied, flags) &&
	       LANE_CALL(lane, cuEventCreate, &lane->slots[1].copied, flags) && pin_memory(lane);
}

static void release(struct lane *lane)
{
	if (lane->stream)
		cuda.cuStreamSynchronize(lane->stream);
	if (lane->window)
		cufile.cuFileBufDeregister(lane->window);
	if (lane->window_allocation)
		cuda.cuMemFree(lane->window_allocation);
	if (lane->scratch)
		cuda.cuMemFree(lane->scratch);
	if (lane->pinned)
		cuda.cuMemHostUnregister(lane->slots[0].bytes);
	for (size_t i = 0; i < COUNT_OF(lane->slots); i++)
		if (lane->slots[i].copied)
			cuda.cuEventDestroy(lane->slots[i].copied);
	if (lane->stream)
		cuda.cuStreamDestroy(lane->stream);
}

static void destroy(struct lane *lane)
{
	struct CUctx_st *context = lane->device->context;
	if (context_is_alive(lane->device) && !cuda.cuCtxPushCurrent(context)) {
		release(lane);
		cuda.cuCtxPopCurrent(&context);
	}
	if (lane->slots[0].bytes)
		munmap(lane->slots[0].bytes, pinned_size);
	free(lane);
}

static struct lane *take_idle(struct device *device)
{
	pthread_mutex_lock(&device->lock);
	struct lane *lane = device->idle;
	if (lane)
		device->idle = lane->next;
	pthread_mutex_unlock(&device->lock);
	return lane;
}

enum status lane_take(struct lane **lane, struct device *device, struct problem *problem)
{
	struct driver_settings settings;
	enum status status = driver_load(problem);
	if (!status)
		status = driver_read_settings(&settings, problem);
	if (status)
		return status;
	*lane = take_idle(device);
	if (!*lane) {
		*lane = must_calloc(1, sizeof **lane);
		(*lane)->device = device;
		furnish(*lane);
	}
	(*lane)->settings = settings;
	status = (*lane)->status;
	if (status) {
		*problem = (*lane)->problem;
		destroy(*lane);
	}
	return status;
}

static bool free_scratch(struct lane *lane)
{
	if (!lane->scratch)
		return true;
	if (!lane_enter(lane))
		return false;
	unsigned result = cuda.cuMemFree(lane->scratch);
	lane->scratch = lane->scratch_size = 0;
	return lane_leave(lane, "cuMemFree", result);
}

enum status lane_return(struct lane *lane, struct problem *problem)
{
	if (lane_finish(lane) && lane->scratch_size > scratch_kept_max)
		free_scratch(lane);
	enum status status = lane->status;
	if (status) {
		*problem = lane->problem;
		destroy(lane);
		return status;
	}
	struct device *device = lane->device;
	pthread_mutex_lock(&device->lock);
	lane->next = device->idle;
	device->idle = lane;
	pthread_mutex_unlock(&device->lock);
	return STATUS_OK;
}

void device_trim(void)
{
	if (driver_forked())
		return;
	for (struct device *device = context_first(); device; device = device->next)
		for (struct lane *lane; (lane = take_idle(device));)
			destroy(lane);
}

/* Work on the stream */

bool lane_finish(struct lane *lane)
{
	lane->slots[0].busy = lane->slots[1].busy = false;
	return LANE_CALL(lane, cuStreamSynchronize, lane->stream);
}

bool lane_send(struct lane *lane, struct lane_slot *slot, size_t from, size_t size, cuda_address to)
{
	slot->busy = true;
	return LANE_CALL(lane, cuMemcpyHtoDAsync, to, slot->bytes + from, size, lane->stream) &&
	       LANE_CALL(lane, cuEventRecord, slot->copied, lane->stream);
}

bool lane_fetch(struct lane *lane, struct lane_slot *slot, cuda_address from, size_t size)
{
	slot->busy = true;
	return LANE_CALL(lane, cuMemcpyDtoHAsync, slot->bytes, from, size, lane->stream) &&
	       LANE_CALL(lane, cuEventRecord, slot->copied, lane->stream);
}

bool lane_await(struct lane *lane, struct lane_slot *slot)
{
	bool busy = slot->busy;
	slot->busy = false;
	return busy ? LANE_CALL(lane, cuEventSynchronize, slot->copied) : !lane->status;
}

bool lane_launch(struct lane *lane, enum kernel_id id, void *args, uint64_t units)
{
	return LANE_CALL(lane, cuLaunchKernel, lane->device->functions[id],
	                 kernel_grid_size(id, units), 1, 1, kernel_threads, 1, 1, 0, lane->stream,
	                 &args, NULL);
}

bool lane_read_verdict(struct lane *lane)
{
	return LANE_CALL(lane, cuMemcpyDtoHAsync, &lane->note->first_bad, lane->scratch,
	                 sizeof lane->note->first_bad, lane->stream) &&
	       lane_finish(lane);
}

void device_clear(struct device_memory memory)
{
	struct lane *lane;
	struct problem ignored;
	if (!memory.size || lane_take(&lane, memory.device, &ignored))
		return;
	(void)LANE_CALL(lane, cuMemsetD8Async, memory.address, 0, memory.size, lane->stream);
	lane_return(lane, &ignored);
}

/* What a lane can do without */

static bool try_allocate(struct lane *lane, cuda_address *address, uint64_t size)
{
	if (!lane_enter(lane))
		return false;
	unsigned result = cuda.cuMemAlloc(address, size);
	if (result)
		*address = 0;
	bool full = result == NV_CUDA_ERROR_OUT_OF_MEMORY;
	return lane_leave(lane, "cuMemAlloc", full ? 0 : result) && !full;
}

bool lane_reserve(struct lane *lane, uint64_t size)
{
	if (size <= lane->scratch_size)
		return true;
	size = align_up(size, 2 * MIB);
	if (!free_scratch(lane) || !try_allocate(lane, &lane->scratch, size))
		return false;
	lane->scratch_size = size;
	return true;
}

bool lane_open_window(struct lane *lane, struct device_route *route)
{
	if (lane->window)
		return true;
	if (!lane->window_allocation &&
	    !try_allocate(lane, &lane->window_allocation, lane_window_size + gpu_page_size))
		return route_refuse(route, "the GPU has no memory left for cuFile to read into");
	void *window = (void *)(uintptr_t)align_up(lane->window_allocation, gpu_page_size);
	unsigned code = cufile.cuFileBufRegister(window, lane_window_size, 0).err;
	if (code)
		return route_refuse_cufile(route, "cuFileBufRegister", code);
	lane->window = window;
	return true;
}

bool lane_has_kernels(struct lane *lane, struct device_route *route)
{
	if (lane->settings.kernels == DRIVER_OFF)
		return route_refuse(route,
		                    "no kernels to verify on the GPU: STOKER_KERNELS is off");
	if (!lane_enter(lane))
		return false;
	bool ready = context_has_kernels(lane->device, route);
	return lane_leave(lane, NULL, 0) && ready;
}

bool lane_encode(struct lane *lane, cuda_address data, uint64_t size, enum tensor_kind kind,
                 cuda_address *container, uint64_t *stored_size)
{
	uint64_t room = align_up(tensor_container_size_max(size), lane_alignment);
	struct device_route ignored;
	if (!lane_has_kernels(lane, &ignored) ||
	    !lane_reserve(lane, room + kernel_scratch_size(size)))
		return false;
	struct kernel_encode_args args = {data, lane->scratch + room, lane->scratch, size, kind};
	uint64_t frames = tensor_container_frame_count(size);
	char *head = lane->note->head;
	if (!lane_launch(lane, KERNEL_ENCODE, &args, frames) ||
	    !lane_launch(lane, KERNEL_PLACE, &args, frames) ||
	    !lane_launch(lane, KERNEL_GATHER, &args, frames) ||
	    !LANE_CALL(lane, cuMemcpyDtoHAsync, head, args.container, tensor_container_head_size,
	               lane->stream) ||
	    !lane_finish(lane))
		return false;
	struct tensor_container found;
	if (!tensor_container_inspect(head, tensor_container_head_size, &found) ||
	    found.logical_size != size || found.stored_size > tensor_container_size_max(size))
		return lane_fail(lane, STATUS_IO_ERROR, "the GPU's encoder wrote no container");
	*container = args.container;
	*stored_size = found.stored_size;
	return true;
}
