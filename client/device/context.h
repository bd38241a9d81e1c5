/* What is kept for each CUDA context that memory was named in, until the process ends. */
#pragma once

#include <pthread.h>

#include "device/driver.h"
#include "kernels/kernels.h"

struct device {
	struct device *next;
	struct CUctx_st *context;
	unsigned long long id; /* tells it from a later context at the same address */

	pthread_mutex_t lock; /* of the rest */
	struct lane *idle;
	struct CUmod_st *module;
	struct CUfunc_st *functions[KERNEL_COUNT];
	bool kernels_ready;
	struct device_route kernels_refusal;
};

/* The newest of all. The list only grows at its head. */
struct device *context_first(void);

/* False once the program has destroyed or reset it, which frees all that it owned. */
bool context_is_alive(const struct device *device);

/* Loads them at the first call, for which the context must be current. */
bool context_has_kernels(struct device *device, struct device_route *route);
