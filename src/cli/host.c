#include "cli/host.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "http/http.h"
#include "monitor/cgroup.h"
#include "store/store.h"

#define DEFAULT_MEMORY_BYTES_MAX (8 * GIB)

enum {
	descriptors_fixed = 32, /* the standard streams, the listener, the index and the jobs */
	descriptors_per_thread = 3,
	descriptors_per_drive = 8,
	descriptors_shared_min = 32,
	descriptors_shared_max = 1 << 20,
	open_files_max = 8192,
};

uint64_t host_memory_bytes(void)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	return min_u64(ram, cgroup_read_limits(CGROUP_OWN).memory_bytes);
}

uint64_t host_default_memory_bytes(uint64_t host_bytes)
{
	uint64_t quarter = align_down(host_bytes / 4, MIB);
	return max_u64(min_u64(quarter, DEFAULT_MEMORY_BYTES_MAX), STORE_MEMORY_MIN);
}

uint64_t host_data_memory_bytes(uint64_t memory_bytes)
{
	uint64_t beyond = memory_bytes - min_u64(memory_bytes, DEFAULT_MEMORY_BYTES_MAX);
	return memory_bytes - min_u64(align_down(beyond / 32, MIB), 3 * GIB);
}

uint64_t host_connection_memory_bytes(uint64_t memory_bytes)
{
	uint64_t on_top = min_u64(64 * MIB + memory_bytes / 16, 96 * MIB);
	return on_top + memory_bytes - host_data_memory_bytes(memory_bytes);
}

/* Left alone, glibc raises both to the largest block ever freed, and every thread keeps as much. */
void host_bound_heap(void)
{
	mallopt(M_MMAP_THRESHOLD, MIB);
	mallopt(M_TRIM_THRESHOLD, 2 * MIB);
}

uint64_t host_raise_descriptor_limit(void)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	struct rlimit raised = {limit.rlim_max, limit.rlim_max};
	return setrlimit(RLIMIT_NOFILE, &raised) ? limit.rlim_cur : raised.rlim_cur;
}

bool host_divide_descriptors(uint64_t limit, size_t doors, size_t threads, size_t drives,
                             struct descriptor_shares *shares, struct problem *problem)
{
	uint64_t reserved = descriptors_fixed + http_spare_descriptors * doors +
	                    descriptors_per_thread * threads + descriptors_per_drive * drives;
	if (limit < reserved + descriptors_shared_min)
		return problem_set(problem,
		                   "the limit on open files is %" PRIu64
		                   " and the server needs %" PRIu64 ": raise it with ulimit -n",
		                   limit, reserved + descriptors_shared_min);
	uint64_t shared = min_u64(limit - reserved, descriptors_shared_max);
	shares->open_files = (unsigned)min_u64(shared / 8, open_files_max);
	/* The last quarter is for the files that requests have open, and wide stripes get half of
	 * it. */
	uint64_t quarter = (shared - shares->open_files) / 4;
	shares->connections = (unsigned)(3 * quarter);
	shares->stripe_files = (unsigned)(quarter / 2);
	return true;
}
