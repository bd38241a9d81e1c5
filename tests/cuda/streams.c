/* The stand-in driver's streams, events and kernels. Work waits in a queue until it is needed. */
#include <stdlib.h>
#include <string.h>

#include "cuda/inside.h"
#include "kernels/kernels.h"

struct work {
	struct list link;
	uint64_t number;
	char *to;
	const char *from; /* NULL to fill with `byte` */
	size_t size;
	unsigned char byte;
	const struct kernel *kernel; /* instead of all that */
	uint32_t grid_size;
	uint64_t args[8];
};

struct CUstream_st {
	struct list link, queue;
	struct CUctx_st *context;
};

struct CUevent_st {
	struct list link;
	struct CUctx_st *context;
	struct CUstream_st *stream;
	uint64_t last; /* the newest work before it */
};

/* A module is its context's id; a function is that and its kernel. */
struct CUfunc_st {
	unsigned long long context_id;
	const struct kernel *kernel;
};

static struct list streams = {&streams, &streams}, events = {&events, &events};
static uint64_t last_number;

static void perform(const struct work *work)
{
	if (work->kernel)
		work->kernel->run_on_host(work->args, work->grid_size);
	else if (work->from)
		memcpy(work->to, work->from, work->size);
	else
		memset(work->to, work->byte, work->size);
}

static void run(struct CUstream_st *stream, uint64_t last)
{
	while (!list_is_empty(&stream->queue) &&
	       CONTAINER_OF(stream->queue.next, struct work, link)->number <= last) {
		struct work *work = CONTAINER_OF(list_pop(&stream->queue), struct work, link);
		if (!stand_in.dead)
			perform(work);
		free(work);
	}
}

static bool is_listed(const struct list *head, const void *item)
{
	list_for_each (link, head)
		if (link == item)
			return true;
	return false;
}

static void check_stream(const struct CUstream_st *stream)
{
	RULE(is_listed(&streams, stream), "work goes on a live stream, and not the default one");
	RULE(stream->context == current_context(), "a stream serves its own context");
}

static unsigned enqueue(struct CUstream_st *stream, struct work work, enum stand_in_fault fault)
{
	check_stream(stream);
	if (work_result(fault))
		return work_result(fault);
	struct work *queued = must_calloc(1, sizeof *queued);
	*queued = work;
	queued->number = ++last_number;
	list_append(&stream->queue, &queued->link);
	if (stand_in.eager)
		run(stream, last_number);
	return 0;
}

void streams_finish(const struct CUctx_st *context)
{
	list_for_each (link, &streams)
		if (((struct CUstream_st *)link)->context == context)
			run((struct CUstream_st *)link, last_number);
}

static bool work_touches(const struct work *work, uintptr_t start, size_t size)
{
	for (size_t i = 0; work->kernel && i < work->kernel->address_count; i++)
		if (work->args[i] - start < size)
			return true;
	return (uintptr_t)work->to - start < size || (uintptr_t)work->from - start < size;
}

bool streams_touch(const void *bytes, size_t size)
{
	list_for_each (stream, &streams)
		list_for_each (link, &((struct CUstream_st *)stream)->queue)
			if (work_touches((struct work *)link, (uintptr_t)bytes, size))
				return true;
	return false;
}

static void drop(struct list *link)
{
	list_remove(link);
	free(link);
	stand_in.held--;
}

void streams_reset(const struct CUctx_st *context)
{
	streams_finish(context);
	for (struct list *link = streams.next, *next; link != &streams; link = next) {
		next = link->next;
		if (((struct CUstream_st *)link)->context == context)
			drop(link);
	}
	for (struct list *link = events.next, *next; link != &events; link = next) {
		next = link->next;
		if (((struct CUevent_st *)link)->context == context)
			drop(link);
	}
}

unsigned cuStreamCreate(struct CUstream_st **stream, unsigned flags)
{
	CALL();
	RULE(flags == NV_CU_STREAM_NON_BLOCKING, "a stream must not hold up the program's own");
	if (work_result(fault))
		return work_result(fault);
	*stream = must_calloc(1, sizeof **stream);
	(*stream)->context = current_context();
	list_init(&(*stream)->queue);
	list_append(&streams, &(*stream)->link);
	stand_in.held++;
	return 0;
}

unsigned cuStreamSynchronize(struct CUstream_st *stream)
{
	CALL();
	check_stream(stream);
	if (!fault || stand_in.dead)
		run(stream, last_number);
	return work_result(fault);
}

unsigned cuStreamDestroy(struct CUstream_st *stream)
{
	CALL();
	check_stream(stream);
	RULE(list_is_empty(&stream->queue), "no work outlasts its call");
	drop(&stream->link);
	return work_result(fault);
}

static void check_event(const struct CUevent_st *event)
{
	RULE(is_listed(&events, event) && event->context == current_context(),
	     "an event is live, and serves its own context");
}

unsigned cuEventCreate(struct CUevent_st **event, unsigned flags)
{
	CALL();
	RULE(flags < 8, "an event's flags are known");
	if (work_result(fault))
		return work_result(fault);
	*event = must_calloc(1, sizeof **event);
	(*event)->context = current_context();
	list_append(&events, &(*event)->link);
	stand_in.held++;
	return 0;
}

unsigned cuEventRecord(struct CUevent_st *event, struct CUstream_st *stream)
{
	CALL();
	check_event(event);
	check_stream(stream);
	if (!fault) {
		event->stream = stream;
		event->last = last_number;
	}
	return work_result(fault);
}

unsigned cuEventSynchronize(struct CUevent_st *event)
{
	CALL();
	check_event(event);
	if (!fault && is_listed(&streams, event->stream))
		run(event->stream, event->last);
	return work_result(fault);
}

unsigned cuEventDestroy(struct CUevent_st *event)
{
	CALL();
	check_event(event);
	drop(&event->link);
	return work_result(fault);
}

unsigned cuMemcpyHtoDAsync(cuda_address to, const void *from, size_t size,
                           struct CUstream_st *stream)
{
	CALL();
	RULE(is_pinned(from, size), "only a copy from pinned memory is asynchronous");
	stand_in.bytes_to_device += size;
	return enqueue(stream, (struct work){.to = device_bytes(to, size), from, size}, fault);
}

unsigned cuMemcpyDtoHAsync(void *to, cuda_address from, size_t size, struct CUstream_st *stream)
{
	CALL();
	RULE(is_pinned(to, size), "only a copy to pinned memory is asynchronous");
	stand_in.bytes_to_host += size;
	return enqueue(stream, (struct work){.to = to, device_bytes(from, size), size}, fault);
}

unsigned cuMemcpyDtoDAsync(cuda_address to, cuda_address from, size_t size,
                           struct CUstream_st *stream)
{
	CALL();
	struct work work = {.to = device_bytes(to, size), device_bytes(from, size), size};
	return enqueue(stream, work, fault);
}

unsigned cuMemsetD8Async(cuda_address to, unsigned char byte, size_t size,
                         struct CUstream_st *stream)
{
	CALL();
	return enqueue(stream, (struct work){.to = device_bytes(to, size), NULL, size, byte},
	               fault);
}

unsigned cuModuleLoadData(struct CUmod_st **module, const void *image)
{
	CALL();
	RULE(!memcmp(image, "\x50\xed\x55\xba", 4), "an image is a fatbin");
	RULE((uintptr_t)image % 8 == 0, "an image is aligned");
	if (!work_result(fault))
		*module = (struct CUmod_st *)(uintptr_t)current_context()->id;
	return work_result(fault);
}

unsigned cuModuleGetFunction(struct CUfunc_st **function, struct CUmod_st *module, const char *name)
{
	static struct CUfunc_st functions[16][KERNEL_COUNT];
	CALL();
	unsigned long long id = current_context()->id;
	RULE((uintptr_t)module == id && id < COUNT_OF(functions),
	     "a module serves its own context");
	for (size_t i = 0; i < KERNEL_COUNT && !work_result(fault); i++)
		if (!strcmp(name, kernels[i].name)) {
			*function = &functions[id][i];
			**function = (struct CUfunc_st){id, &kernels[i]};
			return 0;
		}
	return work_result(fault) ? work_result(fault) : ERROR_NOT_FOUND;
}

unsigned cuLaunchKernel(struct CUfunc_st *function, unsigned grid_x, unsigned grid_y,
                        unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned shared_size, struct CUstream_st *stream, void **parameters,
                        void **extra)
{
	CALL();
	RULE(function->context_id == current_context()->id, "a kernel serves its own context");
	RULE(grid_x && grid_y == 1 && grid_z == 1 && block_x == kernel_threads && block_y == 1 &&
	             block_z == 1 && !shared_size && !extra,
	     "a launch has the shape that kernels.h names");
	struct work work = {.kernel = function->kernel, grid_x};
	RULE(work.kernel->args_size <= sizeof work.args, "the stand-in has room for the arguments");
	memcpy(work.args, parameters[0], work.kernel->args_size);
	for (size_t i = 0; i < work.kernel->address_count; i++)
		work.args[i] = (uintptr_t)device_bytes(work.args[i], 1);
	stand_in.launches++;
	return enqueue(stream, work, fault);
}
