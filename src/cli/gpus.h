/* How busy this host's GPUs are, from NVML. Only commands load it, never the server. */
#pragma once

#include <jansson.h>

struct gpus;

/* NULL where there is no NVML or no driver. The other calls take that for no GPUs. */
struct gpus *gpus_open(void);
void gpus_close(struct gpus *gpus);

void gpus_read(struct gpus *gpus);

/* A list with `index`, `name` and `busy_percent`: the mean of the readings, or null. */
json_t *gpus_describe(const struct gpus *gpus);
