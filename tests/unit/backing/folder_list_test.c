/* Listings of a real folder: against a model, and by how much of the folder they touch. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "backing/folder_fixture.h"

/* The functions below stand in for the C library's, and their parameters have other names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

static struct {
	size_t entries, stats;
	bool no_types;      /* as on file systems that leave d_type open */
	bool whole_seconds; /* as on Lustre */
} spy;

static void find_real(void *function, const char *name)
{
	void *address = dlsym(RTLD_NEXT, name);
	memcpy(function, &address, sizeof(address));
}

struct dirent *readdir(DIR *folder)
{
	static struct dirent *(*real)(DIR *);
	if (!real)
		find_real(&real, "readdir");
	struct dirent *entry = real(folder);
	spy.entries += entry != NULL;
	if (entry && spy.no_types)
		entry->d_type = DT_UNKNOWN;
	return entry;
}

static int stat_at(int folder, const char *name, struct stat *facts, int flags)
{
	static int (*real)(int, const char *, struct stat *, int);
	if (!real)
		find_real(&real, "fstatat");
	int result = real(folder, name, facts, flags);
	if (spy.whole_seconds)
		facts->st_mtim.tv_nsec = facts->st_ctim.tv_nsec = 0;
	return result;
}

int fstatat(int folder, const char *name, struct stat *facts, int flags)
{
	spy.stats++;
	return stat_at(folder, name, facts, flags);
}

int fstat(int file, struct stat *facts)
{
	return stat_at(file, "", facts, AT_EMPTY_PATH);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

enum {
	model_keys_max = 150
};

struct model {
	struct str keys[model_keys_max];
	size_t count;
};

static struct str random_string(struct site *site, uint64_t *seed, uint64_t parts_max)
{
	/* '-' and '.' sort before a slash, and '0' right after it. */
	static const char *const parts[] = {"a", "a", "b", "/", "/", "-", ".", "0", "é", "\x01"};
	struct str string = STR("");
	for (uint64_t count = random_below(seed, parts_max + 1); count; count--)
		string = arena_printf(&site->scratch.arena, "%s%s", string.data,
		                      parts[random_below(seed, COUNT_OF(parts))]);
	return string;
}

static bool is_below(struct str key, struct str file)
{
	return file.data[file.size - 1] != '/' && key.size > file.size &&
	       str_starts_with(key, file) && key.data[file.size] == '/';
}

static int compare_keys(const void *a, const void *b)
{
	return str_compare(*(const struct str *)a, *(const struct str *)b);
}

/* Puts or deletes a key, in the folder and in the model. */
static void change(struct site *site, struct model *model, uint64_t *seed)
{
	if (model->count && !random_below(seed, 5)) {
		struct str *victim = &model->keys[random_below(seed, model->count)];
		assert_ok(site_delete(site, victim->data));
		*victim = model->keys[--model->count];
		return;
	}
	struct str key = random_string(site, seed, 7);
	if (backing_check_key(site->backing, key))
		return;
	bool known = false, clashes = false, under_file = false;
	for (size_t i = 0; i < model->count; i++) {
		known |= str_equal(model->keys[i], key);
		under_file |= is_below(key, model->keys[i]);
		clashes |= is_below(model->keys[i], key);
	}
	if (!known && !under_file && !random_below(seed, 6)) {
		site_make_folder(site, key.data);
		return;
	}
	clashes |= under_file;
	assert_int_equal(site_put(site, key.data, "x"), clashes ? STATUS_REFUSED : STATUS_OK);
	if (!known && !clashes)
		model->keys[model->count++] = key;
}

static size_t expect(const struct model *model, const struct backing_listing *listing,
                     struct backing_object *entries)
{
	size_t count = 0;
	for (size_t i = 0; i < model->count; i++) {
		struct str key = model->keys[i];
		if (!str_starts_with(key, listing->prefix))
			continue;
		struct str rest = str_skip(key, listing->prefix.size);
		ptrdiff_t at = listing->delimiter.size ? str_find(rest, listing->delimiter) : -1;
		if (at >= 0)
			key.size = listing->prefix.size + (size_t)at + listing->delimiter.size;
		if (str_compare(key, listing->after) > 0 &&
		    !(count && str_equal(entries[count - 1].key, key)))
			entries[count++] = (struct backing_object){key, .size = at < 0};
	}
	return count;
}

static void compare_pages(struct site *site, const struct model *model,
                          struct backing_listing listing)
{
	struct backing_object expected[model_keys_max] = {0};
	size_t count = expect(model, &listing, expected), seen = 0;
	struct backing_page page;
	do {
		assert_ok(backing_list(site->backing, &site->call, &listing, &page));
		assert_int_equal(page.count, min_u64(count - seen, listing.limit));
		for (size_t i = 0; i < page.count; i++, seen++) {
			assert_true(str_equal(page.entries[i].key, expected[seen].key));
			assert_int_equal(page.entries[i].size, expected[seen].size);
			assert_int_equal(page.entries[i].version.size > 0, expected[seen].size);
			listing.after = page.entries[i].key;
		}
		assert_int_equal(page.truncated, seen < count);
	} while (page.truncated);
	arena_clear(&site->call.arena);
}

static struct str random_start(struct site *site, const struct model *model, uint64_t *seed)
{
	if (random_below(seed, 2))
		return random_string(site, seed, 2);
	return str_head(model->keys[random_below(seed, model->count)], random_below(seed, 8));
}

static void listings_match_a_model(void **state)
{
	struct site *site = *state;
	for (uint64_t round = 0; round < 4; round++) {
		uint64_t seed = round;
		spy.no_types = round % 2;
		struct model model = {0};
		for (int i = 0; i < 2 * model_keys_max && model.count < model_keys_max; i++)
			change(site, &model, &seed);
		qsort(model.keys, model.count, sizeof(struct str), compare_keys);
		for (int i = 0; i < 400; i++) {
			struct backing_listing listing = {.limit = 1 + random_below(&seed, 20)};
			listing.prefix = random_start(site, &model, &seed);
			listing.delimiter = i % 3 ? random_string(site, &seed, 2) : STR("/");
			listing.after = random_start(site, &model, &seed);
			compare_pages(site, &model, listing);
		}
		for (size_t i = 0; i < model.count; i++)
			assert_ok(site_delete(site, model.keys[i].data));
	}
	spy.no_types = false;
}

static void what_cannot_be_a_key_is_left_out(void **state)
{
	struct site *site = *state;
	site_write(site, "\xff/x", "");
	site_write(site, "a/\xc3", "");
	site_write(site, "b/.stoker/drafts/x", "");
	site_write(site, ".stoker-folder", "");
	struct str deep =
		arena_printf(&site->scratch.arena, "%0255d/%0255d/%0255d/%0250d", 0, 0, 0, 0);
	site_write(site, arena_printf(&site->scratch.arena, "%s/123456", deep.data).data, "");
	assert_string_equal(site_list(site, "", ""), "");
	assert_string_equal(site_list(site, "", "/"), "");
	site_write(site, arena_printf(&site->scratch.arena, "%s/12345", deep.data).data, "");
	assert_int_equal(strlen(site_list(site, "", "")), 1024 + 1);

	struct backing_listing odd = {
		.delimiter = STR("\xff"), .after = STR("\0/\xff"), .limit = 1};
	struct backing_page page;
	assert_ok(backing_list(site->backing, &site->call, &odd, &page));
	assert_int_equal(page.count, 1);
}

/* As hard links, which are made much faster than files. */
static void make_files(struct site *site, const char *folder, int digits, int count)
{
	site_make_folder(site, folder);
	int at = open(site_path(site, folder), O_RDONLY | O_DIRECTORY);
	const char *file = scratch_write(&site->scratch, folder, "");
	for (int i = 0; i < count; i++) {
		char name[256];
		snprintf(name, sizeof(name), "%0*d", digits, i);
		assert_int_equal(linkat(AT_FDCWD, file, at, name, 0), 0);
	}
	close(at);
}

static void a_page_touches_little_beyond_what_it_returns(void **state)
{
	struct site *site = *state;
	make_files(site, "a", 4, 2000);
	make_files(site, "b", 4, 100);
	make_files(site, "c", 4, 2000);
	struct backing_listing listing = {.after = STR("b/0010"), .limit = 5};
	struct backing_page page;
	spy.entries = spy.stats = 0;
	assert_ok(backing_list(site->backing, &site->call, &listing, &page));
	assert_string_equal(page.entries[4].key.data, "b/0015");
	assert_in_range(spy.entries, 100, 110);
	assert_in_range(spy.stats, 5, 6);

	spy.entries = spy.stats = 0;
	assert_string_equal(site_list(site, "", "/"), "a/ b/ c/ ");
	assert_in_range(spy.entries, 3, 20);
	assert_int_equal(spy.stats, 0);
}

static void page_through(struct site *site, int count)
{
	struct backing_listing listing = {STR("d/"), .limit = 1000};
	struct backing_page page;
	uint64_t next = 0, number;
	do {
		assert_ok(backing_list(site->backing, &site->call, &listing, &page));
		for (size_t i = 0; i < page.count; i++) {
			listing.after = page.entries[i].key;
			assert_true(str_to_u64(str_skip(listing.after, 2), &number) &&
			            number == next++);
		}
	} while (page.truncated);
	assert_int_equal(next, count);
}

/* The names fill more than one kept stretch. */
static void paging_reads_a_large_folder_only_a_few_times(void **state)
{
	struct site *site = *state;
	int count = 36000;
	make_files(site, "d", 250, count);
	spy.entries = 0;
	page_through(site, count);
	assert_in_range(spy.entries, 2 * count, 10 * count);
}

static void kept_names_never_hide_a_change(void **state)
{
	struct site *site = *state;
	make_files(site, "d", 4, 5000);
	for (int i = 0; i < 40; i++) {
		spy.whole_seconds = i >= 3;
		/* With fine times it waits until the names are kept. */
		do {
			spy.entries = 0;
			assert_string_equal(site_list(site, "d/-", ""), "");
		} while (spy.entries && !spy.whole_seconds);
		assert_string_equal(site_list(site, "d/-", ""), "");
		if (i % 2)
			assert_ok(site_put(site, "d/-new", "x"));
		else
			site_write(site, "d/-new", "x");
		assert_string_equal(site_list(site, "d/-", ""), "d/-new ");
		assert_int_equal(unlink(site_path(site, "d/-new")), 0);
	}
	spy.whole_seconds = false;
}

static bool after_some_entries(void *context)
{
	(void)context;
	return spy.entries > 100;
}

static void a_listing_can_be_cancelled_within_a_folder(void **state)
{
	struct site *site = *state;
	make_files(site, "d", 4, 3000);
	struct backing_page page;
	spy.entries = 0;
	site->call.cancelled = after_some_entries;
	assert_int_equal(backing_list(site->backing, &site->call,
	                              &(struct backing_listing){.limit = 1}, &page),
	                 STATUS_UNAVAILABLE);
	assert_in_range(spy.entries, 100, 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SITE_TEST(listings_match_a_model),
		SITE_TEST(what_cannot_be_a_key_is_left_out),
		SITE_TEST(a_page_touches_little_beyond_what_it_returns),
		SITE_TEST(paging_reads_a_large_folder_only_a_few_times),
		SITE_TEST(kept_names_never_hide_a_change),
		SITE_TEST(a_listing_can_be_cancelled_within_a_folder),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
