#include "cli/gpus.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cli/nvml.h"
#include "monitor/words.h"

enum {
	gpus_max = 64
};

struct gpus {
#define X(name, ...) unsigned (*(name))(__VA_ARGS__);
	NVML_FUNCTIONS(X)
#undef X
	unsigned count;
	struct gpu {
		struct nvmlDevice_st *device; /* NULL if this user may not see it */
		char name[nvml_name_size + 1];
		uint64_t readings, percent_sum;
	} all[gpus_max];
};

static bool find(void *library, const char *name, void *slot)
{
	void *function = dlsym(library, name);
	memcpy(slot, &function, sizeof(function));
	return function;
}

struct gpus *gpus_open(void)
{
	void *library = dlopen(NVML_LIBRARY, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return NULL;
	struct gpus *gpus = must_calloc(1, sizeof(*gpus));
#define X(name, ...) find(library, #name, &gpus->name) &&
	bool started = NVML_FUNCTIONS(X) gpus->nvmlInit_v2() == 0;
#undef X
	if (!started) {
		free(gpus);
		return NULL;
	}
	unsigned count;
	gpus->count = gpus->nvmlDeviceGetCount_v2(&count) ? 0 : (unsigned)min_u64(count, gpus_max);
	for (unsigned i = 0; i < gpus->count; i++) {
		struct gpu *gpu = &gpus->all[i];
		if (gpus->nvmlDeviceGetHandleByIndex_v2(i, &gpu->device))
			gpu->device = NULL;
		else
			gpus->nvmlDeviceGetName(gpu->device, gpu->name, nvml_name_size);
	}
	return gpus;
}

void gpus_close(struct gpus *gpus)
{
	if (gpus)
		gpus->nvmlShutdown();
	free(gpus);
}

void gpus_read(struct gpus *gpus)
{
	for (unsigned i = 0; gpus && i < gpus->count; i++) {
		struct gpu *gpu = &gpus->all[i];
		struct nvml_utilization rates;
		if (!gpu->device || gpus->nvmlDeviceGetUtilizationRates(gpu->device, &rates))
			continue;
		gpu->readings++;
		gpu->percent_sum += rates.gpu;
	}
}

json_t *gpus_describe(const struct gpus *gpus)
{
	json_t *list = json_array();
	for (unsigned i = 0; gpus && i < gpus->count; i++) {
		const struct gpu *gpu = &gpus->all[i];
		json_t *busy =
			gpu->readings ? json_integer((json_int_t)(gpu->percent_sum / gpu->readings))
				      : json_null();
		json_array_append_new(list, json_pack("{si so so}", "index", (int)i, "name",
		                                      words_format("%s", gpu->name), "busy_percent",
		                                      busy));
	}
	return list;
}
