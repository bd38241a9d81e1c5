#include "store/fixture.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct content striped = {1, 4 * MIB};

static const char *path_in(struct fixture *fixture, const char *name)
{
	return arena_printf(&fixture->arena, "%s/%s", fixture->root, name).data;
}

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");
	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static void expect_refusal(struct fixture *fixture, const char *first, const char *second,
                           const char *reason)
{
	const char *folders[] = {path_in(fixture, first), second ? path_in(fixture, second) : NULL};
	struct problem problem;
	assert_null(store_open(&(struct store_options){folders, second ? 2 : 1, STORE_MEMORY_MIN},
	                       &problem));
	if (!strstr(problem.text, reason))
		fail_msg("refused with: %s", problem.text);
}

static void folders_that_do_not_belong_are_refused_and_left_alone(void **state)
{
	struct fixture *fixture = *state, other;
	expect_refusal(fixture, "0", "1", "in use by another");
	fixture_close(fixture);
	expect_refusal(fixture, "0", "./0/", "named twice");
	expect_refusal(fixture, "1", NULL, "index is on none of these drives");
	expect_refusal(fixture, "", NULL, "holds other files");
	write_file(path_in(fixture, "file"), "");
	expect_refusal(fixture, "file", NULL, "Not a directory");

	fixture_prepare(&other, 1);
	fixture_open(&other);
	fixture_close(&other);
	assert_int_equal(symlink(other.paths[0], path_in(fixture, "foreign")), 0);
	expect_refusal(fixture, "0", "foreign", "different stores");
	write_file(path_in(&other, "0/label"), "stoker drive\nformat 2\n");
	expect_refusal(&other, "0", NULL, "does not know");
	fixture_destroy(&other);

	assert_int_equal(rename(path_in(fixture, "0/index/data.mdb"), path_in(fixture, "aside")),
	                 0);
	expect_refusal(fixture, "0", "1", "index");
	assert_int_equal(rename(path_in(fixture, "aside"), path_in(fixture, "0/index/data.mdb")),
	                 0);
	fixture_open(fixture);
}

static void drives_may_be_reordered_and_added(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(fixture_put(fixture, "before", striped), STATUS_OK);
	assert_int_equal(
		mkdir(fixture->paths[2], 0700) | mkdir(path_in(fixture, "2/lost+found"), 0700), 0);
	fixture->folders[0] = fixture->paths[2];
	fixture->folders[2] = fixture->paths[0];
	fixture->options.folder_count = 3;
	fixture_reopen(fixture);
	assert_int_equal(fixture_put(fixture, "after", striped), STATUS_OK);
	assert_int_equal(fixture_verify(fixture, "before", striped), STATUS_OK);

	fixture->folders[0] = path_in(fixture, "unmounted");
	fixture_reopen(fixture);
	assert_int_equal(fixture_verify(fixture, "before", striped), STATUS_OK);
	assert_int_equal(fixture_verify(fixture, "after", striped), STATUS_IO_ERROR);
	assert_int_not_equal(access(fixture->folders[0], F_OK), 0);
}

static void what_is_deleted_while_a_drive_is_away_is_freed_on_its_return(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(fixture_put(fixture, "key", striped), STATUS_OK);
	fixture->options.folder_count = 1;
	fixture_reopen(fixture);
	assert_int_equal(fixture_put(fixture, "key", (struct content){2, 3 * MIB}), STATUS_OK);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_verify(fixture, "key", (struct content){2, 3 * MIB}), STATUS_OK);
	assert_int_equal(fixture_delete(fixture, "key"), STATUS_OK);
	fixture->options.folder_count = 2;
	fixture_expect_nothing_stored(fixture);
}

static void a_first_start_that_was_cut_short_is_finished(void **state)
{
	struct fixture *fixture = *state;
	fixture_close(fixture);
	assert_int_equal(rename(path_in(fixture, "1/label"), path_in(fixture, "1/label.draft")), 0);
	assert_int_equal(mkdir(fixture->paths[2], 0700), 0);
	write_file(path_in(fixture, "2/label.draft"), "stoker dri");
	fixture->options.folder_count = 3;
	fixture_open(fixture);
	assert_int_equal(access(path_in(fixture, "1/label"), F_OK) |
	                         access(path_in(fixture, "2/label"), F_OK),
	                 0);
}

static void a_first_start_redone_in_another_order_makes_one_index(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(store_bucket_delete(fixture->store, STR("bucket")), STATUS_OK);
	fixture_close(fixture);
	assert_int_equal(rename(path_in(fixture, "0/label"), path_in(fixture, "0/label.draft")), 0);
	assert_int_equal(rename(path_in(fixture, "1/label"), path_in(fixture, "1/label.draft")), 0);
	fixture->folders[0] = fixture->paths[1];
	fixture->folders[1] = fixture->paths[0];
	fixture_open(fixture);
	fixture_reopen(fixture);
	assert_string_equal(store_home(fixture->store), fixture->paths[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(folders_that_do_not_belong_are_refused_and_left_alone),
		FIXTURE_TEST(a_first_start_redone_in_another_order_makes_one_index),
		FIXTURE_TEST(drives_may_be_reordered_and_added),
		FIXTURE_TEST(what_is_deleted_while_a_drive_is_away_is_freed_on_its_return),
		FIXTURE_TEST(a_first_start_that_was_cut_short_is_finished),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
