/* Links and special files, first with openat2 and then on a kernel that says it has none. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backing/folder_fixture.h"

static const char *write_outside(struct site *site)
{
	return scratch_write(&site->scratch, "outside/secret", "secret");
}

static void links_that_stay_inside_are_read(void **state)
{
	struct site *site = *state;
	assert_ok(site_put(site, "blobs/1f", "weights"));
	site_link(site, "snapshots/v1/model", "../../blobs/./1f");
	site_link(site, "latest", "snapshots//v1/");
	site_link(site, "chain", "latest/../v1/model");
	const char *keys[] = {"snapshots/v1/model", "latest/model", "chain"};
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		assert_content(site, keys[i], "weights");
		struct backing_object object = site_head(site, keys[i]);
		assert_is_sample(&object);
	}
	assert_absent(site, "latest");
	assert_string_equal(site_list(site, "", ""),
	                    "blobs/1f chain latest/model snapshots/v1/model ");
	assert_string_equal(site_list(site, "", "/"), "blobs/ chain latest/ snapshots/ ");
}

static void links_that_lead_out_or_nowhere_are_no_objects(void **state)
{
	struct site *site = *state;
	const char *inside = site_write(site, "d/file", "x");
	const char *links[][2] = {
		{"absolute", write_outside(site)},
		{"absolute-inside", inside},
		{"up", "../outside/secret"},
		{"d/up", "../../outside/secret"},
		{"out-and-in", "../root/d/file"},
		{"out", "../outside"},
		{"parent", ".."},
		{"by-way-of", "out/secret"},
		{"dangling", "none"},
		{"loop", "loop"},
		{"file-as-folder", "d/file/"},
		{"past-a-file", "d/file/../file"},
	};
	for (size_t i = 0; i < COUNT_OF(links); i++)
		site_link(site, links[i][0], links[i][1]);
	for (size_t i = 0; i < COUNT_OF(links); i++) {
		assert_absent(site, links[i][0]);
		assert_ok(site_delete(site, links[i][0]));
		assert_true(site_has(site, links[i][0]));
	}
	assert_absent(site, "out/secret");
	assert_absent(site, "parent/outside/secret");
	assert_string_equal(site_list(site, "", ""), "d/file ");
	assert_string_equal(site_list(site, "", "/"), "d/ ");
	assert_string_equal(site_list(site, "out/", ""), "");
	assert_string_equal(site_list(site, "../", ""), "");
	assert_string_equal(site_list(site, ".stoker/", ""), "");
}

static void a_listing_does_not_go_round_a_loop(void **state)
{
	struct site *site = *state;
	site_write(site, "a/file", "x");
	site_link(site, "a/self", ".");
	site_link(site, "a/top", "..");
	assert_string_equal(site_list(site, "", ""), "a/file ");
}

static void nothing_is_written_through_a_link(void **state)
{
	struct site *site = *state;
	write_outside(site);
	site_write(site, "real/file", "real");
	site_link(site, "out", "../outside");
	site_link(site, "in", "real");
	assert_int_equal(site_put(site, "out/new", "x"), STATUS_REFUSED);
	assert_int_equal(site_put(site, "in/file", "x"), STATUS_REFUSED);
	assert_int_equal(site_put(site, "in", "x"), STATUS_REFUSED);
	assert_int_equal(site_delete(site, "in/file"), STATUS_REFUSED);
	assert_ok(site_delete(site, "out/secret"));

	site_link(site, "to-secret", "../outside/secret");
	site_link(site, "to-file", "real/file");
	site_link(site, "also", "real/file");
	assert_int_equal(site_put_new(site, "to-file", "x"), STATUS_CONDITION_FAILED);
	assert_ok(site_put(site, "to-file", "x"));
	assert_ok(site_put_new(site, "to-secret", "x"));
	assert_ok(site_delete(site, "also"));
	assert_string_equal(site_list(site, "", ""), "in/file real/file to-file to-secret ");
	assert_content(site, "real/file", "real");
	assert_string_equal(site_read(site, "../outside/secret").data, "secret");
	assert_int_equal(site_count_files(site, "../outside"), 1);
}

static void our_own_folders_cannot_be_led_astray(void **state)
{
	struct site *site = *state;
	write_outside(site);
	assert_int_equal(rmdir(site_path(site, ".stoker/drafts")), 0);
	site_link(site, ".stoker/drafts", "../../outside");
	assert_int_equal(site_put(site, "k", "x"), STATUS_UNAVAILABLE);
	assert_int_equal(site_count_files(site, "../outside"), 1);
}

static void a_fifo_is_passed_by(void **state)
{
	struct site *site = *state;
	site_make_folder(site, "d");
	assert_int_equal(mkfifo(site_path(site, "d/fifo"), 0666), 0);
	site_link(site, "link", "d/fifo");
	assert_absent(site, "d/fifo");
	assert_absent(site, "d/fifo/x");
	assert_absent(site, "link");
	assert_string_equal(site_list(site, "", "/"), "");
	assert_int_equal(site_put(site, "d/fifo", "x"), STATUS_REFUSED);
	assert_int_equal(site_put(site, "d/fifo/x", "x"), STATUS_REFUSED);
	assert_ok(site_delete(site, "d/fifo"));
	assert_true(site_has(site, "d/fifo"));
}

struct swapper {
	const char *a, *b;
	atomic_bool stop;
};

static void *swap(void *context)
{
	struct swapper *swapper = context;
	while (!swapper->stop)
		renameat2(AT_FDCWD, swapper->a, AT_FDCWD, swapper->b, RENAME_EXCHANGE);
	return NULL;
}

static void a_folder_swapped_for_a_link_gives_nothing_away(void **state)
{
	struct site *site = *state;
	write_outside(site);
	site_write(site, "d/secret", "public");
	site_link(site, "link", "../outside");
	struct swapper swapper = {site_path(site, "d"), site_path(site, "link")};
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, swap, &swapper), 0);
	int wrong = 0;
	for (int i = 0; i < 2000; i++) {
		struct str bytes;
		enum status status =
			site_get(site, "d/secret", (struct backing_range){0, 9}, &bytes);
		wrong += status != STATUS_NOT_FOUND && !str_equal(bytes, STR("public"));
		if (i % 100 == 0)
			site_put(site, "d/new", "x");
	}
	swapper.stop = true;
	pthread_join(thread, NULL);
	assert_int_equal(wrong, 0);
	assert_int_equal(site_count_files(site, "../outside"), 1);
}

/* For the rest of this process. */
static int lose_openat2(void **state)
{
	(void)state;
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat2, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {COUNT_OF(steps), steps};
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ||
	       syscall(SYS_openat2, AT_FDCWD, ".", NULL, 0) != -1 || errno != ENOSYS;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SITE_TEST(links_that_stay_inside_are_read),
		SITE_TEST(links_that_lead_out_or_nowhere_are_no_objects),
		SITE_TEST(a_listing_does_not_go_round_a_loop),
		SITE_TEST(nothing_is_written_through_a_link),
		SITE_TEST(our_own_folders_cannot_be_led_astray),
		SITE_TEST(a_fifo_is_passed_by),
		SITE_TEST(a_folder_swapped_for_a_link_gives_nothing_away),
	};
	int failed = cmocka_run_group_tests_name("with openat2", tests, NULL, NULL);
	return failed + cmocka_run_group_tests_name("without", tests, lose_openat2, NULL);
}
