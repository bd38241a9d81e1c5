#include "unit.h"

#include "auth/scratch.h"
#include "store/lifecycle.h"
#include "store/object.h"

#define DAY_MS (UINT64_C(24) * 3600 * 1000)
#define TAG_A "\0\1a\0\0\0\0011"
#define TAG_B "\0\1b\0\0\0\0"

static struct scratch scratch;
static struct store *store;
static struct bucket bucket;
static struct lifecycle_rule *rules;
static size_t count;

/* Version 1 of the document, with one rule. These bytes must open forever. */
static const struct str first_format = STR_INIT("\1"
                                                "\0\1"
                                                "\3"
                                                "\0\2id"
                                                "\0\2p/"
                                                "\0\0\0\x08" TAG_A "\0\0\0\0\0\0\0\5"
                                                "\xff\xff\xff\xff\xff\xff\xff\xff"
                                                "\0\0\0\6"
                                                "\0\0\0\0\0\0\0\7"
                                                "\0\0\0\x08"
                                                "\0\0\0\7" TAG_B);

static int set_up(void **state)
{
	(void)state;
	scratch_begin(&scratch);
	struct problem problem;
	store = store_open(&(struct store_options){&scratch.folder, 1, STORE_MEMORY_MIN}, &problem);
	if (!store)
		fail_msg("%s", problem.text);
	assert_int_equal(store_bucket_create(store, STR("bucket")), STATUS_OK);
	return store_bucket_find(store, STR("bucket"), &scratch.arena, &bucket);
}

static int tear_down(void **state)
{
	(void)state;
	store_close(store);
	return scratch_end(&scratch);
}

static enum status get(void)
{
	return store_lifecycle_get(store, &bucket, &scratch.arena, &rules, &count);
}

static enum status get_from(struct str document)
{
	assert_int_equal(store_bucket_put_document(store, &bucket, STR("lifecycle"), document), 0);
	return get();
}

static void the_first_format_opens_and_is_written_the_same(void **state)
{
	(void)state;
	assert_int_equal(get_from(first_format), STATUS_OK);
	assert_int_equal(count, 1);
	assert_true(rules->enabled && rules->legacy_prefix);
	assert_true(str_equal(rules->id, STR("id")) && str_equal(rules->prefix, STR("p/")));
	assert_true(str_equal(rules->tags, STR(TAG_A)) && str_equal(rules->inert, STR(TAG_B)));
	assert_true(rules->size_above == 5 && rules->size_below == UINT64_MAX);
	assert_true(rules->expire_days == 6 && rules->expire_date_ms == 7 &&
	            rules->abort_days == 8);

	assert_int_equal(store_lifecycle_put(store, &bucket, NULL, 0), STATUS_OK);
	assert_int_equal(get(), STATUS_NOT_FOUND);
	assert_int_equal(store_lifecycle_put(store, &bucket, rules, 1), STATUS_OK);
	struct str stored;
	assert_int_equal(store_bucket_get_document(store, &bucket, STR("lifecycle"), &scratch.arena,
	                                           &stored),
	                 0);
	assert_true(str_equal(stored, first_format));
}

static void a_document_that_is_not_wholly_understood_gives_no_rules(void **state)
{
	(void)state;
	for (size_t size = 1; size < first_format.size; size++)
		assert_int_equal(get_from(str_head(first_format, size)), STATUS_DAMAGED);
	/* The version, the flags, and the length of a tag's name. */
	static const size_t places[] = {0, 3, 17};
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		struct str changed = arena_copy(&scratch.arena, first_format);
		((char *)changed.data)[places[i]] = 0x43;
		assert_int_equal(get_from(changed), STATUS_DAMAGED);
	}
}

static void rules_that_do_not_fit_leave_the_old_ones(void **state)
{
	(void)state;
	static const char prefix[store_key_size_max];
	struct lifecycle_rule *many = must_calloc(lifecycle_rules_max + 1, sizeof(*many));
	assert_int_equal(store_lifecycle_put(store, &bucket, many, lifecycle_rules_max), STATUS_OK);
	assert_int_equal(store_lifecycle_put(store, &bucket, many, lifecycle_rules_max + 1),
	                 STATUS_TOO_LARGE);
	for (size_t i = 0; i < 500; i++)
		many[i].prefix = (struct str){prefix, sizeof(prefix)};
	assert_int_equal(store_lifecycle_put(store, &bucket, many, 500), STATUS_TOO_LARGE);
	assert_int_equal(get(), STATUS_OK);
	assert_int_equal(count, lifecycle_rules_max);
	free(many);
}

static void days_are_rounded_up_to_the_next_midnight(void **state)
{
	(void)state;
	struct lifecycle_rule rule = {.enabled = true,
	                              .size_above = UINT64_MAX,
	                              .size_below = UINT64_MAX,
	                              .expire_days = 3,
	                              .abort_days = 1};
	struct object_info object = {.modified_ms = 15 * DAY_MS};
	assert_int_equal(lifecycle_expiry_ms(&rule, STR("a"), &object), 19 * DAY_MS);
	object.modified_ms = 16 * DAY_MS - 1;
	assert_int_equal(lifecycle_expiry_ms(&rule, STR("a"), &object), 19 * DAY_MS);
	assert_int_equal(lifecycle_abort_ms(&rule, STR("a"), 15 * DAY_MS + 1), 17 * DAY_MS);
	rule.expire_days = UINT32_MAX;
	assert_int_equal(lifecycle_expiry_ms(&rule, STR("a"), &object),
	                 (UINT32_MAX + UINT64_C(16)) * DAY_MS);
}

static void a_filter_needs_every_tag_and_excludes_its_bounds(void **state)
{
	(void)state;
	struct lifecycle_rule rule = {.enabled = true,
	                              .tags = STR(TAG_A TAG_B),
	                              .size_above = 1,
	                              .size_below = 3,
	                              .expire_date_ms = DAY_MS,
	                              .abort_days = 1};
	struct object_info object = {.attributes.tags = STR(TAG_B TAG_A)};
	for (object.size = 1; object.size <= 3; object.size++)
		assert_int_equal(lifecycle_expiry_ms(&rule, STR("a"), &object),
		                 object.size == 2 ? DAY_MS : 0);
	object = (struct object_info){.size = 2, .attributes.tags = STR(TAG_A)};
	assert_int_equal(lifecycle_expiry_ms(&rule, STR("a"), &object), 0);
	assert_int_equal(lifecycle_abort_ms(&rule, STR("a"), 0), 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_first_format_opens_and_is_written_the_same),
		TEST(a_document_that_is_not_wholly_understood_gives_no_rules),
		TEST(rules_that_do_not_fit_leave_the_old_ones),
		cmocka_unit_test(days_are_rounded_up_to_the_next_midnight),
		cmocka_unit_test(a_filter_needs_every_tag_and_excludes_its_bounds),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
