/*
 * The system calls of puts and deletes: their order, their failures, and what Lustre is told.
 * This program's functions stand in for the C library's, note the call, and pass it to the kernel.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backing/folder_fixture.h"
#include "telemetry/knobs.h"

static struct spy {
	struct site *site; /* NULL while it is not watching */
	char calls[4096];
	const char *failing; /* as it would be noted */
	int error;
	bool no_attributes, no_rename_flags, lustre;
	void (*before_rename)(struct site *site);
	int create_flags, layouts;
	uint8_t layout[32];
	uint64_t unwritten, unwritten_most; /* bytes that were written and not waited for */
} spy;

/* Notes "CALL(FILE)", and returns whether it is to fail. */
static bool note(const char *call, int file)
{
	if (!spy.site)
		return false;
	char link[32], path[PATH_MAX] = "", entry[PATH_MAX];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	assert_true(readlink(link, path, sizeof(path) - 1) > 0);
	const char *name = strstr(path, "/root/");
	name = name ? name + strlen("/root/") : ".";
	if (strstr(name, "drafts/"))
		name = "draft";
	else if (strstr(name, "meta/"))
		name = strchr(name, '-') ? "sidecar" : "shard";
	snprintf(entry, sizeof(entry), "%s(%.100s)", call, name);
	size_t size = strlen(spy.calls);
	if (size < sizeof(spy.calls) / 2)
		snprintf(spy.calls + size, sizeof(spy.calls) - size, "%s%.200s", size ? " " : "",
		         entry);
	errno = spy.error;
	return spy.failing && !strcmp(spy.failing, entry);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int fsync(int file)
{
	return note("sync", file) ? -1 : (int)syscall(SYS_fsync, file);
}

int close(int file)
{
	bool fails = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY && note("close", file);
	int result = (int)syscall(SYS_close, file);
	return fails ? -1 : result;
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset)
{
	if (note("write", file))
		return -1;
	ssize_t count = syscall(SYS_pwrite64, file, bytes, min_u64(size, 500000), offset);
	spy.unwritten += (uint64_t)count;
	spy.unwritten_most = max_u64(spy.unwritten_most, spy.unwritten);
	return count;
}

int sync_file_range(int file, off_t offset, off_t size, unsigned flags)
{
	(void)offset;
	if (flags & SYNC_FILE_RANGE_WAIT_AFTER)
		spy.unwritten -= (uint64_t)size;
	return note("write-out", file) ? -1 : 0;
}

int fsetxattr(int file, const char *name, const void *value, size_t size, int flags)
{
	(void)name, (void)value, (void)size, (void)flags;
	errno = ENOTSUP;
	return spy.no_attributes || note("attribute", file) ? -1 : 0;
}

int renameat2(int from, const char *old, int to, const char *new, unsigned flags)
{
	void (*before)(struct site * site) = spy.before_rename;
	spy.before_rename = NULL;
	if (before)
		before(spy.site);
	errno = EINVAL;
	if ((flags && spy.no_rename_flags) || note("rename", to))
		return -1;
	return (int)syscall(SYS_renameat2, from, old, to, new, flags);
}

int renameat(int from, const char *old, int to, const char *new)
{
	return renameat2(from, old, to, new, 0);
}

int unlinkat(int folder, const char *name, int flags)
{
	int result = (int)syscall(SYS_unlinkat, folder, name, flags);
	if (!result)
		note(flags ? "rmdir" : "unlink", folder);
	return result;
}

int openat(int folder, const char *name, int flags, ...)
{
	if (flags & O_CREAT)
		spy.create_flags = flags;
	return (int)syscall(SYS_openat, folder, name, flags, 0666);
}

int fstatfs(int file, struct statfs *system)
{
	int result = (int)syscall(SYS_fstatfs, file, system);
	system->f_type = spy.lustre ? 0x0bd00bd0 : 0xef53;
	return result;
}

int ioctl(int file, unsigned long request, ...)
{
	assert_int_equal(request, 0x4008669a);
	va_list arguments;
	va_start(arguments, request);
	memcpy(spy.layout, va_arg(arguments, void *), sizeof(spy.layout));
	va_end(arguments);
	spy.layouts++;
	return note("stripe", file) ? -1 : 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int start_watching(void **state)
{
	site_set_up(state);
	spy = (struct spy){*state};
	return 0;
}

static int stop_watching(void **state)
{
	spy = (struct spy){0};
	return site_tear_down(state);
}

#define SPIED_TEST(test) cmocka_unit_test_setup_teardown(test, start_watching, stop_watching)

static void assert_calls(const char *calls)
{
	assert_string_equal(spy.calls, calls);
	spy.calls[0] = 0;
}

static enum status put_zeros(struct site *site, uint64_t size)
{
	char *zeros = must_calloc(size + 1, 1);
	struct backing_object object = sample_object(size);
	enum status status =
		site_put_object(site, "k", &object, &(struct memory){{zeros, size}}, ANY);
	free(zeros);
	return status;
}

static void a_put_syncs_its_file_and_then_every_folder_above(void **state)
{
	for (int folders_exist = 0; folders_exist <= 1; folders_exist++) {
		assert_ok(site_put(*state, "a/b/k", "x"));
		assert_calls("write(draft) attribute(draft) sync(draft) close(draft) "
		             "rename(a/b) sync(a/b) sync(a) sync(.)");
	}
}

static void a_sidecar_is_durable_before_its_file_is_visible(void **state)
{
	struct site *site = *state;
	spy.no_attributes = true;
	assert_ok(site_put(site, "k", "x"));
	spy.calls[0] = 0;
	assert_ok(site_put(site, "k", "y"));
	assert_calls("write(draft) write(sidecar) sync(sidecar) close(sidecar) sync(shard) "
	             "sync(.stoker/meta) sync(.stoker) sync(.) sync(draft) close(draft) "
	             "rename(.) sync(.) unlink(shard)");
	struct backing_object object = site_head(site, "k");
	assert_is_sample(&object);
	site_write(site, "k", "z");
	assert_false(site_head(site, "k").stamped);
}

static void a_delete_is_synced_even_if_an_earlier_try_did_the_work(void **state)
{
	site_write(*state, "a/b/k", "x");
	site_write(*state, "a/other", "x");
	assert_ok(site_delete(*state, "a/b/k"));
	assert_calls("unlink(a/b) sync(a/b) rmdir(a)");
	assert_ok(site_delete(*state, "a/b/k"));
	assert_calls("sync(a)");
}

static void a_probe_syncs_the_folders_id(void **state)
{
	struct site *site = *state;
	struct backing_traits traits;
	assert_ok(backing_probe(site->backing, &site->call, true, &traits));
	assert_calls("attribute(draft) sync(draft) close(draft) unlink(.stoker/drafts) "
	             "sync(.stoker) sync(.)");
}

static void a_failure_before_the_rename_leaves_the_old_object_and_nothing_else(void **state)
{
	struct site *site = *state;
	spy.no_attributes = true;
	assert_ok(site_put(site, "k", "old"));
	const char *calls[] = {"write(draft)", "write(sidecar)", "sync(sidecar)", "close(sidecar)",
	                       "sync(shard)",  "sync(draft)",    "close(draft)",  "rename(.)"};
	const int errors[] = {ENOSPC, EDQUOT, EACCES, EIO};
	for (size_t i = 0; i < COUNT_OF(calls) * COUNT_OF(errors); i++) {
		spy.failing = calls[i / COUNT_OF(errors)];
		spy.error = errors[i % COUNT_OF(errors)];
		assert_int_equal(site_put(site, "k", "new"),
		                 spy.error == EIO ? STATUS_UNAVAILABLE : STATUS_REFUSED);
		assert_contains(site->call.problem.text, strerror(spy.error));
		assert_content(site, "k", "old");
		assert_true(site_head(site, "k").stamped);
		assert_int_equal(site_count_files(site, ".stoker/drafts"), 0);
		assert_int_equal(site_count_files(site, ".stoker/meta"), 1);
	}
}

static void a_failed_folder_sync_is_reported(void **state)
{
	spy.failing = "sync(.)";
	spy.error = EIO;
	assert_int_equal(site_put(*state, "a/k", "x"), STATUS_UNAVAILABLE);
	assert_int_equal(site_delete(*state, "k"), STATUS_UNAVAILABLE);
}

static void a_large_put_keeps_few_dirty_pages_and_heeds_their_errors(void **state)
{
	knob_set(KNOB_UPLOAD_CONCURRENCY, 1);
	knob_set(KNOB_UPLOAD_PART_BYTES, GIB);
	assert_ok(put_zeros(*state, 30 * MIB));
	assert_in_range(spy.unwritten_most, MIB, 18 * MIB);
	spy.failing = "write-out(draft)";
	spy.error = ENOSPC;
	assert_int_equal(put_zeros(*state, 9 * MIB), STATUS_REFUSED);
}

static void write_first(struct site *site)
{
	site_write(site, "a/k", "theirs");
}

static void absent_holds_against_a_writer_that_comes_between(void **state)
{
	struct site *site = *state;
	for (int by_link = 0; by_link <= 1; by_link++) {
		spy.no_rename_flags = by_link;
		spy.before_rename = write_first;
		assert_int_equal(site_put_new(site, "a/k", "ours"), STATUS_CONDITION_FAILED);
		assert_content(site, "a/k", "theirs");
		assert_ok(site_delete(site, "a/k"));

		struct backing_object object = sample_object(1);
		assert_ok(site_put_object(site, "a/k", &object, &(struct memory){STR("x")},
		                          (struct backing_condition){.absent = true}));
		assert_true(str_equal(site_head(site, "a/k").version, object.version));
		assert_int_equal(site_count_files(site, ".stoker/drafts"), 0);
		assert_ok(site_delete(site, "a/k"));
	}
}

static void prune_first(struct site *site)
{
	assert_int_equal(rmdir(site_path(site, "a/b")) || rmdir(site_path(site, "a")), 0);
}

static void a_put_makes_a_pruned_folder_again(void **state)
{
	spy.before_rename = prune_first;
	assert_ok(site_put(*state, "a/b/k", "x"));
	assert_content(*state, "a/b/k", "x");
}

static void assert_layout(uint32_t stripe_size, uint16_t stripe_count)
{
	uint8_t expected[32] = {0};
	memcpy(expected, (uint32_t[]){0x0bd10bd0, 1}, 8);
	memcpy(expected + 24, &stripe_size, 4);
	memcpy(expected + 28, (uint16_t[]){stripe_count, 0xffff}, 4);
	assert_memory_equal(spy.layout, expected, sizeof(expected));
	assert_int_equal(spy.create_flags & (O_NOCTTY | FASYNC), O_NOCTTY | FASYNC);
}

static void on_lustre_a_file_is_striped_by_the_knobs_and_its_size(void **state)
{
	spy.lustre = true;
	assert_ok(site_put(*state, "k", "x"));
	assert_true(str_starts_with(str_from(spy.calls), STR("stripe(draft) write(draft)")));
	assert_layout(4 * MIB, 1);
	knob_set(KNOB_LUSTRE_STRIPE_BYTES, 150 * KIB);
	knob_set(KNOB_LUSTRE_STRIPE_COUNT, 4);
	const uint64_t cases[][2] = {{0, 1}, {128 * KIB, 1}, {128 * KIB + 1, 2}, {MIB, 4}};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_ok(put_zeros(*state, cases[i][0]));
		assert_layout(128 * KIB, (uint16_t)cases[i][1]);
	}
}

static void otherwise_a_file_gets_the_folders_layout(void **state)
{
	assert_ok(site_put(*state, "k", "not on Lustre"));
	spy.lustre = true;
	knob_set(KNOB_LUSTRE_STRIPE_COUNT, 0);
	assert_ok(site_put(*state, "k", "left to the folder"));
	assert_true(!spy.layouts && !(spy.create_flags & FASYNC));

	knobs_reset();
	spy.failing = "stripe(draft)";
	spy.error = EINVAL;
	assert_ok(site_put(*state, "k", "refused"));
	assert_true(spy.layouts == 1 && !(spy.create_flags & FASYNC));
	assert_content(*state, "k", "refused");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SPIED_TEST(a_put_syncs_its_file_and_then_every_folder_above),
		SPIED_TEST(a_sidecar_is_durable_before_its_file_is_visible),
		SPIED_TEST(a_delete_is_synced_even_if_an_earlier_try_did_the_work),
		SPIED_TEST(a_probe_syncs_the_folders_id),
		SPIED_TEST(a_failure_before_the_rename_leaves_the_old_object_and_nothing_else),
		SPIED_TEST(a_failed_folder_sync_is_reported),
		SPIED_TEST(a_large_put_keeps_few_dirty_pages_and_heeds_their_errors),
		SPIED_TEST(absent_holds_against_a_writer_that_comes_between),
		SPIED_TEST(a_put_makes_a_pruned_folder_again),
		SPIED_TEST(on_lustre_a_file_is_striped_by_the_knobs_and_its_size),
		SPIED_TEST(otherwise_a_file_gets_the_folders_layout),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
