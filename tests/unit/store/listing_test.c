/* Listings against a sorted array, with keys that cross the index's segment boundaries. */
#include "store/fixture.h"

#include <stdlib.h>

#include "store/names.h"

enum {
	key_count = 300
};

static char *keys[key_count];

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Mostly one letter, so that keys share long prefixes, and varied near each boundary. */
static char *random_key(uint64_t *seed)
{
	size_t size = min_u64(random_below(seed, 4) * name_segment_size + 4, store_key_size_max) -
	              random_below(seed, 4) * (1 + random_below(seed, 2));
	size = size && size <= store_key_size_max ? size : 1;
	char *key = must_calloc(size + 1, 1);
	for (size_t i = 0; i < size; i++) {
		bool varied = (i + 2) % name_segment_size < 5 || i + 2 > store_key_size_max;
		key[i] = varied && !random_below(seed, 3) ? "/\x01z\xff"[random_below(seed, 4)]
		                                          : 'k';
	}
	return key;
}

struct page {
	struct text all;
	char *last;
};

static void collect(const struct list_entry *entry, void *context)
{
	struct page *page = context;
	text_printf(&page->all, "%c%.*s\n", entry->object ? 'o' : 'p', STR_ARG(entry->key));
	free(page->last);
	page->last = str_duplicate(entry->key);
}

static void list_by_hand(const struct list_request *request, struct page *page)
{
	for (size_t i = 0; i < key_count; i++) {
		struct str key = str_from(keys[i]);
		if (!keys[i] || !str_starts_with(key, request->prefix))
			continue;
		ptrdiff_t at =
			request->delimiter.size
				? str_find(str_skip(key, request->prefix.size), request->delimiter)
				: -1;
		struct list_entry entry = {key, at < 0 ? &(struct object_info){0} : NULL};
		if (at >= 0)
			entry.key = str_head(key, request->prefix.size + (size_t)at +
			                                  request->delimiter.size);
		if (str_compare(entry.key, page->last ? str_from(page->last) : request->after) > 0)
			collect(&entry, page);
	}
}

static void compare_listings(struct fixture *fixture, uint64_t *seed)
{
	static const struct str delimiters[] = {STR_INIT(""), STR_INIT("/"), STR_INIT("k\xff")};
	char *prefix = random_key(seed), *after = random_key(seed);
	struct list_request request = {
		&fixture->bucket,
		str_head(str_from(prefix), random_below(seed, 1100) >> random_below(seed, 11)),
		delimiters[random_below(seed, 3)],
		random_below(seed, 2) ? str_from(after) : STR(""),
		.limit = 1 + random_below(seed, 40)};
	struct page expected = {0}, listed = {0};
	list_by_hand(&request, &expected);
	char *marker = NULL;
	for (bool truncated = true; truncated; request.after = str_from(marker)) {
		assert_int_equal(
			store_list_objects(fixture->store, &request, collect, &listed, &truncated),
			0);
		free(marker);
		marker = str_duplicate(str_from(listed.last));
	}
	assert_true(str_equal(text_str(&listed.all), text_str(&expected.all)));
	void *spent[] = {prefix,        after,           marker,     expected.all.data,
	                 expected.last, listed.all.data, listed.last};
	for (size_t i = 0; i < COUNT_OF(spent); i++)
		free(spent[i]);
}

static void pages_match_a_sorted_array_while_keys_come_and_go(void **state)
{
	struct fixture *fixture = *state;
	uint64_t seed = 42;
	for (size_t i = 0; i < key_count; i++) {
		keys[i] = random_key(&seed);
		assert_int_equal(fixture_put(fixture, keys[i], (struct content){0}), STATUS_OK);
	}
	qsort(keys, key_count, sizeof(*keys), compare_keys);
	for (size_t step = 0; step < key_count; step++) {
		compare_listings(fixture, &seed);
		char *gone = keys[step * 7 % key_count];
		keys[step * 7 % key_count] = NULL;
		bool twin = false;
		for (size_t i = 0; i < key_count; i++)
			twin |= keys[i] && !strcmp(keys[i], gone);
		if (!twin)
			assert_int_equal(fixture_delete(fixture, gone), STATUS_OK);
		free(gone);
	}
	fixture_expect_nothing_stored(fixture);
}

static void note_upload(const struct list_entry *entry, void *context)
{
	*(uint64_t *)context = entry->upload->id;
}

static void uploads_list_by_key_then_age_and_go_with_their_bucket(void **state)
{
	struct fixture *fixture = *state;
	static char longest[store_key_size_max + 1];
	memset(longest, 'z', store_key_size_max);
	const char *names[] = {"a", "a", "a\x01", longest, longest};
	struct upload_info uploads[COUNT_OF(names)] = {0};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_int_equal(store_upload_create(fixture->store,
		                                     fixture_name(fixture, names[i]), &uploads[i]),
		                 0);
	struct list_request request = {&fixture->bucket, .limit = 1};
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		bool truncated;
		uint64_t id;
		assert_int_equal(
			store_list_uploads(fixture->store, &request, note_upload, &id, &truncated),
			0);
		assert_int_equal(id, uploads[i].id);
		assert_int_equal(truncated, i + 1 < COUNT_OF(names));
		request.after = str_from(names[i]);
		request.after_upload_id = id;
	}

	assert_int_equal(fixture_put_part(fixture, "a", uploads[0].id, (struct content){1, 2 * MIB},
	                                  &(struct part_choice){1}),
	                 0);
	assert_int_equal(store_bucket_delete(fixture->store, STR("bucket")), STATUS_OK);
	assert_int_equal(store_bucket_create(fixture->store, STR("bucket")), STATUS_OK);
	assert_int_equal(fixture_put(fixture, "late", (struct content){1, 1}), STATUS_NO_BUCKET);
	fixture_expect_nothing_stored(fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(pages_match_a_sorted_array_while_keys_come_and_go),
		FIXTURE_TEST(uploads_list_by_key_then_age_and_go_with_their_bucket),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
