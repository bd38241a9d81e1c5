#include "device/context.h"

#include <inttypes.h>

enum {
	ordinals_max = 256
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *devices;
static struct CUctx_st *primaries[ordinals_max];

struct device *context_first(void)
{
	pthread_mutex_lock(&lock);
	struct device *first = devices;
	pthread_mutex_unlock(&lock);
	return first;
}

bool context_is_alive(const struct device *device)
{
	unsigned long long id;
	return !cuda.cuCtxGetId(device->context, &id) && id == device->id;
}

static enum status find_primary(int ordinal, struct CUctx_st **context, struct problem *problem)
{
	*context = primaries[ordinal];
	if (*context)
		return STATUS_OK;
	int gpu;
	enum status status = driver_check("cuDeviceGet", cuda.cuDeviceGet(&gpu, ordinal), problem);
	if (!status)
		status = driver_check("cuDevicePrimaryCtxRetain",
		                      cuda.cuDevicePrimaryCtxRetain(context, gpu), problem);
	if (!status)
		primaries[ordinal] = *context;
	return status;
}

/* Memory from a pool or from cuMemMap, as in PyTorch's expandable segments, has no context. */
static enum status find_device(struct device_memory *memory, struct CUctx_st *context,
                               struct problem *problem)
{
	unsigned long long id;
	enum status status = context ? STATUS_OK : find_primary(memory->ordinal, &context, problem);
	if (!status)
		status = driver_check("cuCtxGetId", cuda.cuCtxGetId(context, &id), problem);
	if (status)
		return status;
	for (memory->device = devices; memory->device; memory->device = memory->device->next)
		if (memory->device->id == id)
			return STATUS_OK;

	struct device *device = must_calloc(1, sizeof *device);
	*device = (struct device){.next = devices, .context = context, .id = id};
	pthread_mutex_init(&device->lock, NULL);
	memory->device = devices = device;
	return STATUS_OK;
}

struct allocation {
	struct CUctx_st *context;
	unsigned type, mapped;
	int ordinal;
	cuda_address start;
	size_t size;
};

static enum status describe(cuda_address address, struct allocation *found, struct problem *problem)
{
	*found = (struct allocation){0};
	unsigned names[] = {
		NV_CU_POINTER_ATTRIBUTE_CONTEXT,          NV_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
		NV_CU_POINTER_ATTRIBUTE_MAPPED,           NV_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		NV_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, NV_CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	void *values[] = {&found->context, &found->type,  &found->mapped,
	                  &found->ordinal, &found->start, &found->size};
	unsigned result = cuda.cuPointerGetAttributes(COUNT_OF(names), names, values, address);
	return driver_check("cuPointerGetAttributes", result, problem);
}

static bool is_on_device(const struct allocation *found)
{
	return found->type == NV_CU_MEMORYTYPE_DEVICE && (found->context || found->mapped) &&
	       found->ordinal >= 0 && found->ordinal < ordinals_max;
}

static enum status check_range(cuda_address address, uint64_t size, struct allocation *first,
                               struct problem *problem)
{
	enum status status = describe(address, first, problem);
	if (status)
		return status;
	if (!is_on_device(first)) {
		problem_set(problem, "the address %#llx is not in a GPU's memory", address);
		return STATUS_INVALID;
	}
	/* An allocation without a context may be a reserved range, mapped only in part. */
	struct allocation last = *first;
	bool fits = size <= first->start + first->size - address;
	if (fits && !first->context)
		status = describe(address + size - 1, &last, problem);
	if (status || (fits && is_on_device(&last)))
		return status;
	problem_set(problem, "the GPU memory at %#llx is too small for %" PRIu64 " bytes", address,
	            size);
	return STATUS_INVALID;
}

enum status device_memory_find(struct device_memory *memory, const void *pointer, uint64_t size,
                               struct problem *problem)
{
	struct allocation found;
	enum status status = driver_load(problem);
	if (!status)
		status = check_range((uintptr_t)pointer, size, &found, problem);
	if (status)
		return status;
	*memory = (struct device_memory){NULL, (uintptr_t)pointer, size, found.ordinal};
	pthread_mutex_lock(&lock);
	status = find_device(memory, found.context, problem);
	pthread_mutex_unlock(&lock);
	return status;
}

enum status device_wait(struct device_memory memory, struct problem *problem)
{
	enum status status = driver_load(problem);
	if (!status)
		status = driver_check("cuCtxPushCurrent",
		                      cuda.cuCtxPushCurrent(memory.device->context), problem);
	if (status)
		return status;
	unsigned result = cuda.cuCtxSynchronize();
	struct CUctx_st *ours;
	status = driver_check("cuCtxPopCurrent", cuda.cuCtxPopCurrent(&ours), problem);
	return result ? driver_check("the program's earlier work on the GPU", result, problem)
	              : status;
}

static void load_kernels(struct device *device)
{
	size_t size;
	const void *image = kernel_image(&size);
	if (!image) {
		route_refuse(&device->kernels_refusal, "libstoker was built without nvcc");
		return;
	}
	struct problem why;
	enum status status = STATUS_OK;
	struct CUmod_st *module = device->module;
	if (!module)
		status = driver_check("cuModuleLoadData", cuda.cuModuleLoadData(&module, image),
		                      &why);
	if (!status)
		device->module = module;
	for (size_t i = 0; i < KERNEL_COUNT && !status; i++) {
		unsigned result =
			cuda.cuModuleGetFunction(&device->functions[i], module, kernels[i].name);
		status = driver_check("cuModuleGetFunction", result, &why);
	}
	device->kernels_ready = !status;
	/* For want of memory, the next call tries again. */
	if (status && status != STATUS_BUSY)
		route_refuse(&device->kernels_refusal, "%s", why.text);
}

bool context_has_kernels(struct device *device, struct device_route *route)
{
	const char *refusal = device->kernels_refusal.reason;
	pthread_mutex_lock(&device->lock);
	if (!device->kernels_ready && !*refusal)
		load_kernels(device);
	bool ready =
		device->kernels_ready || route_refuse(route, "no kernels to verify on the GPU: %s",
	                                              *refusal ? refusal : "it is out of memory");
	pthread_mutex_unlock(&device->lock);
	return ready;
}
