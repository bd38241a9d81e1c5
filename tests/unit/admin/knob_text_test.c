#include "admin/knob_text.h"

#include "unit.h"

static void values_are_read_as_people_type_them(void **state)
{
	(void)state;
	static const struct {
		const char *name, *text;
		enum knob knob;
		uint64_t value;
	} cases[] = {
		{"readahead_bytes", "8MiB", KNOB_READAHEAD_BYTES, 8 * MIB},
		{" Readahead-Bytes ", " 1.5 mb\r\n", KNOB_READAHEAD_BYTES, 1500000},
		{"readahead_bytes", "0", KNOB_READAHEAD_BYTES, 0},
		{"scrub_bytes_per_second", "4 MiB/s", KNOB_SCRUB_BYTES_PER_SECOND, 4 * MIB},
		{"dirty_share_percent", "40 %", KNOB_DIRTY_SHARE_PERCENT, 40},
		{"lustre_stripe_count", "1,000", KNOB_LUSTRE_STRIPE_COUNT, 1000},
		{"cache_lease_ms", "3000", KNOB_CACHE_LEASE_MS, 3000},
		{"cache_lease_ms", "2.5s", KNOB_CACHE_LEASE_MS, 2500},
		{"time_slice_us", "250", KNOB_TIME_SLICE_US, 250},
		{"time_slice_us", "250 US", KNOB_TIME_SLICE_US, 250},
		{"time_slice_us", "2ms", KNOB_TIME_SLICE_US, 2000},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct knob_values knobs = {0};
		struct problem problem;
		if (!knob_text_parse(str_from(cases[i].name), str_from(cases[i].text), &knobs,
		                     &problem))
			fail_msg("%s: %s", cases[i].text, problem.text);
		assert_int_equal(knobs.given, UINT64_C(1) << cases[i].knob);
		assert_int_equal(knobs.values[cases[i].knob], cases[i].value);
	}
}

static void a_refusal_names_the_range_or_the_nearest_knob(void **state)
{
	(void)state;
	static const char *const cases[][3] = {
		{"readahead", "1MiB", "the nearest one is readahead_bytes"},
		{"", "1", "there is no knob"},
		{"stripe_bytes", "8", "a size from 1 MiB to 64 MiB"},
		{"stripe_bytes", "99999999999999999999999", "a size from"},
		{"upload_concurrency", "0", "from 1 to 32"},
		{"upload_concurrency", "33", "from 1 to 32"},
		{"upload_concurrency", "-1", "from 1 to 32"},
		{"upload_concurrency", "2.5", "a whole number"},
		{"upload_concurrency", "4%", "a whole number"},
		{"save_room_percent", "", "from 0 to 50"},
		{"time_slice_us", "1.5ms", "from 20 us to 10000 us"},
		{"serving_slack_us", "200000000000d", "from 0 us"},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct knob_values knobs = {0};
		struct problem problem = {0};
		if (knob_text_parse(str_from(cases[i][0]), str_from(cases[i][1]), &knobs,
		                    &problem) ||
		    !strstr(problem.text, cases[i][2]))
			fail_msg("%s=%s: %s", cases[i][0], cases[i][1], problem.text);
		assert_int_equal(knobs.given, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_read_as_people_type_them),
		cmocka_unit_test(a_refusal_names_the_range_or_the_nearest_knob),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
