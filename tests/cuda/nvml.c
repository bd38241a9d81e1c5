/*
 * A stand-in for NVML. $STAND_IN_GPUS has a digit for each GPU, its tenths of utilisation, or a
 * dash for one that gives none, as under MIG. Without it there is no driver.
 */
#include "cli/nvml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	uninitialized = 1,
	invalid_argument = 2,
	not_supported = 3,
	driver_not_loaded = 9,
};

#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
NVML_FUNCTIONS(DECLARE)

static char *gpus;

unsigned nvmlInit_v2(void)
{
	gpus = getenv("STAND_IN_GPUS");
	return gpus ? 0 : driver_not_loaded;
}

unsigned nvmlShutdown(void)
{
	gpus = NULL;
	return 0;
}

unsigned nvmlDeviceGetCount_v2(unsigned *count)
{
	if (!gpus)
		return uninitialized;
	*count = (unsigned)strlen(gpus);
	return 0;
}

unsigned nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvmlDevice_st **device)
{
	if (!gpus || index >= strlen(gpus))
		return invalid_argument;
	*device = (struct nvmlDevice_st *)(gpus + index);
	return 0;
}

unsigned nvmlDeviceGetName(struct nvmlDevice_st *device, char *name, unsigned size)
{
	snprintf(name, size, "Stand-in %td", (char *)device - gpus);
	return 0;
}

unsigned nvmlDeviceGetUtilizationRates(struct nvmlDevice_st *device, struct nvml_utilization *rates)
{
	char tenths = *(char *)device;
	if (tenths == '-')
		return not_supported;
	*rates = (struct nvml_utilization){10 * (unsigned)(tenths - '0'), 1};
	return 0;
}
