#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "base/text.h"
#include "http/head.h"

#define PUT "PUT / HTTP/1.1\r\nHost: h\r\n"

static const struct str example =
	STR_INIT("PUT /b/k%20?x=1?&y HTTP/1.1\r\nHOST: h\r\nX-Empty:\r\n"
                 "X-Amz-Meta-A: \t caf\xc3\xa9  b \r\nExpect: 100-Continue\r\n"
                 "Content-Length: 12\r\n\r\n");

static void assert_str(struct str actual, const char *expected)
{
	assert_non_null(actual.data);
	if (!str_equal(actual, str_from(expected)))
		fail_msg("\"%.*s\" is not \"%s\"", STR_ARG(actual), expected);
}

static enum http_refusal refusal_of(struct str bytes)
{
	struct arena arena = {0};
	struct http_head head;
	enum http_refusal refusal = http_head_parse(bytes, &arena, &head);
	arena_clear(&arena);
	return refusal;
}

static void a_head_is_taken_apart_and_outlives_its_bytes(void **state)
{
	(void)state;
	struct text bytes = {0};
	text_append(&bytes, example);
	text_append(&bytes, STR("\n body"));
	struct arena arena = {0};
	struct http_head head;
	assert_int_equal(http_head_parse(text_str(&bytes), &arena, &head), REFUSAL_NONE);
	text_free(&bytes);

	assert_int_equal(head.size, example.size);
	assert_str(head.request.method, "PUT");
	assert_str(head.request.path, "/b/k%20");
	assert_str(head.request.query, "x=1?&y");
	assert_int_equal(head.request.header_count, 5);
	assert_str(http_header(&head.request, STR("host")), "h");
	assert_str(http_header(&head.request, STR("x-empty")), "");
	assert_str(http_header(&head.request, STR("x-amz-meta-a")), "caf\xc3\xa9  b");
	assert_null(http_header(&head.request, STR("absent")).data);
	assert_int_equal(head.request.content_length, 12);
	assert_true(head.keep_alive && head.expects_continue && !head.is_version_1_0);
	arena_clear(&arena);
}

static void every_beginning_of_a_good_head_waits_for_more(void **state)
{
	(void)state;
	for (size_t size = 0; size < example.size; size++) {
		struct arena arena = {0};
		struct http_head head;
		assert_int_equal(http_head_parse(str_head(example, size), &arena, &head),
		                 REFUSAL_NONE);
		assert_int_equal(head.size, 0);
		assert_null(arena.chunks);
	}
}

static void an_absolute_target_names_the_host(void **state)
{
	(void)state;
	static const struct {
		const char *head, *path, *query, *host;
	} cases[] = {
		{"GET http://b.x:9/k?q HTTP/1.1\r\nHost: other\r\n\r\n", "/k", "q", "b.x:9"},
		{"GET HTTPS://[::1]:9?q=/ HTTP/1.0\r\n\r\n", "/", "q=/", "[::1]:9"},
		{"GET //a/http://b HTTP/1.1\r\nHost: h\r\n\r\n", "//a/http://b", "", "h"},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct arena arena = {0};
		struct http_head head;
		assert_int_equal(http_head_parse(str_from(cases[i].head), &arena, &head),
		                 REFUSAL_NONE);
		assert_str(head.request.path, cases[i].path);
		assert_str(head.request.query, cases[i].query);
		assert_str(http_header(&head.request, STR("host")), cases[i].host);
		arena_clear(&arena);
	}
}

static void a_head_that_could_be_read_in_two_ways_is_refused(void **state)
{
	(void)state;
	static const char *const heads[] = {
		PUT "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
		PUT "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
		PUT "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
		PUT "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
		PUT "Transfer-Encoding: gzip, chunked\r\n\r\n",
		PUT "Transfer-Encoding:\r\n\r\n",
		PUT "Transfer-Encoding : chunked\r\n\r\n",
		PUT "Content-Length : 1\r\n\r\n",
		PUT "Content-Length:\r\n\r\n",
		PUT "Content-Length: -1\r\n\r\n",
		PUT "Content-Length: 1, 1\r\n\r\n",
		PUT "Content-Length: 18446744073709551615\r\n\r\n",
		PUT "Content-Length: 18446744073709551616\r\n\r\n",
		PUT "A: b\rContent-Length: 1\r\n\r\n",
		PUT "A: b\nContent-Length: 1\r\n\r\n",
		PUT "A: b\r\n Content-Length: 1\r\n\r\n",
		PUT "A: \x01\r\n\r\n",
		PUT ": b\r\n\r\n",
		PUT "no colon\r\n\r\n",
		PUT "Host: i\r\n\r\n",
		"PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
		"GET / HTTP/1.1\r\n\r\n",
		"GET /\r\n\r\n",
		"GET / HTTP/2.0\r\nHost: h\r\n\r\n",
		"GET /a b HTTP/1.1\r\nHost: h\r\n\r\n",
		"GET ftp://h/ HTTP/1.1\r\nHost: h\r\n\r\n",
		"GET http://user@h/ HTTP/1.1\r\nHost: h\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n",
		"CONNECT h:1 HTTP/1.1\r\nHost: h\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		"\r\n",
		"\x16\x03\x01",
	};
	for (size_t i = 0; i < COUNT_OF(heads); i++)
		if (!refusal_of(str_from(heads[i])))
			fail_msg("accepted: %s", heads[i]);
}

static void the_limits_hold_to_the_byte_and_the_header(void **state)
{
	(void)state;
	for (int over = 0; over <= 1; over++) {
		struct text head = {0};
		text_printf(&head, PUT "A: %0*d\r\n\r\n",
		            http_head_size_max + over - (int)strlen(PUT "A: \r\n\r\n"), 0);
		assert_int_equal(refusal_of(text_str(&head)),
		                 over ? REFUSAL_HEAD_SIZE : REFUSAL_NONE);
		head.size = 0;
		text_append(&head, STR(PUT));
		for (int i = 1; i < http_header_count_max + over; i++)
			text_append(&head, STR("A: b\r\n"));
		text_append(&head, STR("\r\n"));
		assert_int_equal(refusal_of(text_str(&head)),
		                 over ? REFUSAL_HEADER_COUNT : REFUSAL_NONE);
		text_free(&head);
	}
}

static void a_damaged_head_is_refused_or_holds_no_line_break(void **state)
{
	(void)state;
	static const char likely[] = "\r\n :\t/?";
	for (uint64_t round = 0; round < 50000; round++) {
		char *bytes = str_duplicate(example);
		for (uint64_t change = 0; change <= round % 3; change++) {
			uint64_t random = mix_u64(round * 3 + change);
			bytes[random % example.size] =
				(char)(round % 2 ? (char)(random >> 32)
			                         : likely[(random >> 32) % sizeof(likely)]);
		}
		struct arena arena = {0};
		struct http_head head;
		if (!http_head_parse((struct str){bytes, example.size}, &arena, &head) &&
		    head.size) {
			assert_int_equal(head.request.path.data[0], '/');
			for (size_t i = 0; i < head.request.header_count; i++) {
				struct http_header header = head.request.headers[i];
				assert_true(header.name.size &&
				            str_find(header.name, STR(" ")) < 0);
				assert_true(str_find(header.value, STR("\r")) < 0 &&
				            str_find(header.value, STR("\n")) < 0);
			}
		}
		arena_clear(&arena);
		free(bytes);
	}
}

static void a_chunk_size_is_hexadecimal_and_bounded(void **state)
{
	(void)state;
	uint64_t size;
	assert_true(http_chunk_size_parse(STR("00aF ;name=\"v\""), &size));
	assert_int_equal(size, 0xaf);
	assert_true(http_chunk_size_parse(STR("7fffffffffffffff"), &size));
	assert_int_equal(size, INT64_MAX);
	static const char *const lines[] = {"",
	                                    ";a",
	                                    " 1",
	                                    "-1",
	                                    "0x1",
	                                    "1 1",
	                                    "g",
	                                    "1\r",
	                                    "1;a\rb",
	                                    "8000000000000000",
	                                    "10000000000000001"};
	for (size_t i = 0; i < COUNT_OF(lines); i++)
		assert_false(http_chunk_size_parse(str_from(lines[i]), &size));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_head_is_taken_apart_and_outlives_its_bytes),
		cmocka_unit_test(every_beginning_of_a_good_head_waits_for_more),
		cmocka_unit_test(an_absolute_target_names_the_host),
		cmocka_unit_test(a_head_that_could_be_read_in_two_ways_is_refused),
		cmocka_unit_test(the_limits_hold_to_the_byte_and_the_header),
		cmocka_unit_test(a_damaged_head_is_refused_or_holds_no_line_break),
		cmocka_unit_test(a_chunk_size_is_hexadecimal_and_bounded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
