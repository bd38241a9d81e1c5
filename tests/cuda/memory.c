/* The stand-in driver's memory. A device address lies in a mapping that allows no access. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cuda/inside.h"

enum {
	skew = 256, /* all the alignment that cuMemAlloc promises */
	rubbish_size_max = 1 << 20,
};

struct region {
	struct list link;
	struct CUctx_st *context;
	uintptr_t start;
	size_t size;
	char *bytes; /* NULL for pinned host memory */
	bool pooled;
	int registrations;
};

static struct list regions = {&regions, &regions};

static struct region *find(uintptr_t address)
{
	list_for_each (link, &regions) {
		struct region *region = CONTAINER_OF(link, struct region, link);
		if (address - region->start < region->size)
			return region;
	}
	return NULL;
}

static bool covers(const struct region *region, uintptr_t address, size_t size)
{
	return region && size <= region->start + region->size - address;
}

char *device_bytes(cuda_address address, size_t size)
{
	struct region *region = find(address);
	RULE(covers(region, address, size) && region->bytes, "a range lies in one allocation");
	RULE(region->context == current_context(), "memory serves its own context");
	return region->bytes + (address - region->start);
}

void count_registration(cuda_address address, int change)
{
	struct region *region = find(address);
	RULE(region, "a registered buffer is still allocated");
	region->registrations += change;
}

bool is_pinned(const void *bytes, size_t size)
{
	struct region *region = find((uintptr_t)bytes);
	return covers(region, (uintptr_t)bytes, size) && !region->bytes &&
	       region->context == current_context();
}

static void add(struct region region)
{
	struct region *added = must_calloc(1, sizeof *added);
	*added = region;
	list_append(&regions, &added->link);
	stand_in.held++;
}

static void drop(struct region *region)
{
	if (region->bytes)
		munmap((void *)(region->start - skew), skew + region->size);
	list_remove(&region->link);
	free(region->bytes);
	free(region);
	stand_in.held--;
}

void memory_reset(const struct CUctx_st *context)
{
	for (struct list *link = regions.next, *next; link != &regions; link = next) {
		next = link->next;
		struct region *region = CONTAINER_OF(link, struct region, link);
		if (region->context == context)
			drop(region);
	}
}

static cuda_address allocate(size_t size, bool pooled)
{
	RULE(size, "an allocation is not empty");
	char *mapping = mmap(NULL, skew + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	RULE(mapping != MAP_FAILED, "the host has room for the stand-in");
	char *bytes = must_realloc(NULL, size);
	memset(bytes, 0xa5, min_u64(size, rubbish_size_max));
	add((struct region){
		{0}, current_context(), (uintptr_t)mapping + skew, size, bytes, pooled});
	return (uintptr_t)mapping + skew;
}

unsigned cuMemAlloc(cuda_address *address, size_t size)
{
	CALL();
	unsigned result = work_result(stand_in.full ? FAULT_NO_MEMORY : fault);
	if (!result)
		*address = allocate(size, false);
	return result;
}

unsigned cuMemAllocAsync(cuda_address *address, size_t size, struct CUstream_st *stream)
{
	CALL();
	(void)stream;
	*address = allocate(size, true);
	return 0;
}

unsigned cuMemFree(cuda_address address)
{
	CALL();
	struct region *region = find(address);
	RULE(region && region->start == address && region->bytes, "only an allocation is freed");
	RULE(!region->registrations, "a buffer is deregistered before it is freed");
	RULE(!streams_touch(device_bytes(address, 1), region->size), "freed memory is idle");
	drop(region);
	return work_result(fault);
}

unsigned cuMemHostRegister(void *memory, size_t size, unsigned flags)
{
	CALL();
	RULE(!flags && !find((uintptr_t)memory), "memory is pinned once");
	if (!work_result(fault))
		add((struct region){{0}, current_context(), (uintptr_t)memory, size});
	return work_result(fault);
}

unsigned cuMemHostUnregister(void *memory)
{
	CALL();
	struct region *region = find((uintptr_t)memory);
	RULE(region && is_pinned(memory, region->size), "only pinned memory is unpinned");
	RULE(!streams_touch(memory, region->size), "unpinned memory is idle");
	drop(region);
	return work_result(fault);
}

static void describe(const struct region *region, unsigned name, void *value)
{
	switch (name) {
	case NV_CU_POINTER_ATTRIBUTE_CONTEXT:
		*(struct CUctx_st **)value = region->pooled ? NULL : region->context;
		break;
	case NV_CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*(unsigned *)value = region->bytes ? NV_CU_MEMORYTYPE_DEVICE : region->size != 0;
		break;
	case NV_CU_POINTER_ATTRIBUTE_MAPPED:
		*(bool *)value = region->size;
		break;
	case NV_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(int *)value = region->context ? region->context->ordinal : -2;
		break;
	case NV_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		*(cuda_address *)value = region->start;
		break;
	case NV_CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		*(size_t *)value = region->size;
		break;
	default:
		rule_broken("the stand-in knows the attribute");
	}
}

unsigned cuPointerGetAttributes(unsigned count, unsigned *names, void **values,
                                cuda_address address)
{
	static const struct region unknown;
	CALL();
	const struct region *region = find(address);
	for (unsigned i = 0; i < count && !fault; i++)
		describe(region ? region : &unknown, names[i], values[i]);
	return fault_result(fault);
}

/* These two use the default stream, which does not wait for a non-blocking one. */

unsigned cuMemcpyHtoD(cuda_address to, const void *from, size_t size)
{
	CALL();
	memcpy(device_bytes(to, size), from, size);
	return 0;
}

unsigned cuMemcpyDtoH(void *to, cuda_address from, size_t size)
{
	CALL();
	memcpy(to, device_bytes(from, size), size);
	return 0;
}
