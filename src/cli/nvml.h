/* What is used of NVIDIA's management library. tests/cuda/nvml_declarations.h checks it. */
#pragma once

#define NVML_LIBRARY "libnvidia-ml.so.1"

enum {
	nvml_name_size = 96
};

struct nvmlDevice_st;

struct nvml_utilization {
	unsigned gpu, memory; /* in percent of the last second or less */
};

/* X(name, parameters...). Each returns 0 for success. */
#define NVML_FUNCTIONS(X)                                                                          \
	X(nvmlInit_v2, void)                                                                       \
	X(nvmlShutdown, void)                                                                      \
	X(nvmlDeviceGetCount_v2, unsigned *count)                                                  \
	X(nvmlDeviceGetHandleByIndex_v2, unsigned index, struct nvmlDevice_st **device)            \
	X(nvmlDeviceGetName, struct nvmlDevice_st *device, char *name, unsigned size)              \
	X(nvmlDeviceGetUtilizationRates, struct nvmlDevice_st *device,                             \
	  struct nvml_utilization *rates)
