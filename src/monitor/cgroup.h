/*
 * The least limits of a process's cgroup and those above it, in version 1 or 2. `membership` stands
 * for /proc/self/cgroup and `mount` for /sys/fs/cgroup.
 */
#pragma once

#include "base/base.h"

#define CGROUP_OWN "/proc/self/cgroup", "/sys/fs/cgroup"

/* UINT64_MAX for none. */
struct cgroup_limits {
	uint64_t memory_bytes;
	uint64_t cpu_percent; /* of one core */
	bool throttles_io;
};

struct cgroup_limits cgroup_read_limits(const char *membership, const char *mount);
