#include "cli/host.h"

#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/str.h"
#include "http/http.h"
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

static uint64_t read_limit(const char *mount, const char *controller, struct str group,
                           const char *name)
{
	char path[PATH_MAX], line[32];
	snprintf(path, sizeof(path), "%s%s%.*s/%s", mount, controller, STR_ARG(group), name);
	FILE *file = fopen(path, "re");
	if (!file)
		return UINT64_MAX;
	uint64_t limit;
	bool limited =
		fgets(line, sizeof(line), file) && str_to_u64(str_trim(str_from(line)), &limit);
	fclose(file);
	return limited ? limit : UINT64_MAX;
}

/* In a container the group's own folder may be the mount itself, so this ends there. */
static uint64_t least_limit(const char *mount, const char *controller, struct str group,
                            const char *name)
{
	uint64_t least = read_limit(mount, controller, group, name);
	while (group.size) {
		const char *slash = memrchr(group.data, '/', group.size);
		group.size = slash ? (size_t)(slash - group.data) : 0;
		least = min_u64(least, read_limit(mount, controller, group, name));
	}
	return least;
}

uint64_t host_cgroup_limit_bytes(const char *membership, const char *mount)
{
	uint64_t least = UINT64_MAX;
	FILE *file = fopen(membership, "re");
	if (!file)
		return least;
	char line[PATH_MAX];
	while (fgets(line, sizeof(line), file)) {
		struct str group = str_trim(str_from(line));
		str_cut(&group, ':');
		struct str controllers = str_cut(&group, ':');
		if (!controllers.size) {
			least = min_u64(least, least_limit(mount, "", group, "memory.max"));
			least = min_u64(least, least_limit(mount, "", group, "memory.high"));
		} else if (str_find(controllers, STR("memory")) >= 0) {
			least = min_u64(least, least_limit(mount, "/memory", group,
			                                   "memory.limit_in_bytes"));
		}
	}
	fclose(file);
	return least;
}

uint64_t host_memory_bytes(void)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	return min_u64(ram, host_cgroup_limit_bytes("/proc/self/cgroup", "/sys/fs/cgroup"));
}

uint64_t host_default_memory_bytes(uint64_t host_bytes)
{
	uint64_t quarter = align_down(host_bytes / 4, MIB);
	return max_u64(min_u64(quarter, DEFAULT_MEMORY_BYTES_MAX), STORE_MEMORY_MIN);
}

uint64_t host_connection_memory_bytes(uint64_t memory_bytes)
{
	return min_u64(64 * MIB + memory_bytes / 16, 96 * MIB);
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
	/* The last quarter is for the files that requests have open. */
	shares->connections = (unsigned)((shared - shares->open_files) / 4 * 3);
	return true;
}
