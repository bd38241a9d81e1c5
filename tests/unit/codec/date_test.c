#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <time.h>

#include "codec/date.h"

#define EXAMPLE_MS UINT64_C(784111777000)

static void assert_parses(bool (*parse)(struct str, uint64_t *), const char *text,
                          uint64_t expected_ms)
{
	uint64_t time_ms = 1;
	assert_true(parse(str_from(text), &time_ms));
	assert_int_equal(time_ms, expected_ms);
}

static void dates_agree_with_the_c_library_and_read_back(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 60000; round++) {
		/* Every day until the 2100s, then any time until the year 9999. */
		uint64_t seconds = round < 50000 ? round * 86399 : mix_u64(round) % 253402300800;
		struct tm parts;
		char expected[64];
		gmtime_r(&(time_t){(time_t)seconds}, &parts);

		struct date_text date = date_format_http(seconds * 1000 + 999);
		strftime(expected, sizeof(expected), "%a, %d %b %Y %H:%M:%S GMT", &parts);
		assert_string_equal(date.text, expected);
		assert_parses(date_parse_http, date.text, seconds * 1000);

		date = date_format_iso(seconds * 1000 + 42);
		strftime(expected, sizeof(expected), "%Y-%m-%dT%H:%M:%S.042Z", &parts);
		assert_string_equal(date.text, expected);
		assert_parses(date_parse_iso, date.text, seconds * 1000 + 42);

		date = date_format_compact(seconds * 1000);
		strftime(expected, sizeof(expected), "%Y%m%dT%H%M%SZ", &parts);
		assert_string_equal(date.text, expected);
		assert_parses(date_parse_compact, date.text, seconds * 1000);
	}
}

static void the_forms_that_clients_send_are_understood(void **state)
{
	(void)state;
	assert_parses(date_parse_http, "Sunday, 06-Nov-94 08:49:37 GMT", EXAMPLE_MS);
	assert_parses(date_parse_http, "Sun Nov  6 08:49:37 1994", EXAMPLE_MS);
	assert_parses(date_parse_http, "Sun, 6 Nov 1994 08:49:37 -0000", EXAMPLE_MS);
	assert_parses(date_parse_iso, "1994-11-06T08:49:37Z", EXAMPLE_MS);
	assert_parses(date_parse_iso, "1994-11-06T10:19:37.123456+01:30", EXAMPLE_MS + 123);
}

static void times_beyond_either_end_are_clamped(void **state)
{
	(void)state;
	assert_parses(date_parse_http, "Mon, 01 Jan 0001 00:00:00 GMT", 0);
	struct date_text date = date_format_iso(UINT64_MAX);
	assert_string_equal(date.text, "9999-12-31T23:59:59.999Z");
}

static void a_date_past_the_last_year_reads_as_its_end(void **state)
{
	(void)state;
	assert_parses(date_parse_iso, "9999-12-31T23:59:60Z", 253402300799999);
	assert_parses(date_parse_iso, "9999-12-31T23:00:00-01:00", 253402300799999);
}

static void impossible_and_cut_dates_are_refused(void **state)
{
	(void)state;
	uint64_t time_ms;
	assert_false(date_parse_compact(STR("21000229T000000Z"), &time_ms));
	assert_false(date_parse_compact(STR("20241301T000000Z"), &time_ms));
	assert_false(date_parse_compact(STR("20240100T000000Z"), &time_ms));
	assert_false(date_parse_compact(STR("20240101T240000Z"), &time_ms));
	assert_false(date_parse_compact(STR("20240101T000000Zx"), &time_ms));
	assert_false(date_parse_iso(STR("1994-11-06T08:49:37.Z"), &time_ms));
	assert_false(date_parse_http(STR_NONE, &time_ms));
	struct str http = STR("Sun, 06 Nov 1994 08:49:37 GMT"), iso = STR("1994-11-06T08:49:37Z");
	for (size_t size = 0; size < http.size; size++)
		assert_false(date_parse_http(str_head(http, size), &time_ms));
	for (size_t size = 0; size < iso.size; size++)
		assert_false(date_parse_iso(str_head(iso, size), &time_ms));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dates_agree_with_the_c_library_and_read_back),
		cmocka_unit_test(the_forms_that_clients_send_are_understood),
		cmocka_unit_test(times_beyond_either_end_are_clamped),
		cmocka_unit_test(a_date_past_the_last_year_reads_as_its_end),
		cmocka_unit_test(impossible_and_cut_dates_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
