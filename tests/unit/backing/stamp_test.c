#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backing/s3_headers.h"
#include "backing/stamp.h"
#include "base/pairs.h"

#define ETAG "000102030405060708090a0b0c0d0e0f"

static struct arena arena;
static const struct etag etag = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};

static struct str pairs_of(const char *const *strings)
{
	struct text pairs = {0};
	for (; *strings; strings += 2)
		pairs_append(&pairs, str_from(strings[0]), str_from(strings[1]));
	struct str kept = arena_copy(&arena, text_str(&pairs));
	text_free(&pairs);
	return kept;
}
#define PAIRS(...) pairs_of((const char *const[]){__VA_ARGS__, NULL})

static void check_spelling(const struct backing_object *object, const char *stored)
{
	struct text stamp = {0};
	stamp_encode(&stamp, object);
	assert_string_equal(stamp.data, stored);
	text_free(&stamp);

	struct backing_object read = {.size = object->size};
	assert_true(stamp_decode(str_from(stored), &arena, &read));
	assert_true(read.stamped && etag_equal(&read.etag, &object->etag));
	assert_int_equal(read.modified_ms, object->modified_ms);
	assert_true(checksum_equal(&read.checksum, &object->checksum));
	assert_true(str_equal(read.tags, object->tags));
}

/* These strings lie in backing stores: never change them. */
static void stored_stamps_keep_their_meaning(void **state)
{
	(void)state;
	struct backing_object object = {.etag = etag};
	check_spelling(&object, "1;0;0;" ETAG ";;");
	object = (struct backing_object){
		.size = 5 * TIB, .modified_ms = 1700000000123, .etag = etag};
	object.etag.parts = 10000;
	object.checksum = checksum_from_crc(CHECKSUM_CRC32C, 0x01abcdef);
	object.tags = PAIRS("a b", "é;&=+", "c", "");
	check_spelling(&object, "1;5497558138880;1700000000123;" ETAG "-10000;crc32c:01abcdef;"
	                        "a%20b=%C3%A9%3B%26%3D%2B&c=");

	static const char *const sums[] = {
		[CHECKSUM_CRC32] = "crc32", "crc32c", "crc64nvme", "sha1", "sha256", "md5"};
	for (enum checksum_kind kind = CHECKSUM_CRC32; kind <= CHECKSUM_MD5; kind++) {
		object = (struct backing_object){.etag = etag, .checksum = {kind}};
		check_spelling(&object, arena_printf(&arena, "1;0;0;" ETAG ";%s:%0*d;", sums[kind],
		                                     (int)checksum_size(kind) * 2, 0)
		                                .data);
	}
}

static void further_fields_are_skipped(void **state)
{
	(void)state;
	struct backing_object object = {.size = 3};
	assert_true(stamp_decode(STR("1;3;7;" ETAG ";;a=b;later;c=d"), &arena, &object));
	assert_true(str_equal(object.tags, PAIRS("a", "b")));
}

static void bad_stamp_changes_nothing(void **state)
{
	(void)state;
	const char *const bad[] = {
		NULL,
		"",
		"2;3;7;" ETAG ";;",
		"1;4;7;" ETAG ";;",
		"1;3;-7;" ETAG ";;",
		"1;3;253402300800000;" ETAG ";;",
		"1;3;7;" ETAG "0;;",
		"1;3;7;" ETAG ";",
		"1;3;7;" ETAG ";crc32:01;",
		"1;3;7;" ETAG ";sum:01020304;",
		"1;3;7;" ETAG ";;a",
		"1;3;7;" ETAG ";;=b",
		"1;3;7;" ETAG ";;a=%f",
		"1;3;7;" ETAG ";;a=b&",
		arena_printf(&arena, "1;3;7;" ETAG ";;%070000d=b", 0).data,
	};
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		struct backing_object object = {.size = 3, .modified_ms = 1};
		assert_false(stamp_decode(str_from(bad[i]), &arena, &object));
		assert_true(object.size == 3 && object.modified_ms == 1);
		assert_true(!object.stamped && !object.etag.bytes[1] && !object.tags.data);
	}
}

/* What a store that keeps everything would answer. */
static struct str answer_for(struct str headers)
{
	struct remote_headers sent;
	assert_true(remote_headers_write(&sent, &(struct backing_object){.headers = headers}, true,
	                                 &arena));
	struct text answer = {0};
	pairs_append(&answer, STR("etag"), STR("\"v\""));
	for (size_t i = 0; i < sent.count; i++)
		pairs_append(&answer, sent.fields[i].name, sent.fields[i].value);
	struct str kept = arena_copy(&arena, text_str(&answer));
	text_free(&answer);
	return kept;
}

static void check_comes_back(struct str headers)
{
	struct backing_object read = {0};
	assert_true(remote_headers_read(answer_for(headers), &arena, &read));
	assert_int_equal(read.headers.size, headers.size);
	for (struct str name, value; pairs_next(&headers, &name, &value);)
		assert_true(str_equal(pairs_find(read.headers, name), value));
}

static void odd_headers_travel_plain_and_come_back_exact(void **state)
{
	(void)state;
	struct str headers = PAIRS("content-disposition", "é", "expires", "0", "x-amz-meta-a",
	                           "a \tb", "x-amz-meta-b", "é", "x-amz-meta-0", "", "x-amz-meta-c",
	                           "\xe9", "x-amz-meta-stoker", "1;2");
	struct str answer = answer_for(headers);
	assert_true(str_equal(pairs_find(answer, STR("content-disposition")), STR("%C3%A9")));
	assert_true(str_equal(pairs_find(answer, STR("x-amz-meta-a")), STR("a b")));
	assert_true(str_equal(pairs_find(answer, STR("x-amz-meta-b")), STR("é")));
	assert_true(str_equal(pairs_find(answer, STR("expires")),
	                      STR("Thu, 01 Jan 1970 00:00:00 GMT")));
	/* This is stored data too. */
	assert_true(str_equal(pairs_find(answer, STR("x-amz-meta-stoker-headers")),
	                      STR("content-disposition=%C3%A9&expires=0&x-amz-meta-a=a%20%09b&"
	                          "x-amz-meta-0=&x-amz-meta-c=%E9&x-amz-meta-stoker=1%3B2")));
	check_comes_back(headers);
	check_comes_back(str_skip(answer, PAIRS("etag", "\"v\"").size)); /* Stoker over Stoker */
}

static void more_headers_than_a_request_holds_come_back(void **state)
{
	(void)state;
	struct text headers = {0};
	for (int i = 0; i < 2 * s3client_headers_max; i++)
		pairs_append(&headers, arena_printf(&arena, "x-amz-meta-%d", i), STR("v"));
	check_comes_back(text_str(&headers));
	struct remote_headers sent;
	assert_false(remote_headers_write(
		&sent, &(struct backing_object){.headers = text_str(&headers)}, false, &arena));
	text_free(&headers);
}

static void stored_headers_cannot_forge_an_answer(void **state)
{
	(void)state;
	struct str answer = PAIRS("etag", "v", "server", "s", "x-amz-meta-stoker",
	                          ("1;0;0;" ETAG ";;"), "x-amz-meta-stoker-headers",
	                          "location=x&x-amz-meta-a=%0D%0Ab&x-amz-meta-%0A=b&expires=0");
	struct backing_object read = {0};
	assert_true(remote_headers_read(answer, &arena, &read));
	assert_true(str_equal(read.headers, PAIRS("expires", "0")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stored_stamps_keep_their_meaning),
		cmocka_unit_test(further_fields_are_skipped),
		cmocka_unit_test(bad_stamp_changes_nothing),
		cmocka_unit_test(odd_headers_travel_plain_and_come_back_exact),
		cmocka_unit_test(more_headers_than_a_request_holds_come_back),
		cmocka_unit_test(stored_headers_cannot_forge_an_answer),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	arena_clear(&arena);
	return failures;
}
