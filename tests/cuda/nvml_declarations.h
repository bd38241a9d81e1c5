/* Holds src/cli/nvml.h to NVIDIA's own. It has only to compile, which test_doctor.py sees to. */
#include <assert.h>
#include <nvml.h>
#include <stddef.h>

#include "cli/nvml.h"

static_assert(NVML_SUCCESS == 0, "success is 0");
static_assert(nvml_name_size == NVML_DEVICE_NAME_V2_BUFFER_SIZE, "the size of a name");
static_assert(sizeof(struct nvml_utilization) == sizeof(nvmlUtilization_t) &&
                      offsetof(struct nvml_utilization, gpu) == offsetof(nvmlUtilization_t, gpu),
              "struct nvml_utilization");

#define nvml_utilization nvmlUtilization_st
#define CHECK(name, ...)                                                                           \
	static_assert(__builtin_types_compatible_p(__typeof__(name), unsigned(__VA_ARGS__)), #name);
NVML_FUNCTIONS(CHECK)
