#include "monitor/cgroup.h"

#include <limits.h>
#include <stdio.h>

#include "base/str.h"

struct group {
	const char *mount, *controller;
	struct str path;
	char line[128];
};

/* Its first line, or nothing. */
static struct str read_setting(struct group *group, const char *name)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s%s%.*s/%s", group->mount, group->controller,
	         STR_ARG(group->path), name);
	FILE *file = fopen(path, "re");
	bool found = file && fgets(group->line, sizeof(group->line), file);
	if (file)
		fclose(file);
	return found ? str_trim(str_from(group->line)) : STR("");
}

static uint64_t number_of(struct str text)
{
	uint64_t number;
	return str_to_u64(text, &number) ? number : UINT64_MAX;
}

static void read_group(struct group *group, struct cgroup_limits *limits)
{
	static const char *const memories[] = {"memory.max", "memory.high",
	                                       "memory.limit_in_bytes"};
	static const char *const throttles[] = {
		"io.max", "blkio.throttle.read_bps_device", "blkio.throttle.write_bps_device",
		"blkio.throttle.read_iops_device", "blkio.throttle.write_iops_device"};
	for (size_t i = 0; i < COUNT_OF(memories); i++)
		limits->memory_bytes =
			min_u64(limits->memory_bytes, number_of(read_setting(group, memories[i])));
	for (size_t i = 0; i < COUNT_OF(throttles); i++)
		limits->throttles_io |= read_setting(group, throttles[i]).size > 0;

	struct str both = read_setting(group, "cpu.max");
	uint64_t quota = number_of(str_cut(&both, ' ')), period = number_of(both);
	if (period == UINT64_MAX) {
		quota = number_of(read_setting(group, "cpu.cfs_quota_us"));
		period = number_of(read_setting(group, "cpu.cfs_period_us"));
	}
	if (quota < UINT64_MAX / 100 && period)
		limits->cpu_percent = min_u64(limits->cpu_percent, quota * 100 / period);
}

/* In a container the group's own folder may be the mount itself, so this ends there. */
static void read_upwards(struct group group, struct cgroup_limits *limits)
{
	read_group(&group, limits);
	while (group.path.size) {
		const char *slash = memrchr(group.path.data, '/', group.path.size);
		group.path.size = slash ? (size_t)(slash - group.path.data) : 0;
		read_group(&group, limits);
	}
}

struct cgroup_limits cgroup_read_limits(const char *membership, const char *mount)
{
	static const char *const folders[] = {"/memory", "/cpu", "/blkio"};
	struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
	FILE *file = fopen(membership, "re");
	if (!file)
		return limits;
	char line[PATH_MAX];
	while (fgets(line, sizeof(line), file)) {
		struct str path = str_trim(str_from(line));
		str_cut(&path, ':');
		struct str controllers = str_cut(&path, ':');
		if (!controllers.size)
			read_upwards((struct group){mount, "", path}, &limits);
		while (controllers.size) {
			struct str controller = str_cut(&controllers, ',');
			for (size_t i = 0; i < COUNT_OF(folders); i++)
				if (str_equal(controller, str_from(folders[i] + 1)))
					read_upwards((struct group){mount, folders[i], path},
					             &limits);
		}
	}
	fclose(file);
	return limits;
}
