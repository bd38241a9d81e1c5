#include "unit.h"

#include "auth/scratch.h"
#include "cli/host.h"
#include "monitor/cgroup.h"

static uint64_t limit_of(struct scratch *scratch, const char *membership)
{
	return cgroup_read_limits(scratch_write(scratch, "cgroup", membership),
	                          scratch_path(scratch, "mount"))
	        .memory_bytes;
}

static void the_least_limit_above_the_process_counts(void **state)
{
	assert_int_equal(limit_of(*state, "0::/jobs/a/b\n"), UINT64_MAX);
	scratch_write(*state, "mount/jobs/a/b/memory.max", "max\n");
	scratch_write(*state, "mount/jobs/a/memory.max", "3000\n");
	scratch_write(*state, "mount/jobs/memory.max", "5000\n");
	scratch_write(*state, "mount/other/memory.max", "1\n");
	assert_int_equal(limit_of(*state, "0::/jobs/a/b\n"), 3000);
	scratch_write(*state, "mount/jobs/memory.high", "2000\n");
	assert_int_equal(limit_of(*state, "0::/jobs/a/b\n"), 2000);
}

static void a_quota_and_a_throttle_are_found_in_both_versions(void **state)
{
	const char *mount = scratch_path(*state, "mount");
	scratch_write(*state, "mount/a/cpu.max", "max 100000\n");
	scratch_write(*state, "mount/b/cpu.max", "150000 100000\n");
	scratch_write(*state, "mount/b/io.max", "8:0 rbps=1000 wbps=max\n");
	scratch_write(*state, "mount/cpu/cpu.cfs_quota_us", "-1\n");
	scratch_write(*state, "mount/cpu/c/cpu.cfs_quota_us", "25000\n");
	scratch_write(*state, "mount/cpu/c/cpu.cfs_period_us", "50000\n");
	struct cgroup_limits limits =
		cgroup_read_limits(scratch_write(*state, "a", "0::/a\n"), mount);
	assert_true(limits.cpu_percent == UINT64_MAX && !limits.throttles_io);
	limits = cgroup_read_limits(scratch_write(*state, "b", "0::/b\n"), mount);
	assert_true(limits.cpu_percent == 150 && limits.throttles_io);
	limits = cgroup_read_limits(scratch_write(*state, "c", "2:cpu,cpuacct:/c\n"), mount);
	assert_int_equal(limits.cpu_percent, 50);
}

static void a_container_finds_its_limit_at_the_mount(void **state)
{
	scratch_write(*state, "mount/memory/memory.limit_in_bytes", "7000\n");
	assert_int_equal(limit_of(*state, "5:cpu:/x\n4:memory:/docker/abc\n"), 7000);
	scratch_write(*state, "mount/memory.max", "6000\n");
	assert_int_equal(limit_of(*state, "0::/\n"), 6000);
}

static void memory_defaults_to_a_quarter_within_bounds(void **state)
{
	(void)state;
	assert_int_equal(host_default_memory_bytes(64 * MIB), 32 * MIB);
	assert_int_equal(host_default_memory_bytes(4 * GIB), GIB);
	assert_int_equal(host_default_memory_bytes(2 * TIB), 8 * GIB);
	assert_int_equal(host_connection_memory_bytes(256 * MIB), 80 * MIB);
	assert_int_equal(host_connection_memory_bytes(8 * GIB), 96 * MIB);
	assert_int_equal(host_data_memory_bytes(8 * GIB), 8 * GIB);
	assert_int_equal(host_connection_memory_bytes(40 * GIB), GIB + 96 * MIB);
	assert_int_equal(host_data_memory_bytes(40 * GIB), 39 * GIB);
	assert_int_equal(host_connection_memory_bytes(TIB), 3 * GIB + 96 * MIB);
}

static void descriptors_are_never_promised_twice(void **state)
{
	(void)state;
	struct descriptor_shares shares;
	struct problem problem;
	for (uint64_t limit = 256; limit; limit *= 2) {
		assert_true(host_divide_descriptors(limit, 1, 16, 2, &shares, &problem));
		assert_true(shares.connections > 0 && shares.open_files > 0 &&
		            shares.stripe_files > 0);
		assert_true((uint64_t)shares.connections + shares.open_files +
		                    2 * (uint64_t)shares.stripe_files + 128 <=
		            limit);
	}
	assert_true(host_divide_descriptors(16384, 1, 16, 8, &shares, &problem));
	assert_true(shares.connections > 10000);
	assert_false(host_divide_descriptors(32, 1, 1, 1, &shares, &problem));
	assert_contains(problem.text, "ulimit -n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_least_limit_above_the_process_counts),
		SCRATCH_TEST(a_container_finds_its_limit_at_the_mount),
		SCRATCH_TEST(a_quota_and_a_throttle_are_found_in_both_versions),
		cmocka_unit_test(memory_defaults_to_a_quarter_within_bounds),
		cmocka_unit_test(descriptors_are_never_promised_twice),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
