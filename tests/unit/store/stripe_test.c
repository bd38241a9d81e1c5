/* Which drives get the blobs of an object or an upload. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "store/fixture.h"
#include "store/internal.h"
#include "store/upload.h"
#include "telemetry/knobs.h"

enum {
	drive_count = 8
};

struct spread {
	size_t blobs[drive_count];
};

static int setup(void **state)
{
	struct fixture *fixture = *state = must_calloc(1, sizeof(*fixture));
	fixture_prepare(fixture, drive_count);
	fixture_open(fixture);
	return 0;
}

#define STRIPE_TEST(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

static struct spread spread_of(const struct fixture *fixture)
{
	struct spread spread;
	for (size_t i = 0; i < drive_count; i++) {
		char pattern[128];
		glob_t found = {0};
		snprintf(pattern, sizeof(pattern), "%s/blobs/*/*", fixture->paths[i]);
		glob(pattern, 0, NULL, &found);
		spread.blobs[i] = found.gl_pathc;
		globfree(&found);
	}
	return spread;
}

/* That so many drives got `blobs` each since `before`, and the others none. */
static void expect_spread(const struct fixture *fixture, struct spread before, size_t drives,
                          size_t blobs)
{
	struct spread now = spread_of(fixture);
	size_t used = 0;
	for (size_t i = 0; i < drive_count; i++) {
		if (now.blobs[i] == before.blobs[i])
			continue;
		assert_int_equal(now.blobs[i] - before.blobs[i], blobs);
		used++;
	}
	assert_int_equal(used, drives);
}

static void put_small_objects(struct fixture *fixture, uint64_t count)
{
	while (count--)
		assert_int_equal(fixture_put(fixture, "small", (struct content){1, 99}), STATUS_OK);
}

/* With other writes between the parts. */
static void upload_parts(struct fixture *fixture, uint32_t count, uint64_t part_size)
{
	struct upload_info upload = {0};
	assert_int_equal(store_upload_create(fixture->store, fixture_name(fixture, "k"), &upload),
	                 STATUS_OK);
	for (uint32_t number = count; number; number--) {
		put_small_objects(fixture, number % 3);
		assert_int_equal(fixture_put_part(fixture, "k", upload.id,
		                                  (struct content){number, part_size},
		                                  &(struct part_choice){number}),
		                 STATUS_OK);
	}
}

static void an_object_lies_evenly_on_as_many_drives_as_the_knob_says(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {1, 16 * MIB};
	static const char *const keys[] = {"1", "2", "4", "8", "16"};
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		size_t count = (size_t)1 << i, drives = min_u64(count, drive_count);
		struct spread before = spread_of(fixture);
		knob_set(KNOB_STRIPE_COUNT, count);
		assert_int_equal(fixture_put(fixture, keys[i], content), STATUS_OK);
		expect_spread(fixture, before, drives, 16 / drives);
		assert_int_equal(fixture_verify(fixture, keys[i], content), STATUS_OK);
	}
}

static void the_parts_of_an_upload_share_its_drives_evenly(void **state)
{
	struct fixture *fixture = *state;
	static const struct {
		uint64_t count, stripe_mib, blobs_each;
	} cases[] = {{8, 8, 1}, {8, 2, 2}, {8, 1, 3}, {4, 2, 4}, {1, 2, 16}};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct spread before = spread_of(fixture);
		knob_set(KNOB_STRIPE_COUNT, cases[i].count);
		knob_set(KNOB_STRIPE_BYTES, cases[i].stripe_mib * MIB);
		upload_parts(fixture, 8, 2 * MIB + 1);
		expect_spread(fixture, before, cases[i].count, cases[i].blobs_each);
	}
}

static void objects_and_uploads_begin_on_one_drive_after_another(void **state)
{
	struct fixture *fixture = *state;
	knob_set(KNOB_STRIPE_COUNT, 1);
	for (size_t i = 0; i < drive_count / 2; i++) {
		upload_parts(fixture, 2, MIB);
		assert_int_equal(fixture_put(fixture, "k", (struct content){1, 2 * MIB}),
		                 STATUS_OK);
	}
	expect_spread(fixture, (struct spread){0}, drive_count, 2);
}

static void a_drive_that_has_failed_is_passed_over(void **state)
{
	struct fixture *fixture = *state;
	knob_set(KNOB_STRIPE_COUNT, 1);
	fixture->store->drives[3].drive->last_fault_ms = clock_steady_ms();
	for (size_t i = 0; i < 4; i++)
		upload_parts(fixture, 1, MIB);
	expect_spread(fixture, (struct spread){0}, 4, 1);
	assert_int_equal(spread_of(fixture).blobs[3], 0);
}

static void wide_writes_share_a_budget_of_files_and_go_on_without_it(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {1, 16 * MIB};
	fixture->options.stripe_files_max = 10;
	fixture_reopen(fixture);
	struct write_request request = {fixture_name(fixture, "held"), .size = content.size};
	struct store_writer *writers[2];
	static const size_t left_after[] = {10 - (drive_count - 1), 0};
	for (size_t i = 0; i < COUNT_OF(writers); i++) {
		assert_int_equal(store_writer_open(fixture->store, &request, &writers[i]),
		                 STATUS_OK);
		assert_int_equal(fixture->store->stripe_files_left, left_after[i]);
	}

	struct spread before = spread_of(fixture);
	assert_int_equal(fixture_put(fixture, "k", content), STATUS_OK);
	expect_spread(fixture, before, drive_count, 2);
	assert_int_equal(fixture_verify(fixture, "k", content), STATUS_OK);
	for (size_t i = 0; i < COUNT_OF(writers); i++)
		store_writer_close(writers[i]);
	assert_int_equal(fixture->store->stripe_files_left, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STRIPE_TEST(an_object_lies_evenly_on_as_many_drives_as_the_knob_says),
		STRIPE_TEST(the_parts_of_an_upload_share_its_drives_evenly),
		STRIPE_TEST(objects_and_uploads_begin_on_one_drive_after_another),
		STRIPE_TEST(a_drive_that_has_failed_is_passed_over),
		STRIPE_TEST(wide_writes_share_a_budget_of_files_and_go_on_without_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
