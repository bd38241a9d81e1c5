/* The caller's memory, wherever it is. */
#pragma once

#include "device/device.h"
#include "failure.h"

enum {
	place_pieces_max = 1 << 24 /* of one call */
};

/* Checks the memory of one call, and waits once for each GPU. A zeroed one is ready. */
struct place_check {
	struct device *waited_for[16];
	size_t count;
};

/* `size` is above 0. `found` is zeroed for host memory. */
bool place_find(struct place_check *check, const void *pointer, uint64_t size, uint32_t place,
                struct device_memory *found, struct failure *failure);

bool place_kind_of(uint32_t type, enum tensor_kind *kind, struct failure *failure);
