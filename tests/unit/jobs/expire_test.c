#include "unit.h"

#include <pthread.h>
#include <unistd.h>

#include "auth/scratch.h"
#include "base/clock.h"
#include "base/pairs.h"
#include "jobs/expire.h"
#include "store/lifecycle.h"
#include "store/listing.h"
#include "store/writer.h"

#define DAY_MS (UINT64_C(24) * 3600 * 1000)
#define ANY_SIZE .size_above = UINT64_MAX, .size_below = UINT64_MAX
#define RULE(...) ((struct lifecycle_rule){.enabled = true, ANY_SIZE, __VA_ARGS__})

static struct scratch scratch;
static struct store *store;
static struct tier *tier;
static struct bucket bucket;
static struct expire_state passes;
static atomic_bool stopping;

static void make_bucket(struct str name)
{
	assert_int_equal(store_bucket_create(store, name), STATUS_OK);
	assert_int_equal(store_bucket_find(store, name, &scratch.arena, &bucket), STATUS_OK);
}

static int set_up(void **state)
{
	(void)state;
	scratch_begin(&scratch);
	struct problem problem;
	store = store_open(&(struct store_options){&scratch.folder, 1, STORE_MEMORY_MIN}, &problem);
	tier = store ? tier_start(store, NULL, &problem) : NULL;
	if (!store)
		fail_msg("%s", problem.text);
	make_bucket(STR("bucket"));
	stopping = false;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	expire_state_free(&passes);
	tier_stop(tier);
	store_close(store);
	return scratch_end(&scratch);
}

static struct object_name named(const char *key)
{
	return (struct object_name){&bucket, str_from(key)};
}

/* Returns the midnight before the write. */
static uint64_t put(const char *key, size_t size)
{
	struct store_writer *writer;
	struct write_request request = {named(key), TICKET_BACKGROUND, size};
	assert_int_equal(store_writer_open(store, &request, &writer), STATUS_OK);
	while (size) {
		void *space;
		size_t room;
		assert_int_equal(store_writer_space(writer, &space, &room), STATUS_OK);
		memset(space, 'x', room);
		store_writer_advance(writer, room);
		size -= room;
	}
	struct object_info info;
	assert_int_equal(store_writer_commit(writer, &(struct write_commit){0}, &info), STATUS_OK);
	store_writer_close(writer);
	return info.modified_ms / DAY_MS * DAY_MS;
}

static void set_rules(const struct lifecycle_rule *rules, size_t count)
{
	assert_int_equal(store_lifecycle_put(store, &bucket, rules, count), STATUS_OK);
}

static void note_key(const struct list_entry *entry, void *keys)
{
	text_printf(keys, "%.*s ", STR_ARG(entry->key));
}

static void assert_left(bool uploads, const char *expected)
{
	struct text keys = {0};
	bool truncated;
	struct list_request request = {.bucket = &bucket, .limit = 1000};
	assert_int_equal((uploads ? store_list_uploads : store_list_objects)(
				 store, &request, note_key, &keys, &truncated),
	                 STATUS_OK);
	assert_string_equal(text_str(&keys).data, expected);
	text_free(&keys);
}

static void assert_pass_leaves(uint64_t now_ms, const char *objects)
{
	expire_pass(&passes, store, tier, now_ms, &stopping);
	assert_left(false, objects);
}

static uint64_t in_a_year(void)
{
	return (clock_wall_ms() / DAY_MS + 365) * DAY_MS;
}

static void an_object_goes_at_the_midnight_after_its_days(void **state)
{
	(void)state;
	uint64_t day_ms = put("logs/a", 10);
	put("logs", 10);
	put("model", 10);
	set_rules(&RULE(.prefix = STR("logs/"), .expire_days = 3), 1);
	assert_pass_leaves(day_ms + 4 * DAY_MS - 1, "logs logs/a model ");
	assert_pass_leaves(day_ms + 4 * DAY_MS, "logs model ");
}

static void only_enabled_rules_whose_whole_filter_matches_act(void **state)
{
	(void)state;
	struct text tags = {0};
	pairs_append(&tags, STR("keep"), STR("no"));
	struct lifecycle_rule rules[] = {
		RULE(.prefix = STR("t/"), .tags = text_str(&tags), .expire_days = 1),
		RULE(.prefix = STR("s/"), .expire_days = 1),
		RULE(.expire_days = 1),
		RULE(.prefix = STR("s/x/"), .expire_days = 1),
		RULE(.prefix = STR("u"), .abort_days = 1),
	};
	rules[1].size_above = 10;
	rules[2].enabled = false;
	put("s/large", 11);
	put("s/small", 10);
	put("s/x/nested", 1);
	put("t/plain", 1);
	put("t/tagged", 1);
	put("u", 1);
	assert_int_equal(store_set_tags(store, named("t/tagged"), text_str(&tags)), STATUS_OK);
	set_rules(rules, COUNT_OF(rules));
	assert_pass_leaves(in_a_year(), "s/small t/plain u ");
	text_free(&tags);
}

static void a_bucket_without_rules_is_left_alone(void **state)
{
	(void)state;
	put("a", 1);
	set_rules(&RULE(.expire_days = 1), 1);
	struct bucket ruled = bucket;
	make_bucket(STR("other"));
	put("a", 1);
	assert_pass_leaves(in_a_year(), "a ");
	bucket = ruled;
	assert_left(false, "");
}

static void a_bucket_is_scanned_once_a_day_and_when_its_rules_change(void **state)
{
	(void)state;
	uint64_t day_ms = in_a_year();
	set_rules(&RULE(.expire_date_ms = day_ms), 1);
	put("a", 1);
	assert_pass_leaves(day_ms - 1, "a ");
	assert_pass_leaves(day_ms, "");
	put("b", 1);
	assert_pass_leaves(day_ms + 60000, "b ");
	assert_pass_leaves(day_ms + DAY_MS, "");
	put("c", 1);
	set_rules(&RULE(.prefix = STR("c"), .expire_date_ms = day_ms), 1);
	assert_pass_leaves(day_ms + DAY_MS + 60000, "");
}

static void a_clock_that_was_ahead_does_not_suspend_the_rules(void **state)
{
	(void)state;
	set_rules(&RULE(.expire_days = 1), 1);
	assert_pass_leaves(in_a_year(), "");
	assert_pass_leaves(put("a", 1) + 2 * DAY_MS, "");
}

static void a_stopped_pass_deletes_nothing_and_is_made_up_for(void **state)
{
	(void)state;
	put("a", 1);
	set_rules(&RULE(.expire_days = 1), 1);
	stopping = true;
	assert_pass_leaves(in_a_year(), "a ");
	stopping = false;
	assert_pass_leaves(in_a_year(), "");
}

static void a_pass_goes_on_past_slices_that_it_keeps_or_empties(void **state)
{
	(void)state;
	struct lifecycle_rule rule = RULE(.expire_days = 1);
	rule.size_above = 0;
	for (int i = 0; i < 600; i++)
		put(arena_printf(&scratch.arena, "%03d", i).data, i >= 300);
	set_rules(&rule, 1);
	expire_pass(&passes, store, tier, in_a_year(), &stopping);
	struct bucket_usage usage;
	assert_int_equal(store_bucket_usage(store, &bucket, &usage), STATUS_OK);
	assert_int_equal(usage.objects, 300);
	assert_int_equal(usage.bytes, 0);
}

static void *run_pass(void *unused)
{
	expire_pass(&passes, store, tier, in_a_year(), &stopping);
	return unused;
}

/* Holds a change on the commit thread while a pass lists the old object and queues its delete. */
static enum status let_a_pass_begin(const struct object_info *current, const void *argument)
{
	(void)current;
	pthread_t *thread = (pthread_t *)argument;
	if (!*thread && pthread_create(thread, NULL, run_pass, NULL))
		return STATUS_BUSY;
	usleep(200 * 1000);
	return STATUS_OK;
}

static void an_object_replaced_after_it_was_listed_stays(void **state)
{
	(void)state;
	struct lifecycle_rule rule = RULE(.expire_days = 1);
	rule.size_below = 2;
	put("a", 1);
	put("b", 2);
	set_rules(&rule, 1);
	pthread_t thread = 0;
	struct copy_request copy = {named("b"), named("a"),
	                            .target_condition = {let_a_pass_begin, &thread}};
	assert_int_equal(store_copy(store, &copy, &(struct object_info){0}), STATUS_OK);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_left(false, "a b ");
}

static void old_uploads_are_aborted_and_their_objects_stay(void **state)
{
	(void)state;
	put("tmp/a", 1);
	struct upload_info first = {0};
	assert_int_equal(store_upload_create(store, named("tmp/0"), &first), STATUS_OK);
	set_rules(&RULE(.prefix = STR("tmp/"), .abort_days = 7), 1);
	uint64_t due_ms = (first.created_ms / DAY_MS + 8) * DAY_MS;
	expire_pass(&passes, store, tier, due_ms - 1, &stopping);
	assert_left(true, "tmp/0 ");
	expire_pass(&passes, store, tier, due_ms, &stopping);
	assert_left(true, "");

	for (int i = 0; i < 300; i++)
		assert_int_equal(store_upload_create(store, named(i ? "tmp/a" : "z"),
		                                     &(struct upload_info){0}),
		                 STATUS_OK);
	assert_pass_leaves(in_a_year(), "tmp/a ");
	assert_left(true, "z ");
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_object_goes_at_the_midnight_after_its_days),
		TEST(only_enabled_rules_whose_whole_filter_matches_act),
		TEST(a_bucket_without_rules_is_left_alone),
		TEST(a_bucket_is_scanned_once_a_day_and_when_its_rules_change),
		TEST(a_clock_that_was_ahead_does_not_suspend_the_rules),
		TEST(a_stopped_pass_deletes_nothing_and_is_made_up_for),
		TEST(a_pass_goes_on_past_slices_that_it_keeps_or_empties),
		TEST(an_object_replaced_after_it_was_listed_stays),
		TEST(old_uploads_are_aborted_and_their_objects_stay),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
