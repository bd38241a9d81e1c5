#include "place.h"

static bool wait_once(struct place_check *check, struct device_memory memory,
                      struct failure *failure)
{
	for (size_t i = 0; i < check->count; i++)
		if (check->waited_for[i] == memory.device)
			return true;
	if (check->count < COUNT_OF(check->waited_for))
		check->waited_for[check->count++] = memory.device;
	return failure_check_device(failure, device_wait(memory, &failure->problem));
}

bool place_find(struct place_check *check, const void *pointer, uint64_t size, uint32_t place,
                struct device_memory *found, struct failure *failure)
{
	*found = (struct device_memory){0};
	if (!pointer)
		return failure_set(failure, STOKER_INVALID, "the memory is NULL");
	if (size > UINTPTR_MAX - (uintptr_t)pointer)
		return failure_set(failure, STOKER_INVALID, "the size runs past the end of memory");
	if (place == STOKER_HOST)
		return true;
	if (!failure_check_device(failure,
	                          device_memory_find(found, pointer, size, &failure->problem)))
		return false;
	if (place != STOKER_CUDA((uint32_t)found->ordinal))
		return failure_set(failure, STOKER_INVALID,
		                   "the memory is on GPU %d, not on GPU %u", found->ordinal,
		                   place - STOKER_CUDA(0));
	return wait_once(check, *found, failure);
}

bool place_kind_of(uint32_t type, enum tensor_kind *kind, struct failure *failure)
{
	*kind = type == STOKER_BF16   ? TENSOR_BF16
	        : type == STOKER_FP16 ? TENSOR_FP16
	        : type == STOKER_FP32 ? TENSOR_FP32
	                              : TENSOR_RAW;
	return type <= STOKER_FP8_E5M2 ||
	       failure_set(failure, STOKER_INVALID, "%u is no stoker_type", type);
}
