/* What happens once in a process. Each case runs in a child of one that has loaded nothing. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/rig.h"

enum {
	size = 256 << 10
};

static struct problem problem;
static struct device_route route;
static struct device_file file;
static bool has_nvidia_fs;

/* The program is linked with --wrap=access. */
int __wrap_access(const char *path, int mode);
int __wrap_access(const char *path, int mode)
{
	return has_nvidia_fs && !strcmp(path, "/dev/nvidia-fs0") && mode == F_OK ? 0 : -1;
}

/* The child's wait status. */
static int in_child(int (*body)(int), int argument)
{
	pid_t child = fork();
	assert_true(child >= 0);
	if (!child) {
		setenv("CMOCKA_TEST_ABORT", "1", true);
		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		signal(SIGSEGV, SIG_DFL);
		_exit(body(argument));
	}
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static struct buffer start(bool with_cufile)
{
	rig_load(with_cufile);
	assert_int_equal(program.cuInit(0), 0);
	rig_use_gpu(0);
	return buffer_make(0, size, NULL);
}

static void expect_read(const struct buffer *buffer, enum device_path path, const char *reason)
{
	struct device_file unverified = file;
	unverified.checksums = NULL;
	assert_ok(device_read_file(buffer_memory(buffer), &unverified, 0, &route, &problem),
	          problem);
	buffer_expect(buffer, weights());
	assert_int_equal(route.path, path);
	assert_says(route.reason, reason);
}

static int is_installed(int cufile)
{
	return dlopen(cufile ? "libcufile.so.0" : "libcuda.so.1", RTLD_LAZY) != NULL;
}

static int find_without_driver(int unused)
{
	struct device_memory memory;
	assert_int_equal(device_memory_find(&memory, &unused, 1, &problem), STATUS_UNAVAILABLE);
	assert_says(problem.text, "needs NVIDIA's driver: libcuda.so.1");
	device_trim();
	return 0;
}

static int read_without_cufile(int unused)
{
	(void)unused;
	struct buffer buffer = start(false);
	expect_read(&buffer, DEVICE_PATH_PINNED, "no cuFile: libcufile.so.0");
	return 0;
}

static void a_missing_library_is_named(void **state)
{
	(void)state;
	if (!in_child(is_installed, false))
		assert_int_equal(in_child(find_without_driver, 0), 0);
	if (!in_child(is_installed, true))
		assert_int_equal(in_child(read_without_cufile, 0), 0);
}

static int choose(int direct)
{
	struct buffer buffer = start(true);
	unsetenv("STOKER_CUFILE");
	fake->no_direct_path = !direct;
	expect_read(&buffer, DEVICE_PATH_PINNED, "/dev/nvidia-fs0 is missing");
	has_nvidia_fs = true;
	const char *reason =
		direct ? "(nvidia-fs 2.17) may still copy" : "no storage with a direct path";
	expect_read(&buffer, direct ? DEVICE_PATH_CUFILE : DEVICE_PATH_PINNED, reason);
	setenv("STOKER_CUFILE", "on", true);
	expect_read(&buffer, DEVICE_PATH_CUFILE, reason);
	return 0;
}

static void by_default_cufile_is_used_only_where_it_may_be_direct(void **state)
{
	(void)state;
	assert_int_equal(in_child(choose, true), 0);
	assert_int_equal(in_child(choose, false), 0);
}

static const struct {
	struct stand_in plan;
	const char *words;
	bool passes; /* the next read is by cuFile */
} first_faults[] = {
	{{FAULT_ERROR, "cuFileDriverOpen"}, "CU_FILE_DRIVER_NOT_INITIALIZED"},
	{{FAULT_ERROR, "cuFileDriverGetProperties"}, "cuFileDriverGetProperties failed"},
	{{FAULT_ERROR, "cuModuleLoadData"}, "cuModuleLoadData: unknown error (CUDA, 999)"},
	{{FAULT_ERROR, "cuModuleGetFunction", 2}, "cuModuleGetFunction"},
	{{FAULT_NO_MEMORY, "cuModuleLoadData"}, "out of memory", true},
	{{FAULT_NO_MEMORY, "cuModuleGetFunction", 2}, "out of memory", true},
};

static int suffer_first(int index)
{
	struct buffer buffer = start(true);
	*fake = first_faults[index].plan;
	for (int round = 0; round < 2; round++) {
		assert_ok(device_read_file(buffer_memory(&buffer), &file, 0, &route, &problem),
		          problem);
		buffer_expect(&buffer, weights());
		bool passed = round && first_faults[index].passes;
		assert_int_equal(route.path, passed ? DEVICE_PATH_CUFILE : DEVICE_PATH_PINNED);
		if (!passed)
			assert_says(route.reason, first_faults[index].words);
	}
	return 0;
}

static void cufile_or_kernels_that_do_not_start_are_done_without(void **state)
{
	(void)state;
	rig_need_kernels();
	for (int i = 0; i < (int)COUNT_OF(first_faults); i++)
		assert_int_equal(in_child(suffer_first, i), 0);
}

static struct buffer parents_buffer;
static struct device_memory parents_memory;

static int use_after_fork(int found)
{
	struct device_memory memory;
	assert_int_equal(device_memory_find(&memory, parents_buffer.pointer, 1, &problem),
	                 STATUS_UNAVAILABLE);
	assert_says(problem.text, "in the child of a process");
	if (found) {
		assert_int_equal(device_wait(parents_memory, &problem), STATUS_UNAVAILABLE);
		assert_int_equal(rig_copy_in(parents_memory, weights(), &problem),
		                 STATUS_UNAVAILABLE);
		device_clear(parents_memory);
	}
	device_trim();
	return 0;
}

static int fork_before_and_after_use(int unused)
{
	(void)unused;
	parents_buffer = start(true);
	assert_int_equal(in_child(use_after_fork, false), 0);
	parents_memory = buffer_memory(&parents_buffer);
	expect_read(&parents_buffer, DEVICE_PATH_CUFILE, "");
	assert_int_equal(in_child(use_after_fork, true), 0);
	expect_read(&parents_buffer, DEVICE_PATH_CUFILE, "");
	return 0;
}

static void a_forked_child_is_refused_and_its_parent_goes_on(void **state)
{
	(void)state;
	assert_int_equal(in_child(fork_before_and_after_use, 0), 0);
}

static int break_a_rule(int rule)
{
	struct buffer buffer = start(true);
	struct CUstream_st *stream;
	assert_int_equal(program.cuStreamCreate(&stream, NV_CU_STREAM_NON_BLOCKING), 0);
	close(STDERR_FILENO);
	if (rule == 0)
		return *(volatile char *)buffer.pointer;
	if (rule == 1)
		return (int)program.cuMemcpyHtoDAsync(buffer.allocation, weights(), 1, stream);
	rig_use_gpu(rule == 2 ? 1 : -1);
	return (int)program.cuMemsetD8Async(buffer.allocation, 0, 1, stream);
}

static void the_stand_in_ends_a_process_that_breaks_a_rule(void **state)
{
	(void)state;
	for (int rule = 0; rule < 4; rule++) {
		int status = in_child(break_a_rule, rule);
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == (rule ? SIGABRT : SIGSEGV));
	}
}

static int make_file(void **state)
{
	(void)state;
	unsetenv("STOKER_TEST_GPU");
	file = blob_make(size, CRC_32C, true);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_missing_library_is_named),
		cmocka_unit_test(by_default_cufile_is_used_only_where_it_may_be_direct),
		cmocka_unit_test(cufile_or_kernels_that_do_not_start_are_done_without),
		cmocka_unit_test(a_forked_child_is_refused_and_its_parent_goes_on),
		cmocka_unit_test(the_stand_in_ends_a_process_that_breaks_a_rule),
	};
	return cmocka_run_group_tests(tests, make_file, NULL);
}
