/* What the machine grants this process, and how the server divides it. */
#pragma once

#include "base/status.h"

/* The RAM, or the least limit of the process's cgroup and those above it. */
uint64_t host_memory_bytes(void);

uint64_t host_default_memory_bytes(uint64_t host_bytes);

/* What buffers and caches get of --memory. A large one leaves a little for more connections. */
uint64_t host_data_memory_bytes(uint64_t memory_bytes);

/* That little, and most of the 128 MiB by which the process may exceed --memory. */
uint64_t host_connection_memory_bytes(uint64_t memory_bytes);

/* Makes the heap return large blocks to the system. Call it before threads start. */
void host_bound_heap(void);

/* Raises the limit on open descriptors as far as it goes, and returns it. */
uint64_t host_raise_descriptor_limit(void);

struct descriptor_shares {
	unsigned connections, open_files, stripe_files;
};

bool host_divide_descriptors(uint64_t limit, size_t doors, size_t threads, size_t drives,
                             struct descriptor_shares *shares, struct problem *problem);
