/* Objects in a real folder, beside what its other users do there. */
#include <unistd.h>

#include "backing/folder_fixture.h"

static void addresses_are_read_as_typed_or_refused_with_the_reason(void **state)
{
	struct site *site = *state;
	struct backing_config config = {
		arena_printf(&site->call.arena, " FILE://%s//\r\n", site->root)};
	struct backing *backing = backing_open(&config, &site->call.problem);
	assert_non_null(backing);
	assert_ok(backing_ping(backing, &site->call));
	backing_close(backing);

	const char *cases[][2] = {
		{"file://mnt/data", "three slashes"},
		{"file://", "three slashes"},
		{"file:///", "below /"},
		{"file:///\xff", "UTF-8"},
		{arena_printf(&site->call.arena, "file:///%0512d", 0).data, "512 bytes"},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		config.url = str_from(cases[i][0]);
		assert_null(backing_open(&config, &site->call.problem));
		assert_contains(site->call.problem.text, cases[i][1]);
	}
}

static void keys_that_cannot_be_files_are_refused(void **state)
{
	struct site *site = *state;
	const char *bad[] = {"",
	                     "/",
	                     "/a",
	                     "a//b",
	                     "a//",
	                     ".",
	                     "..",
	                     "../a",
	                     "a/./b",
	                     "a/../",
	                     ".stoker",
	                     ".stoker/drafts/x",
	                     "a/.stoker/",
	                     "a/.stoker-folder",
	                     ".lustre/fid/1",
	                     "a/.nfs00000000000a1b2c00000001",
	                     "\xc3",
	                     arena_printf(&site->call.arena, "a/%0256d", 0).data};
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		assert_non_null(backing_check_key(site->backing, str_from(bad[i])));
		assert_int_equal(site_put(site, bad[i], "x"), STATUS_REFUSED);
	}
	assert_non_null(backing_check_key(site->backing, STR("a\0b")));

	struct text deep = {0};
	while (deep.size < 1024)
		text_append(&deep, STR("d/"));
	const char *good[] = {
		"...",    ".a",        "a..b",    ".stokers",
		".nfs1",  " a\n%2F\\", "größe/x", arena_printf(&site->call.arena, "%0255d", 0).data,
		deep.data};
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_ok(site_put(site, good[i], "x"));
		assert_content(site, good[i], "x");
		assert_int_equal(strlen(site_list(site, "", "")), strlen(good[i]) + 1);
		assert_ok(site_delete(site, good[i]));
	}
	text_append_char(&deep, 'x');
	assert_non_null(backing_check_key(site->backing, text_str(&deep)));
	text_free(&deep);
}

static void an_object_is_a_plain_file_that_others_can_read(void **state)
{
	struct site *site = *state;
	mode_t before = umask(002);
	assert_ok(site_put(site, "run/model.pt", "weights"));
	umask(before);
	assert_string_equal(site_read(site, "run/model.pt").data, "weights");
	struct stat facts;
	assert_int_equal(stat(site_path(site, "run/model.pt"), &facts), 0);
	assert_int_equal(facts.st_mode & 0777, 0664);
	assert_int_equal(stat(site_path(site, "run"), &facts), 0);
	assert_int_equal(facts.st_mode & 0777, 0775);
	struct backing_object object = site_head(site, "run/model.pt");
	assert_is_sample(&object);
	assert_int_equal(site_count_files(site, ".stoker/drafts"), 0);
}

static enum status note_version(void *context, const struct backing_object *object)
{
	*(struct str *)context = object->version;
	return STATUS_OK;
}

static void every_call_and_node_gives_one_version(void **state)
{
	struct site *site = *state;
	for (int absent = 1; absent >= 0; absent--) {
		struct backing_object put = sample_object(1), seen;
		assert_ok(site_put_object(site, "k", &put, &(struct memory){STR("x")},
		                          (struct backing_condition){absent}));
		struct backing *other = site_open(site, 2);
		assert_ok(backing_head(other, &site->call, STR("k"), &seen));
		assert_true(str_equal(seen.version, put.version));

		struct str version = STR_NONE;
		struct backing_sink sink = {note_version, NULL, &version};
		assert_ok(backing_get(other, &site->call, STR("k"), (struct backing_range){0},
		                      &sink));
		assert_true(str_equal(version, put.version));

		struct backing_page page;
		assert_ok(backing_list(other, &site->call, &(struct backing_listing){.limit = 1},
		                       &page));
		struct etag etag = etag_of_version(put.version);
		assert_true(page.count == 1 && !page.truncated && !page.entries[0].stamped);
		assert_true(str_equal(page.entries[0].version, put.version));
		assert_true(etag_equal(&page.entries[0].etag, &etag));
		assert_int_equal(page.entries[0].modified_ms, put.modified_ms);
		backing_close(other);
	}
}

static void ranges_are_cut_off_and_bound_to_their_version(void **state)
{
	struct site *site = *state;
	site_write(site, "k", "0123456789");
	struct str version = site_head(site, "k").version, bytes;
	assert_ok(site_get(site, "k", (struct backing_range){7, UINT64_MAX, version}, &bytes));
	assert_string_equal(bytes.data, "789");
	assert_ok(site_get(site, "k", (struct backing_range){11, 5}, &bytes));
	assert_int_equal(bytes.size, 0);

	struct backing_range old = {0, 10, version};
	assert_ok(site_put(site, "k", "9876543210"));
	assert_int_equal(site_get(site, "k", old, &bytes), STATUS_CHANGED);
	assert_ok(site_delete(site, "k"));
	assert_int_equal(site_get(site, "k", old, &bytes), STATUS_CHANGED);
	assert_absent(site, "k");
}

struct meddler {
	const char *path;
	off_t size;
	uint64_t taken;
};

static enum status resize_while_read(void *context, const void *data, size_t size)
{
	(void)data;
	struct meddler *meddler = context;
	meddler->taken += size;
	return truncate(meddler->path, meddler->size) ? STATUS_IO_ERROR : STATUS_OK;
}

static void a_change_in_mid_read_ends_the_get_before_new_bytes_are_passed_on(void **state)
{
	struct site *site = *state;
	for (off_t size = 1; size <= 3; size += 2) {
		struct meddler meddler = {site_write(site, "k", ""), size * (off_t)MIB};
		assert_int_equal(truncate(meddler.path, 2 * MIB), 0);
		struct backing_sink sink = {NULL, resize_while_read, &meddler};
		assert_int_equal(backing_get(site->backing, &site->call, STR("k"),
		                             (struct backing_range){0, UINT64_MAX}, &sink),
		                 STATUS_CHANGED);
		assert_int_equal(meddler.taken, MIB);
	}
}

static void a_folder_marker_is_a_hidden_file(void **state)
{
	struct site *site = *state;
	assert_ok(site_put(site, "a/b/", ""));
	assert_true(site_has(site, "a/b/.stoker-folder"));
	assert_absent(site, "a/");
	assert_ok(site_put(site, "a/b/!", "x"));
	assert_string_equal(site_list(site, "", ""), "a/b/ a/b/! ");
	assert_ok(site_delete(site, "a/b/!"));
	assert_string_equal(site_list(site, "", "/"), "a/ ");
	assert_content(site, "a/b/", "");
	assert_ok(site_delete(site, "a/b/"));
	assert_false(site_has(site, "a"));
}

static void a_key_cannot_lie_beside_a_folder_of_its_name(void **state)
{
	struct site *site = *state;
	assert_ok(site_put(site, "x/a", "file"));
	assert_ok(site_put(site, "b/c/d", "below"));
	site_make_folder(site, "b/empty");
	struct memory memory = {STR("x")};
	struct backing_object object = sample_object(1);
	const char *cases[][2] = {{"x/a/b/c", "'x/a' is a file"},
	                          {"x/a/", "'x/a' is a file"},
	                          {"b", "beside"},
	                          {"b/c", "beside"}};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(site_put_object(site, cases[i][0], &object, &memory, ANY),
		                 STATUS_REFUSED);
		assert_contains(site->call.problem.text, cases[i][1]);
		assert_absent(site, cases[i][0]);
		assert_ok(site_delete(site, cases[i][0]));
	}
	assert_int_equal(memory.cursors_opened, 0);
	assert_string_equal(site_list(site, "", ""), "b/c/d x/a ");
	assert_true(site_has(site, "b/empty"));
}

static void empty_folders_do_not_block_a_key(void **state)
{
	struct site *site = *state;
	site_make_folder(site, "a/b/c");
	site_make_folder(site, "a/d");
	assert_string_equal(site_list(site, "", "/"), "");
	assert_ok(site_put_new(site, "a", "x"));
	assert_content(site, "a", "x");

	site_write(site, "b/c/not UTF-8 \xff", "somebody's");
	assert_int_equal(site_put(site, "b", "x"), STATUS_REFUSED);
	assert_true(site_has(site, "b/c/not UTF-8 \xff"));
}

static void a_delete_prunes_only_what_became_empty(void **state)
{
	struct site *site = *state;
	assert_ok(site_put(site, "a/b/c/d", "x"));
	assert_ok(site_put(site, "a/e", "x"));
	assert_ok(site_delete(site, "a/b/c/d"));
	assert_true(!site_has(site, "a/b") && site_has(site, "a/e"));
	site_make_folder(site, "theirs");
	assert_ok(site_delete(site, "theirs/none"));
	assert_true(site_has(site, "theirs"));
}

static enum status probe(struct site *site, bool writable)
{
	site->traits = (struct backing_traits){0};
	struct backing *first = site_open(site, 1);
	enum status status = backing_probe(first, &site->call, writable, &site->traits);
	backing_close(first);
	backing_close(site->backing);
	site->backing = site_open(site, 1);
	return status;
}

static void assert_unavailable(struct site *site, const char *words)
{
	struct backing_object object;
	struct backing_page page;
	struct backing_traits traits;
	struct str bytes;
	const enum status statuses[] = {
		backing_ping(site->backing, &site->call),
		backing_probe(site->backing, &site->call, true, &traits),
		backing_head(site->backing, &site->call, STR("k"), &object),
		backing_list(site->backing, &site->call, &(struct backing_listing){.limit = 1},
	                     &page),
		site_get(site, "k", (struct backing_range){0}, &bytes),
		site_put(site, "k", "x"),
		site_delete(site, "k"),
	};
	for (size_t i = 0; i < COUNT_OF(statuses); i++)
		assert_int_equal(statuses[i], STATUS_UNAVAILABLE);
	assert_contains(site->call.problem.text, words);
}

static void go_away_and_come_back(struct site *site)
{
	const char *away = scratch_path(&site->scratch, "away");
	assert_int_equal(rename(site->root, away), 0);
	assert_unavailable(site, "No such file");
	assert_int_equal(mkdir(site->root, 0777), 0);
	assert_unavailable(site, "is it mounted?");
	assert_int_equal(rmdir(site->root), 0);
	assert_int_equal(rename(away, site->root), 0);
	assert_content(site, "k", "kept");
}

static void a_folder_that_is_gone_is_unavailable_until_it_is_back(void **state)
{
	struct site *site = *state;
	assert_ok(site_put(site, "k", "kept"));
	go_away_and_come_back(site);

	struct backing_traits first = site->traits;
	assert_ok(probe(site, true));
	assert_string_equal(site->traits.text, first.text);
	assert_int_equal(site_count_files(site, ".stoker"), 1);
}

static void a_read_only_folder_is_known_without_a_write(void **state)
{
	struct site *site = *state;
	site->root = scratch_path(&site->scratch, "theirs");
	assert_int_equal(probe(site, false), STATUS_UNAVAILABLE);
	scratch_write(&site->scratch, "theirs/k", "kept");
	assert_ok(probe(site, false));
	go_away_and_come_back(site);
	assert_false(site_has(site, ".stoker"));
}

static void what_is_closed_to_us_is_refused_and_spoils_no_listing(void **state)
{
	struct site *site = *state;
	site_write(site, "lost+found/x", "");
	site_write(site, "secret", "");
	assert_int_equal(chmod(site->scratch.folder, 0755) || chmod(site->root, 0555) ||
	                         chmod(site_path(site, ".stoker"), 0755) ||
	                         chmod(site_path(site, "lost+found"), 0) ||
	                         chmod(site_path(site, "secret"), 0),
	                 0);
	uid_t user = geteuid();
	assert_int_equal(seteuid(user ? user : 65534), 0);
	struct backing_object object;
	struct backing_page page;
	struct backing_traits traits;
	struct backing_listing all = {.limit = 9}, closed = {STR("lost+found/"), .limit = 9};
	enum status listed = backing_list(site->backing, &site->call, &all, &page);
	size_t count = page.count;
	const enum status refused[] = {
		backing_list(site->backing, &site->call, &closed, &page),
		backing_head(site->backing, &site->call, STR("secret"), &object),
		backing_probe(site->backing, &site->call, true, &traits),
		site_put(site, "k", "x"),
		site_delete(site, "secret"),
	};
	assert_int_equal(seteuid(user), 0);
	assert_int_equal(chmod(site->root, 0755) || chmod(site_path(site, "lost+found"), 0755), 0);
	assert_true(listed == STATUS_OK && count == 1);
	for (size_t i = 0; i < COUNT_OF(refused); i++)
		assert_int_equal(refused[i], STATUS_REFUSED);
	assert_contains(site->call.problem.text, "Permission denied");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SITE_TEST(addresses_are_read_as_typed_or_refused_with_the_reason),
		SITE_TEST(keys_that_cannot_be_files_are_refused),
		SITE_TEST(an_object_is_a_plain_file_that_others_can_read),
		SITE_TEST(every_call_and_node_gives_one_version),
		SITE_TEST(ranges_are_cut_off_and_bound_to_their_version),
		SITE_TEST(a_change_in_mid_read_ends_the_get_before_new_bytes_are_passed_on),
		SITE_TEST(a_folder_marker_is_a_hidden_file),
		SITE_TEST(a_key_cannot_lie_beside_a_folder_of_its_name),
		SITE_TEST(empty_folders_do_not_block_a_key),
		SITE_TEST(a_delete_prunes_only_what_became_empty),
		SITE_TEST(a_folder_that_is_gone_is_unavailable_until_it_is_back),
		SITE_TEST(a_read_only_folder_is_known_without_a_write),
		SITE_TEST(what_is_closed_to_us_is_refused_and_spoils_no_listing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
