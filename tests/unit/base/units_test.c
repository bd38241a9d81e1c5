#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"

struct example {
	const char *text;
	uint64_t value;
};

static void sizes_read_as_people_type_them(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"0", 0},
		{"4096", 4096},
		{"512MiB", 512 * MIB},
		{"1.5 GB", 1500000000},
		{"64m", 64 * MIB},
		{" 2 Gi\r\n", 2 * GIB},
		{"1kb", 1000},
		{".5tib", TIB / 2},
		{"10 bytes", 10},
		{"0.1K", 102},
		{"18446744073709551615", UINT64_MAX},
	};
	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		uint64_t bytes = 1;
		assert_true(units_parse_size(str_from(examples[i].text), &bytes));
		assert_int_equal(bytes, examples[i].value);
	}
}

static void doubtful_sizes_are_refused(void **state)
{
	(void)state;
	static const char *const texts[] = {
		NULL,      "",
		".",       "MiB",
		"-1",      "1.5",
		"1,5G",    "1.2.3M",
		"1e3",     "1 2",
		"5 iB",    "5 MiBs",
		"16EiB",   "18446744073709551616",
		"0.0001K", "0.00000000000000000000001G",
	};
	uint64_t bytes;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_false(units_parse_size(str_from(texts[i]), &bytes));
}

static void durations_read_as_people_type_them(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"250ms", 250},       {"30s", 30000},      {"30", 30000},
		{"0.25", 250},        {"5 min", 300000},   {"5M", 300000},
		{"2 Hours", 7200000}, {"1.5d", 129600000}, {"1w", 604800000},
	};
	uint64_t duration_ms;
	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		assert_true(units_parse_duration(str_from(examples[i].text), &duration_ms));
		assert_int_equal(duration_ms, examples[i].value);
	}
	assert_false(units_parse_duration(STR("5 months"), &duration_ms));
	assert_false(units_parse_duration(STR("0.1ms"), &duration_ms));
	assert_false(units_parse_duration(STR("99999999999999999d"), &duration_ms));
}

static void sizes_print_in_the_largest_unit_that_fits(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"0 B", 0},         {"1023 B", 1023},         {"1 KiB", 1024},
		{"1 MiB", MIB - 1}, {"1.5 GiB", 3 * GIB / 2}, {"16 EiB", UINT64_MAX},
	};
	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		struct units_text size = units_format_size(examples[i].value);
		assert_string_equal(size.text, examples[i].text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_read_as_people_type_them),
		cmocka_unit_test(doubtful_sizes_are_refused),
		cmocka_unit_test(durations_read_as_people_type_them),
		cmocka_unit_test(sizes_print_in_the_largest_unit_that_fits),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
