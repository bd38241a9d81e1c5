#include "unit.h"

#include <unistd.h>

#include "auth/root_key.h"
#include "auth/scratch.h"

static struct credentials establish(struct scratch *scratch, bool expect_created)
{
	struct credentials key;
	struct problem problem;
	bool created;
	assert_true(root_key_establish(scratch->folder, &scratch->arena, &key, &created, &problem));
	assert_int_equal(created, expect_created);
	return key;
}

static void the_key_is_made_once_and_only_its_owner_can_read_it(void **state)
{
	mode_t mask = umask(0);
	struct credentials first = establish(*state, true), second = establish(*state, false);
	umask(mask);
	assert_int_equal(first.access_key.size, 20);
	assert_int_equal(first.secret_key.size, 40);
	assert_string_equal(first.access_key.data, second.access_key.data);
	assert_string_equal(first.secret_key.data, second.secret_key.data);

	struct stat facts;
	assert_int_equal(stat(scratch_path(*state, ROOT_KEY_FILE_NAME), &facts), 0);
	assert_int_equal(facts.st_mode & 0777, 0600);
}

static void removing_the_file_gives_a_new_key(void **state)
{
	struct credentials first = establish(*state, true);
	assert_int_equal(unlink(scratch_path(*state, ROOT_KEY_FILE_NAME)), 0);
	assert_string_not_equal(establish(*state, true).secret_key.data, first.secret_key.data);
}

static void what_a_crash_left_behind_is_replaced(void **state)
{
	const char *left = scratch_write(*state, ROOT_KEY_FILE_NAME ".new", "export AWS_ACC");
	assert_int_equal(establish(*state, true).secret_key.size, 40);
	assert_int_equal(access(left, F_OK), -1);
}

static void an_edited_file_reads_as_a_shell_would_read_it(void **state)
{
	static const char *const contents[] = {
		"export AWS_ACCESS_KEY_ID=id\nexport AWS_SECRET_ACCESS_KEY=a/b+c=\n",
		"\xef\xbb\xbf"
		"AWS_ACCESS_KEY_ID=id\r\nAWS_SECRET_ACCESS_KEY=a/b+c=",
		"# ours\nexport AWS_SECRET_ACCESS_KEY='a/b+c=' # new\n  AWS_ACCESS_KEY_ID=\"id\"\n",
		"AWS_ACCESS_KEY_ID=old\nAWS_ACCESS_KEY_ID=id # new\nAWS_SECRET_ACCESS_KEY=a/b+c=\n",
	};
	for (size_t i = 0; i < COUNT_OF(contents); i++) {
		scratch_write(*state, ROOT_KEY_FILE_NAME, contents[i]);
		struct credentials key = establish(*state, false);
		assert_string_equal(key.access_key.data, "id");
		assert_string_equal(key.secret_key.data, "a/b+c=");
	}
}

static void a_file_without_both_keys_is_refused_and_left_alone(void **state)
{
	struct scratch *scratch = *state;
	const char *path = scratch_write(scratch, ROOT_KEY_FILE_NAME, "AWS_ACCESS_KEY_ID=id\n");
	for (int start = 0; start < 2; start++) {
		struct credentials key;
		struct problem problem;
		bool created;
		assert_false(root_key_establish(scratch->folder, &scratch->arena, &key, &created,
		                                &problem));
		assert_contains(problem.text, path);
	}
}

static void the_environment_gives_both_keys_or_neither(void **state)
{
	struct scratch *scratch = *state;
	struct credentials key;
	struct problem problem;
	unsetenv("STOKER_ACCESS_KEY");
	setenv("STOKER_SECRET_KEY", "", 1);
	assert_true(root_key_from_environment(&scratch->arena, &key, &problem));
	assert_int_equal(key.access_key.size, 0);

	setenv("STOKER_SECRET_KEY", "hunter2\r", 1);
	assert_false(root_key_from_environment(&scratch->arena, &key, &problem));
	assert_contains(problem.text, "STOKER_ACCESS_KEY is not");

	setenv("STOKER_ACCESS_KEY", "a/b", 1);
	assert_false(root_key_from_environment(&scratch->arena, &key, &problem));
	assert_contains(problem.text, "slash");

	setenv("STOKER_ACCESS_KEY", " admin", 1);
	assert_true(root_key_from_environment(&scratch->arena, &key, &problem));
	assert_string_equal(key.access_key.data, "admin");
	assert_string_equal(key.secret_key.data, "hunter2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_key_is_made_once_and_only_its_owner_can_read_it),
		SCRATCH_TEST(removing_the_file_gives_a_new_key),
		SCRATCH_TEST(what_a_crash_left_behind_is_replaced),
		SCRATCH_TEST(an_edited_file_reads_as_a_shell_would_read_it),
		SCRATCH_TEST(a_file_without_both_keys_is_refused_and_left_alone),
		SCRATCH_TEST(the_environment_gives_both_keys_or_neither),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
