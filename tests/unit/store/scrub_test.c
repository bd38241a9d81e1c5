#include "store/fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "store/backup.h"
#include "store/health.h"
#include "store/scrub.h"
#include "telemetry/telemetry.h"

static const struct content large = {1, 9 * MIB}, small = {2, 5000};

/* Returns the bytes that it verified. */
static uint64_t scrub_steps(struct fixture *fixture, size_t steps)
{
	uint64_t before = telemetry_counter(COUNTER_SCRUBBED_BYTES);
	struct scrub scrub;
	scrub_open(&scrub, fixture->store);
	while (steps-- && scrub_step(&scrub))
		;
	assert_int_equal(scrub_save(&scrub), STATUS_OK);
	scrub_close(&scrub);
	return telemetry_counter(COUNTER_SCRUBBED_BYTES) - before;
}

static void expect_damaged(struct fixture *fixture, const char *key)
{
	struct damage_report report;
	size_t total;
	assert_int_equal(store_report_damage(fixture->store, &fixture->arena, &report, 1, &total),
	                 0);
	assert_int_equal(total, key != NULL);
	if (key)
		assert_string_equal(report.key.data, key);
}

static void a_pass_goes_on_after_a_restart_and_reads_each_byte_once(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(store_bucket_create(fixture->store, STR("an-empty-one")), STATUS_OK);
	assert_int_equal(fixture_put(fixture, "a", small) | fixture_put(fixture, "b", large) |
	                         fixture_put(fixture, "c", (struct content){0}) |
	                         fixture_put(fixture, "d", small),
	                 0);
	uint64_t first = scrub_steps(fixture, 2);
	assert_in_range(first, small.size + 1, large.size);
	assert_int_equal(store_scrubbed_ms(fixture->store), 0);
	fixture_reopen(fixture);
	assert_int_equal(first + scrub_steps(fixture, SIZE_MAX), large.size + 2 * small.size);
	assert_int_not_equal(store_scrubbed_ms(fixture->store), 0);
	expect_damaged(fixture, NULL);
}

static void an_object_replaced_in_mid_scrub_is_read_from_its_start(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(fixture_put(fixture, "key", large), STATUS_OK);
	scrub_steps(fixture, 1);
	assert_int_equal(fixture_put(fixture, "key", large), STATUS_OK);
	assert_int_equal(scrub_steps(fixture, SIZE_MAX), large.size);
}

static void damage_is_found_behind_the_cache_and_listed_until_it_is_gone(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(fixture_put(fixture, "key", small) | fixture_verify(fixture, "key", small),
	                 0);
	struct file_census pack = fixture_count_files(fixture, "packs");
	flip_byte(pack.last_path, 100);
	scrub_steps(fixture, SIZE_MAX);
	expect_damaged(fixture, "key");
	fixture_reopen(fixture);
	expect_damaged(fixture, "key");

	flip_byte(pack.last_path, 100);
	scrub_steps(fixture, SIZE_MAX);
	expect_damaged(fixture, NULL);

	flip_byte(pack.last_path, 100);
	assert_int_equal(fixture_verify(fixture, "key", small), STATUS_DAMAGED);
	expect_damaged(fixture, "key");
	assert_int_equal(fixture_put(fixture, "key", small), STATUS_OK);
	expect_damaged(fixture, NULL);
}

static void a_copy_of_the_index_is_never_served_as_it_is(void **state)
{
	struct fixture *fixture = *state;
	struct problem problem;
	assert_int_equal(store_copy_index(fixture->store), STATUS_OK);
	fixture_close(fixture);
	struct str copy =
		arena_printf(&fixture->arena, "%s/index-copy/data.mdb", fixture->paths[1]);
	struct str index = arena_printf(&fixture->arena, "%s/index/data.mdb", fixture->paths[0]);
	assert_int_equal(rename(copy.data, index.data), 0);
	assert_null(store_open(&fixture->options, &problem));
	assert_non_null(strstr(problem.text, "it is a copy"));
}

/* Flips a byte at `distance` from the key, in each of the index's pages that has it. */
static void damage_record_and_go_on(struct fixture *fixture, ptrdiff_t distance)
{
	static char bytes[MIB];
	assert_int_equal(fixture_put(fixture, "the-damaged-key", small) |
	                         fixture_put(fixture, "other", small),
	                 0);
	fixture_close(fixture);
	const char *path =
		arena_printf(&fixture->arena, "%s/index/data.mdb", fixture->paths[0]).data;
	int file = open(path, O_RDONLY);
	struct str rest = {bytes, (size_t)read(file, bytes, sizeof(bytes))};
	close(file);
	for (ptrdiff_t at; (at = str_find(rest, STR("the-damaged-key"))) >= 0;
	     rest = str_skip(rest, (size_t)at + 1))
		flip_byte(path, (uint64_t)(rest.data - bytes + at + distance));

	fixture_open(fixture);
	assert_int_equal(fixture_verify(fixture, "the-damaged-key", small), STATUS_DAMAGED);
	assert_int_equal(fixture_verify(fixture, "other", small), STATUS_OK);
	assert_int_equal(store_copy_index(fixture->store), STATUS_DAMAGED);
	scrub_steps(fixture, SIZE_MAX);
	expect_damaged(fixture, "the-damaged-key");
}

static void a_damaged_record_is_an_error_and_never_replaces_a_good_copy(void **state)
{
	struct fixture *fixture = *state;
	damage_record_and_go_on(fixture, 24);
	assert_int_equal(fixture_delete(fixture, "the-damaged-key"), STATUS_OK);
	assert_int_equal(store_copy_index(fixture->store), STATUS_OK);
}

static void a_record_whose_length_leads_past_the_file_is_no_crash(void **state)
{
	/* LMDB's node has the third byte of its length 14 bytes before our name. */
	damage_record_and_go_on(*state, -14);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(a_pass_goes_on_after_a_restart_and_reads_each_byte_once),
		FIXTURE_TEST(an_object_replaced_in_mid_scrub_is_read_from_its_start),
		FIXTURE_TEST(damage_is_found_behind_the_cache_and_listed_until_it_is_gone),
		FIXTURE_TEST(a_record_whose_length_leads_past_the_file_is_no_crash),
		FIXTURE_TEST(a_copy_of_the_index_is_never_served_as_it_is),
		FIXTURE_TEST(a_damaged_record_is_an_error_and_never_replaces_a_good_copy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
