#include "monitor/checkup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <liburing.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/units.h"
#include "disk/folder.h"
#include "monitor/cgroup.h"
#include "monitor/words.h"

enum {
	open_files_min = 16384,
	free_percent_min = 5,
	locked_bytes_min = 8 * 1024 * 1024,
	memory_margin_bytes = 128 * 1024 * 1024,
};

#define USE_A_DRIVE "Put the drive's folder on XFS or ext4."
#define USE_AS_BACKING "Use it as a backing store, and put the drives on local XFS or ext4."

static const struct file_system {
	uint32_t magic;
	const char *name;
	const char *flaw, *advice; /* NULL for those that Stoker is made for */
} file_systems[] = {
	{0x58465342, "XFS"},
	{0xef53, "ext4"},
	{0x01021994, "tmpfs", "which is RAM and does not survive a power cut", USE_A_DRIVE},
	{0x858458f6, "ramfs", "which is RAM and does not survive a power cut", USE_A_DRIVE},
	{0x794c7630, "overlayfs", "which goes when its container does", "Mount a volume there."},
	{0x9123683e, "Btrfs", "which copies on write and so syncs slowly", USE_A_DRIVE},
	{0x2fc12fc1, "ZFS", "which copies on write and so syncs slowly", USE_A_DRIVE},
	{0x6969, "NFS", "where the index is not safe", USE_AS_BACKING},
	{0x0bd00bd0, "Lustre", "where the index is not safe", USE_AS_BACKING},
	{0x65735546, "FUSE", "where the index is not safe", USE_AS_BACKING},
	{0, "an unknown file system", "which Stoker was not tested on", USE_A_DRIVE},
};

void checkup_add(json_t *checks, const char *name, enum check_status status, json_t *summary,
                 const char *advice)
{
	static const char *const names[] = {"ok", "note", "warning"};
	json_array_append_new(checks, json_pack("{ss ss so ss*}", "check", name, "status",
	                                        names[status], "summary", summary, "advice",
	                                        status == CHECK_OK ? NULL : advice));
}

static int open_nearest(const char *path)
{
	char nearest[PATH_MAX];
	if (snprintf(nearest, sizeof(nearest), "%s", path) >= (int)sizeof(nearest)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	for (char *at = nearest;; at = dirname(at)) {
		int folder = open(at, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (folder >= 0 || errno != ENOENT || !strcmp(at, ".") || !strcmp(at, "/"))
			return folder;
	}
}

/* With a drive's label, or else a file that never has a name. Returns 0 or an errno. */
static int try_direct_io(int folder)
{
	int file = openat(folder, FOLDER_LABEL, O_RDONLY | O_DIRECT | O_NONBLOCK | O_CLOEXEC);
	if (file < 0 && errno != EINVAL)
		file = openat(folder, ".", O_TMPFILE | O_WRONLY | O_DIRECT | O_CLOEXEC, 0600);
	return file < 0 ? errno : close(file);
}

static bool check_direct_io(json_t *checks, const char *path, int folder)
{
	int error = try_direct_io(folder);
	if (!error)
		checkup_add(checks, "direct_io", CHECK_OK, words_format("%s has O_DIRECT.", path),
		            NULL);
	else if (error == EINVAL)
		checkup_add(checks, "direct_io", CHECK_WARNING,
		            words_format("%s has no O_DIRECT, so data goes through the page cache.",
		                         path),
		            USE_A_DRIVE);
	else
		checkup_add(
			checks, "direct_io", CHECK_NOTE,
			words_format("O_DIRECT cannot be tried in %s: %s.", path, strerror(error)),
			"Run this as the user who runs the server, who must be able to write "
			"there.");
	return !error;
}

static void check_space(json_t *checks, const char *path, const struct statfs *about)
{
	uint64_t total = about->f_blocks * (uint64_t)about->f_frsize,
		 left = about->f_bavail * (uint64_t)about->f_frsize;
	checkup_add(checks, "free_space",
	            left < total / 100 * free_percent_min ? CHECK_WARNING : CHECK_OK,
	            words_format("%s has %s free of %s.", path, units_format_size(left).text,
	                         units_format_size(total).text),
	            "Unless copies of a backing store fill it, which make way, free some or add a "
	            "drive.");
}

/* Returns whether GPUDirect Storage could read from it. */
static bool check_folder(json_t *checks, const char *path)
{
	struct statfs about;
	int folder = open_nearest(path);
	if (folder < 0 || fstatfs(folder, &about)) {
		checkup_add(checks, "file_system", CHECK_WARNING,
		            words_format("%s cannot be used: %s.", path, strerror(errno)),
		            "Name a folder that the server's user may enter.");
		if (folder >= 0)
			close(folder);
		return false;
	}
	const struct file_system *kind = file_systems;
	while (kind->magic && kind->magic != (uint32_t)about.f_type)
		kind++;
	checkup_add(checks, "file_system", kind->flaw ? CHECK_WARNING : CHECK_OK,
	            words_format("%s is on %s%s%s.", path, kind->name, kind->flaw ? ", " : "",
	                         kind->flaw ? kind->flaw : ""),
	            kind->advice);
	bool direct = check_direct_io(checks, path, folder);
	check_space(checks, path, &about);
	close(folder);
	return direct && !kind->flaw;
}

static void check_uring(json_t *checks, const char *in_use)
{
	if (in_use && !strcmp(in_use, "uring")) {
		checkup_add(checks, "io_uring", CHECK_OK, json_string("The server uses io_uring."),
		            NULL);
		return;
	}
	struct io_uring ring;
	int error = -io_uring_queue_init(1, &ring, 0);
	if (!error) {
		error = ring.features & IORING_FEAT_EXT_ARG ? 0 : ENOSYS;
		io_uring_queue_exit(&ring);
	}
	if (error)
		checkup_add(checks, "io_uring", CHECK_WARNING,
		            words_format("io_uring is not available (%s), and epoll is slower.",
		                         strerror(error)),
		            "It needs Linux 5.11, kernel.io_uring_disabled=0 and, in a container, "
		            "a seccomp "
		            "profile that allows it.");
	else
		checkup_add(checks, "io_uring", in_use ? CHECK_NOTE : CHECK_OK,
		            json_string(in_use ? "io_uring is available, but the server uses "
		                                 "epoll, which is slower."
		                               : "io_uring is available."),
		            "Start it without --io epoll.");
}

static void check_limits(json_t *checks)
{
	struct rlimit files = {0}, locked = {0};
	getrlimit(RLIMIT_NOFILE, &files);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	checkup_add(checks, "open_files",
	            files.rlim_max < open_files_min ? CHECK_WARNING : CHECK_OK,
	            words_format("Up to %" PRIu64 " files and connections may be open.",
	                         (uint64_t)files.rlim_max),
	            "Allow 16384 or more, with ulimit -Hn or systemd's LimitNOFILE=.");
	checkup_add(
		checks, "locked_memory", locked.rlim_cur < locked_bytes_min ? CHECK_NOTE : CHECK_OK,
		locked.rlim_cur == RLIM_INFINITY
			? json_string("Any amount of memory may be locked.")
			: words_format("%s of memory may be locked.",
	                               units_format_size(locked.rlim_cur).text),
		"Some kernels count io_uring's rings against it. Allow 8 MiB, with ulimit -l or "
		"systemd's LimitMEMLOCK=.");
}

static void check_cgroup(json_t *checks, const struct checkup *checkup)
{
	struct cgroup_limits limits = cgroup_read_limits(CGROUP_OWN);
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t granted = min_u64(ram, limits.memory_bytes);
	checkup_add(checks, "memory",
	            checkup->memory_bytes + memory_margin_bytes > granted ? CHECK_WARNING
	                                                                  : CHECK_OK,
	            words_format("The %s grants %s of memory.", granted < ram ? "cgroup" : "host",
	                         units_format_size(granted).text),
	            "The server needs --memory and 128 MiB more. Lower that, or the kernel may end "
	            "it.");
	if (limits.cpu_percent != UINT64_MAX)
		checkup_add(checks, "cpu_quota",
		            limits.cpu_percent < UINT64_C(100) * checkup->threads ? CHECK_WARNING
		                                                                  : CHECK_OK,
		            words_format("The cgroup grants the time of %.2f cores.",
		                         (double)limits.cpu_percent / 100),
		            "With more threads than that, all of them stand still once it is used "
		            "up. Lower "
		            "--threads, or use a cpuset.");
	if (limits.throttles_io)
		checkup_add(checks, "io_throttle", CHECK_WARNING,
		            json_string("The cgroup throttles I/O on a device."),
		            "If that is one of the drives, lift the limit in io.max or "
		            "blkio.throttle.");
}

bool checkup_finds_gpu_driver(void)
{
	return !access("/proc/driver/nvidia/version", F_OK) || !access("/dev/nvidiactl", F_OK);
}

static void check_gpudirect(json_t *checks, const char *unfit_folder)
{
	const char *lack = NULL, *advice = NULL;
	if (!checkup_finds_gpu_driver()) {
		lack = "there is no NVIDIA driver";
		advice = "It matters only on a GPU node whose programs use libstoker.";
	} else if (access("/dev/nvidia-fs0", F_OK)) {
		lack = "the nvidia-fs module is not loaded";
		advice = "Install nvidia-gds, and pass /dev/nvidia-fs* into any container. Until "
			 "then "
			 "libstoker copies through host memory.";
	}
	if (lack)
		checkup_add(checks, "gpudirect", CHECK_NOTE,
		            words_format("No GPUDirect Storage: %s.", lack), advice);
	else if (unfit_folder)
		checkup_add(
			checks, "gpudirect", CHECK_NOTE,
			words_format(
				"No GPUDirect Storage from %s: it needs O_DIRECT on XFS or ext4.",
				unfit_folder),
			USE_A_DRIVE);
	else
		checkup_add(checks, "gpudirect", CHECK_OK,
		            json_string("The driver, nvidia-fs and the file systems suit GPUDirect "
		                        "Storage."),
		            NULL);
}

json_t *checkup_run(const struct checkup *checkup)
{
	json_t *checks = json_array();
	const char *unfit_folder = NULL;
	for (size_t i = 0; i < checkup->folder_count; i++)
		if (!check_folder(checks, checkup->folders[i]))
			unfit_folder = checkup->folders[i];
	check_uring(checks, checkup->io);
	check_limits(checks);
	check_cgroup(checks, checkup);
	check_gpudirect(checks, unfit_folder);
	return checks;
}
