#include "unit.h"

#include <math.h>

#include "base/amounts.h"

struct example {
	enum amount_kind kind;
	const char *text;
	double value;
};

static void amounts_read_as_people_type_them(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{AMOUNT_COUNT, "70B", 70e9},
		{AMOUNT_COUNT, " 70 b\r\n", 70e9},
		{AMOUNT_COUNT, "70e9", 70e9},
		{AMOUNT_COUNT, "7E+10", 70e9},
		{AMOUNT_COUNT, "1.5 Trillion", 1.5e12},
		{AMOUNT_COUNT, "135M", 135e6},
		{AMOUNT_COUNT, "70,000,000,000", 70e9},
		{AMOUNT_COUNT, "2k/s", 2000},
		{AMOUNT_BYTES, "500 kB", 500e3},
		{AMOUNT_BYTES, "500KB", 500e3},
		{AMOUNT_BYTES, "1.5GiB", 1.5 * GIB},
		{AMOUNT_BYTES, "5e5", 500e3},
		{AMOUNT_BYTES, "2EB", 2e18},
		{AMOUNT_BYTES, ".5 bytes", 0.5},
		{AMOUNT_BANDWIDTH, "10GB/s", 10e9},
		{AMOUNT_BANDWIDTH, "10 gb/s", 10e9},
		{AMOUNT_BANDWIDTH, "10GBps", 10e9},
		{AMOUNT_BANDWIDTH, "10 GB/sec", 10e9},
		{AMOUNT_BANDWIDTH, "80Gbit/s", 10e9},
		{AMOUNT_BANDWIDTH, "80 gbits/sec", 10e9},
		{AMOUNT_BANDWIDTH, "80Gb/s", 10e9},
		{AMOUNT_BANDWIDTH, "80gbps", 10e9},
		{AMOUNT_BANDWIDTH, "100GbE", 12.5e9},
		{AMOUNT_BANDWIDTH, "8Gibit/s", GIB},
		{AMOUNT_BANDWIDTH, "2GiB/s", 2.0 * GIB},
		{AMOUNT_BANDWIDTH, "1e10", 10e9},
		{AMOUNT_SECONDS, "30m", 1800},
		{AMOUNT_SECONDS, "0.5h", 1800},
		{AMOUNT_SECONDS, "30 MIN", 1800},
		{AMOUNT_SECONDS, "1800", 1800},
		{AMOUNT_SECONDS, "1h 30min", 5400},
		{AMOUNT_SECONDS, "2.5ms", 0.0025},
		{AMOUNT_SECONDS, "500us", 0.0005},
		{AMOUNT_SECONDS, "500 \u00b5s", 0.0005},
		{AMOUNT_SECONDS, "2 years", 2 * 365.25 * 86400},
		{AMOUNT_MONEY, "$2.50/h", 2.5},
		{AMOUNT_MONEY, "2.5 EUR", 2.5},
	};
	for (const struct example *example = examples; example < examples + COUNT_OF(examples);
	     example++) {
		double value;
		if (!amount_parse(example->kind, str_from(example->text), &value) ||
		    !(fabs(value / example->value - 1) < 1e-12))
			fail_msg("misread \"%s\"", example->text);
	}
}

static void what_is_ambiguous_or_no_amount_is_refused(void **state)
{
	(void)state;
	static const char *const texts[] = {"",     ".",     "-1",       "inf",  "nan",   "0x10",
	                                    "1,5",  "0,500", "1,5000",   "1e22", "1e999", "1 2",
	                                    "1..2", "1h30",  "3 apples", "GB",   "1.2.3", "0h30"};
	double value;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		for (enum amount_kind kind = AMOUNT_COUNT; kind <= AMOUNT_SHARE; kind++)
			if (amount_parse(kind, str_from(texts[i]), &value))
				fail_msg("took \"%s\" as kind %d", texts[i], kind);
}

static void amounts_print_in_a_fitting_unit(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{AMOUNT_BYTES, "980 GB", 980e9},    {AMOUNT_BYTES, "1 TB", 999.9e9},
		{AMOUNT_BYTES, "0 B", 0},           {AMOUNT_BANDWIDTH, "544 MB/s", 544.4e6},
		{AMOUNT_SECONDS, "30 min", 1800},   {AMOUNT_SECONDS, "98 s", 98},
		{AMOUNT_SECONDS, "1.5 s", 1.5},     {AMOUNT_SECONDS, "2.2 ms", 0.0022},
		{AMOUNT_COUNT, "70 billion", 70e9}, {AMOUNT_COUNT, "131072", 131072},
		{AMOUNT_SHARE, "10.9%", 0.10889},
	};
	for (size_t i = 0; i < COUNT_OF(examples); i++)
		assert_string_equal(amount_format(examples[i].kind, examples[i].value).text,
		                    examples[i].text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(amounts_read_as_people_type_them),
		cmocka_unit_test(what_is_ambiguous_or_no_amount_is_refused),
		cmocka_unit_test(amounts_print_in_a_fitting_unit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
