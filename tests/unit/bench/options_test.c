#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench/workload.h"

static struct bench_options options;
static struct problem problem;
static struct arena arena;

/* Words are separated by '|'. */
static bool parse(const char *line)
{
	static char words[256];
	char *argv[16] = {0}, *rest = words;
	int argc = 0;
	snprintf(words, sizeof(words), "%s", line);
	while (rest && *rest)
		argv[argc++] = strsep(&rest, "|");
	arena_clear(&arena);
	return bench_options_parse(argc, argv, &arena, &options, &problem);
}

static void default_checkpoint_is_the_mlperf_shape(void **state)
{
	(void)state;
	assert_true(parse("checkpoint") && shape_settle(&options, NULL, &problem));
	assert_int_equal(options.shape[SHAPE_SCALE], scale_one);
	assert_int_equal(options.shape[SHAPE_RANKS] * options.streams, 16);
	assert_int_equal(options.part_size, 32 * MIB);
	assert_int_equal(options.range_size, 128 * MIB);
	assert_int_equal(options.payload, CHECKSUM_SHA256);
	assert_int_equal(options.phases, PHASE_WRITE | PHASE_READ);
	assert_true(checkpoint_check(&options, &problem));
	options.shape[SHAPE_SCALE] *= 30;
	assert_false(checkpoint_check(&options, &problem));
}

static void values_are_read_as_people_type_them(void **state)
{
	(void)state;
	const char *scales[] = {"checkpoint|--scale|0.02", "checkpoint|--scale=2%",
	                        "Checkpoint|--scale|1 / 50", "checkpoint|--scale|2e-2 "};
	const char *counts[] = {"small|--count|20000", "small|--count=20,000", "small|--count|20k",
	                        "small|--count|20_000"};
	for (size_t i = 0; i < COUNT_OF(scales); i++) {
		assert_true(parse(scales[i]));
		assert_int_equal(options.shape[SHAPE_SCALE], scale_one / 50);
		assert_true(parse(counts[i]));
		assert_int_equal(options.shape[SHAPE_COUNT], 20000);
	}
	assert_true(parse("small|--json|--size|112 kib|--phases|PUT, list|--keys|Random"));
	assert_int_equal(options.shape[SHAPE_SIZE], 112 * KIB);
	assert_int_equal(options.phases, PHASE_WRITE | PHASE_LIST);
	assert_int_equal(options.shape[SHAPE_KEYS], KEYS_RANDOM);
}

static void wrong_usage_names_its_cause(void **state)
{
	(void)state;
	const char *cases[][2] = {
		{"small|extra", "\"extra\""},
		{"small|--scale|1", "unknown option --scale"},
		{"small|--count", "needs a value"},
		{"small|--prefix|--keep", "needs a value"},
		{"small|--count|0", "from 1 to"},
		{"small|--count|1,5", "cannot be \"1,5\""},
		{"small|--count|-3", "cannot be \"-3\""},
		{"small|--keep|no", "stands alone"},
		{"small|--phases|put,save", "put, get, list or clean"},
		{"small|--size|4|KiB", "without a space"},
		{"small|--phases|get", "--prefix"},
		{"small|--prefix|a/../b", "--prefix takes"},
		{"small|--prefix|/", "--prefix takes"},
		{"small|--bucket|s3://b", "name alone"},
		{"checkpoint|--scale|0", "a fraction"},
		{"checkpoint|--scale|0,5", "a fraction"},
		{"checkpoint|--scale|1/0", "a fraction"},
		{"checkpoint|--scale|nan", "a fraction"},
		{"checkpoint|--part-size|1MiB", "from 5 MiB"},
		{"checkpoint|--scale|1|--object-size|1g", "not both"},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_false(parse(cases[i][0]));
		if (!strstr(problem.text, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], problem.text);
	}
}

static void kept_shape_is_taken_and_never_contradicted(void **state)
{
	(void)state;
	uint64_t kept[shape_field_count];
	assert_true(parse("small|--size|100|--count|7") && shape_settle(&options, NULL, &problem));
	memcpy(kept, options.shape, sizeof(kept));

	assert_true(parse("small|--count|7") && shape_settle(&options, kept, &problem));
	assert_int_equal(options.shape[SHAPE_SIZE], 100);
	assert_false(parse("small|--size|101") && shape_settle(&options, kept, &problem));
	kept[SHAPE_FOLDERS] = 0;
	assert_false(parse("small") && shape_settle(&options, kept, &problem));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(default_checkpoint_is_the_mlperf_shape),
		cmocka_unit_test(values_are_read_as_people_type_them),
		cmocka_unit_test(wrong_usage_names_its_cause),
		cmocka_unit_test(kept_shape_is_taken_and_never_contradicted),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
