/* Ranges, conditions and the values that they compare. */
#include "s3/checksums.h"
#include "s3/conditions.h"
#include "s3/expect.h"
#include "s3/range.h"

#define ETAG "\"ab000000000000000000000000000000-2\""
#define OTHER "\"ab000000000000000000000000000000\""

static const struct object_info object = {.size = 7, .modified_ms = 100900, .etag = {{0xab}, 2}};

static void a_range_selects_is_ignored_or_cannot_be_met(void **state)
{
	(void)state;
	const struct {
		const char *header;
		uint64_t object_size;
		enum s3_range_result result;
		struct s3_range range;
	} cases[] = {
		{"bytes=2-4", 10, RANGE_SELECTED, {2, 3}},
		{"Bytes = 9 -", 10, RANGE_SELECTED, {9, 1}},
		{"bytes=2-99999999999999999999999", 10, RANGE_SELECTED, {2, 8}},
		{"bytes=-3", 10, RANGE_SELECTED, {7, 3}},
		{"bytes=-30", 10, RANGE_SELECTED, {0, 10}},
		{"bytes=10-", 10, RANGE_UNSATISFIABLE, {0, 10}},
		{"bytes=99999999999999999999999-", 10, RANGE_UNSATISFIABLE, {0, 10}},
		{"bytes=-0", 10, RANGE_UNSATISFIABLE, {0, 10}},
		{"bytes=0-0", 0, RANGE_UNSATISFIABLE, {0, 0}},
		{"bytes=-8", 0, RANGE_IGNORED, {0, 0}},
		{"bytes=4-2", 10, RANGE_IGNORED, {0, 10}},
		{"bytes=0-1,4-5", 10, RANGE_IGNORED, {0, 10}},
		{"bytes=-", 10, RANGE_IGNORED, {0, 10}},
		{"bytes=3", 10, RANGE_IGNORED, {0, 10}},
		{"lines=1-2", 10, RANGE_IGNORED, {0, 10}},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct s3_range range;
		assert_int_equal(
			s3_range_parse(str_from(cases[i].header), cases[i].object_size, &range),
			cases[i].result);
		assert_memory_equal(&range, &cases[i].range, sizeof(range));
	}
}

static void no_range_reaches_outside_its_object(void **state)
{
	uint64_t seed = 3;
	for (int round = 0; round < 10000; round++) {
		struct str header = mangled(STR("bytes=12-30"), &seed, *state);
		uint64_t size = random_below(&seed, 40);
		struct s3_range range;
		if (s3_range_parse(header, size, &range) == RANGE_SELECTED)
			assert_true(range.size && range.offset < size &&
			            range.size <= size - range.offset);
		if (!s3_range_parse_exact(header, size, &range))
			assert_true(range.size && range.offset < size &&
			            range.size <= size - range.offset);
	}
}

static enum s3_verdict judge(const char *match, const char *none_match, uint64_t modified_since_s,
                             uint64_t unmodified_since_s)
{
	struct s3_conditions conditions = {str_from(match),  str_from(none_match),
	                                   modified_since_s, unmodified_since_s,
	                                   S3_UNSET,         S3_UNSET};
	return s3_conditions_judge(&conditions, &object);
}

static void an_etag_matches_quoted_bare_or_in_a_list(void **state)
{
	(void)state;
	const char *matching[] = {ETAG, "AB000000000000000000000000000000-2", OTHER ", " ETAG, "*"};
	for (size_t i = 0; i < COUNT_OF(matching); i++) {
		assert_int_equal(judge(matching[i], NULL, S3_UNSET, S3_UNSET), VERDICT_HOLDS);
		assert_int_equal(judge(NULL, matching[i], S3_UNSET, S3_UNSET),
		                 VERDICT_NOT_MODIFIED);
	}
	const char *differing[] = {OTHER, "", "\"", "W/" ETAG};
	for (size_t i = 0; i < COUNT_OF(differing); i++)
		assert_int_equal(judge(differing[i], NULL, S3_UNSET, S3_UNSET), VERDICT_FAILS);
	assert_int_equal(judge(NULL, "W/" ETAG, S3_UNSET, S3_UNSET), VERDICT_NOT_MODIFIED);
}

static void dates_count_in_whole_seconds_and_yield_to_etags(void **state)
{
	(void)state;
	assert_int_equal(judge(NULL, NULL, 100, S3_UNSET), VERDICT_NOT_MODIFIED);
	assert_int_equal(judge(NULL, NULL, 99, 100), VERDICT_HOLDS);
	assert_int_equal(judge(NULL, NULL, S3_UNSET, 99), VERDICT_FAILS);
	assert_int_equal(judge(ETAG, OTHER, 100, 99), VERDICT_HOLDS);
	assert_int_equal(judge(NULL, ETAG, 99, S3_UNSET), VERDICT_NOT_MODIFIED);
}

static void a_missing_object_fails_if_match_except_in_a_delete(void **state)
{
	(void)state;
	struct s3_conditions conditions = S3_NO_CONDITIONS;
	assert_null(s3_condition(&conditions).check);
	conditions.match = STR("*");
	assert_int_equal(s3_condition(&conditions).check(NULL, &conditions), STATUS_NOT_FOUND);
	assert_int_equal(s3_delete_condition(&conditions).check(NULL, &conditions), STATUS_OK);
}

static void checksums_etags_and_upload_ids_read_back(void **state)
{
	(void)state;
	for (enum checksum_kind kind = CHECKSUM_CRC32; kind <= CHECKSUM_MD5; kind++) {
		struct checksum taken = checksum_of(kind, "data", 4), read;
		struct phrase text = s3_checksum_format(&taken, 3);
		assert_true(s3_checksum_parse(kind, phrase_str(&text), &read));
		assert_true(checksum_equal(&taken, &read));
		assert_false(s3_checksum_parse(kind, STR("AAAA"), &read));
		assert_int_equal(s3_checksum_from_header(s3_checksum_header(kind)), kind);
	}
	struct phrase text = s3_etag_format(&object.etag);
	assert_str(phrase_str(&text), ETAG);

	uint64_t id;
	text = s3_upload_id_format(0x1ff);
	assert_str(phrase_str(&text), "00000000000001ff");
	assert_true(s3_upload_id_parse(phrase_str(&text), &id));
	assert_int_equal(id, 0x1ff);
	assert_false(s3_upload_id_parse(STR("0000000000000000"), &id));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		arena_test(a_range_selects_is_ignored_or_cannot_be_met),
		arena_test(no_range_reaches_outside_its_object),
		arena_test(an_etag_matches_quoted_bare_or_in_a_list),
		arena_test(dates_count_in_whole_seconds_and_yield_to_etags),
		arena_test(a_missing_object_fails_if_match_except_in_a_delete),
		arena_test(checksums_etags_and_upload_ids_read_back),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
