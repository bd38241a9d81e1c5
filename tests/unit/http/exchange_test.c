/* Requests and answers on one connection. */
#include <sys/socket.h>

#include "base/clock.h"
#include "codec/crc.h"
#include "codec/date.h"
#include "http/fixture.h"

#define VERSION " HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED VERSION "Transfer-Encoding: chunked\r\n\r\n"

static struct client *start(void)
{
	fixture_start((struct http_options){0});
	return client_connect();
}

static void expect_drained(struct client *client, struct str body)
{
	char expected[64];
	snprintf(expected, sizeof(expected), "%zu %x", body.size,
	         (unsigned)crc_update(CRC_32C, 0, body.data, body.size));
	client_expect(client, 200, expected);
}

static void an_answer_is_dated_and_counted(void **state)
{
	(void)state;
	uint64_t requests = telemetry_counter(COUNTER_REQUESTS),
		 errors = telemetry_counter(COUNTER_CLIENT_ERRORS);
	uint64_t received = telemetry_counter(COUNTER_RECEIVED_BYTES),
		 sent = telemetry_counter(COUNTER_SENT_BYTES);
	uint64_t before_ms = clock_wall_ms(), date_ms;
	struct client *client = start();
	client_send(client, "PUT /echo" VERSION
	                    "Content-Length: 5\r\n\r\nhelloGET /status?404" VERSION "\r\n");
	client_expect(client, 200, "hello");
	client_expect(client, 404, "body");
	assert_true(date_parse_http((struct str){strstr(client->head.data, "\r\nDate: ") + 8, 29},
	                            &date_ms));
	assert_in_range(date_ms, before_ms - 1000, clock_wall_ms());

	fixture_stop(0);
	assert_int_equal(telemetry_counter(COUNTER_REQUESTS) - requests, 2);
	assert_int_equal(telemetry_counter(COUNTER_CLIENT_ERRORS) - errors, 1);
	assert_int_equal(telemetry_counter(COUNTER_RECEIVED_BYTES) - received, 5);
	assert_int_equal(telemetry_counter(COUNTER_SENT_BYTES) - sent, 9);
}

static void pipelined_requests_are_answered_in_order(void **state)
{
	(void)state;
	struct client *client = start();
	struct text requests = {0};
	for (int i = 0; i < 300; i++)
		text_printf(&requests,
		            i % 2 ? "PUT /echo" VERSION "Content-Length: 3\r\n\r\n%03d\r\n"
		                  : "PUT /echo" CHUNKED "3\r\n%03d\r\n0\r\n\r\n",
		            i);
	assert_true(client_try_send(client, text_str(&requests)));
	text_free(&requests);
	for (int i = 0; i < 300; i++) {
		char expected[16];
		snprintf(expected, sizeof(expected), "%03d", i);
		client_expect(client, 200, expected);
	}
}

static void a_request_may_arrive_a_byte_at_a_time(void **state)
{
	(void)state;
	struct client *client = start();
	struct str request = STR("\r\nPUT /echo?2" CHUNKED
	                         "3;a=b\r\none\r\nA\r\n and other\r\n0\r\nT: v\r\n\r\n");
	for (size_t i = 0; i < request.size; i++) {
		assert_true(client_try_send(client, str_head(str_skip(request, i), 1)));
		fixture_sleep_ms(1);
	}
	client_expect(client, 200, "one and other");
	client_expect_service(client);
}

static void large_bodies_arrive_whole_in_reads_of_any_size(void **state)
{
	(void)state;
	struct client *client = start();
	static const size_t steps[] = {7, 4095, 4096, 65536, MIB};
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		struct str body = fixture_pattern(min_u64(steps[i] * 9001, 5 * MIB + 3));
		client_send(client, "PUT /drain?%zu" VERSION "Content-Length: %zu\r\n\r\n",
		            steps[i], body.size);
		assert_true(client_try_send(client, body));
		expect_drained(client, body);

		struct text chunks = {0};
		for (struct str rest = body; rest.size;) {
			uint64_t random = mix_u64(rest.size);
			struct str chunk = str_head(rest, 1 + (random >> 8) % (1U << random % 20));
			text_printf(&chunks, "%zx\r\n", chunk.size);
			text_append(&chunks, chunk);
			text_append(&chunks, STR("\r\n"));
			rest = str_skip(rest, chunk.size);
		}
		client_send(client, "PUT /drain?%zu" CHUNKED, steps[i]);
		assert_true(client_try_send(client, text_str(&chunks)));
		text_free(&chunks);
		client_send(client, "0\r\n\r\n");
		expect_drained(client, body);
	}
}

/* The server asks the kernel for such a body in bulk, which must not outlast it. */
static void a_large_body_may_pause_and_be_followed_by_a_small_request(void **state)
{
	(void)state;
	struct client *client = start();
	struct str body = fixture_pattern(300000), rest = body;
	client_send(client, "PUT /drain?1000000" VERSION "Content-Length: %zu\r\n\r\n", body.size);
	uint64_t before = telemetry_counter(COUNTER_RECEIVED_BYTES);
	static const size_t steps[] = {1, 10, 140000, 159988, 1};
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		assert_true(client_try_send(client, str_head(rest, steps[i])));
		rest = str_skip(rest, steps[i]);
		AWAIT(telemetry_counter(COUNTER_RECEIVED_BYTES) - before == body.size - rest.size);
	}
	expect_drained(client, body);
	client_expect_service(client);
}

static void large_answers_arrive_whole_with_much_or_little_memory(void **state)
{
	(void)state;
	for (int scarce = 0; scarce <= 1; scarce++) {
		fixture_start((struct http_options){.memory_bytes = scarce ? 1 : GIB});
		struct client *client = client_connect();
		struct str body = fixture_pattern(12 * MIB + 1);
		client_send(client, "GET /pattern?%zu" VERSION "\r\n", body.size);
		client_read_answer(client);
		assert_true(str_equal(text_str(&client->body), body));
		client_send(client, "PUT /echo" VERSION "Content-Length: %zu\r\n\r\n", body.size);
		assert_true(client_try_send(client, body));
		client_read_answer(client);
		assert_true(str_equal(text_str(&client->body), body));
		fixture_stop(0);
	}
}

static void head_204_and_304_carry_no_body(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client, "HEAD /pattern?100000" VERSION "\r\nGET /status?204" VERSION
	                    "\r\nGET /status?304" VERSION "\r\n");
	client_read_head(client);
	assert_true(client_has_header(client, "Content-Length: 100000"));
	client_expect(client, 204, "");
	assert_null(strstr(client->head.data, "Content-Length"));
	client_expect(client, 304, "");
	client_expect_service(client);
}

static void a_connection_closes_when_the_client_says_so_or_speaks_1_0(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client,
	            "GET /a HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nGET /b HTTP/1.0\r\n\r\n");
	client_expect(client, 200, "GET /a  ");
	assert_true(client_has_header(client, "Connection: keep-alive"));
	client_expect(client, 200, "GET /b  ");
	client_expect_end(client);

	client = client_connect();
	client_send(client, "GET http://x/y" VERSION "Connection: close\r\n\r\n");
	client_expect(client, 200, "GET /y  x");
	assert_true(client_has_header(client, "Connection: close"));
	client_expect_end(client);
}

static void an_offer_to_upgrade_is_ignored(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client,
	            "GET /a" VERSION "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n\r\n");
	client_expect(client, 200, "GET /a  h");
	client_expect_service(client);
}

static void continue_is_sent_at_the_first_read_and_for_an_empty_body(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client,
	            "PUT /echo?1" VERSION "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
	client_expect(client, 100, "");
	client_send(client, "ok");
	client_expect(client, 200, "ok");

	client_send(client,
	            "PUT /echo" VERSION "Expect: 100-continue\r\nContent-Length: 0\r\n\r\n");
	client_expect(client, 100, "");
	client_expect(client, 200, "");
	client_send(client, "PUT /status?403" VERSION "Expect: 100-continue\r\n\r\n");
	client_expect(client, 100, "");
	client_expect(client, 403, "body");
	client_expect_service(client);
}

static void a_body_that_was_never_asked_for_is_not_taken_for_a_request(void **state)
{
	(void)state;
	struct client *client = start();
	struct str body = STR("GET /smuggled" VERSION "\r\n");
	client_send(client,
	            "PUT /status?403" VERSION "Expect: 100-continue\r\nContent-Length: %zu\r\n\r\n",
	            body.size);
	client_expect(client, 403, "body");
	assert_true(client_has_header(client, "Connection: close"));
	assert_true(client_try_send(client, body));
	client_expect_end(client);
}

static void a_small_unread_body_is_skipped(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client, "PUT /status?403" VERSION "Content-Length: 100000\r\n\r\n");
	assert_true(client_try_send(client, fixture_pattern(100000)));
	client_expect(client, 403, "body");
	client_send(client, "PUT /status?200" CHUNKED "3\r\nGET\r\n0\r\n\r\n");
	client_expect(client, 200, "body");
	client_expect_service(client);
}

static void an_early_error_reaches_a_client_that_sends_its_whole_body_first(void **state)
{
	(void)state;
	struct client *client = start();
	struct str body = fixture_pattern(48 * MIB);
	client_send(client, "PUT /status?403" VERSION "Content-Length: %zu\r\n\r\n", body.size);
	assert_true(client_try_send(client, body));
	client_expect(client, 403, "body");
	assert_true(client_has_header(client, "Connection: close"));
	client_expect_end(client);
}

static void a_handler_cannot_leave_the_stream_in_doubt(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client,
	            "GET /unruly" VERSION "\r\nGET /short" VERSION "\r\nGET /" VERSION "\r\n");
	client_expect(client, 409, "");
	assert_true(client_has_header(client, "Note: a  Forged: b "));
	assert_false(client_has_header(client, "Dropped: yes"));
	client_expect(client, 200, "half");
	client_expect_end(client);

	client = client_connect();
	client_send(client, "GET /silent" VERSION "\r\n");
	client_expect_refusal(client, 500, "InternalError");
}

static void malformed_requests_get_an_s3_error_and_a_close(void **state)
{
	(void)state;
	static const struct {
		const char *format, *code;
	} cases[] = {
		{"garbage%d", "BadRequest"},
		{"GET / HTTP/1.1\nHost: %d\n\n", "BadRequest"},
		{"GET /a\x7f%d" VERSION "\r\n", "InvalidURI"},
		{"GET /%0100000d", "RequestHeaderSectionTooLarge"},
		{"GET /" VERSION "A: %040000d\r\n\r\n", "RequestHeaderSectionTooLarge"},
		{"PUT /echo" VERSION "Content-Length: 1\r\nContent-Length: %d\r\n\r\n",
	         "BadRequest"},
		{"PUT /echo" CHUNKED "z%d\r\n", "BadRequest"},
		{"PUT /echo" CHUNKED "1%016d\r\n", "BadRequest"},
		{"PUT /echo" CHUNKED "1;%05000d", "BadRequest"},
		{"PUT /echo" CHUNKED "1\n%d\r\n0\r\n\r\n", "BadRequest"},
		{"PUT /echo" CHUNKED "1\r\n%03d", "BadRequest"},
		{"PUT /echo" CHUNKED "0\r\nno colon %d\r\n\r\n", "BadRequest"},
		{"PUT /echo" CHUNKED "0\r\nA: %1$04000d\r\nB: %1$04000d\r\nC: %1$04000d\r\n",
	         "BadRequest"},
	};
	struct client *bystander = start();
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct client *client = client_connect();
		client_send(client, cases[i].format, 0);
		client_expect_refusal(client, 400, cases[i].code);
	}
	client_send(bystander, "GET /a" VERSION "A: %032000d\r\n\r\n", 0);
	client_expect(bystander, 200, "GET /a  h");
}

static void a_body_that_breaks_off_is_never_taken_for_whole(void **state)
{
	(void)state;
	static const char *const requests[] = {
		"PUT /echo" VERSION "Content-Length: 5\r\n\r\nfour",
		"PUT /echo" CHUNKED "4\r\nfour\r\n",
		"PUT /echo" CHUNKED "4\r\nfour\r\n0\r\n",
		"PUT /echo" VERSION,
	};
	fixture_start((struct http_options){0});
	for (size_t i = 0; i < COUNT_OF(requests); i++) {
		struct client *client = client_connect();
		client_send(client, "%s", requests[i]);
		shutdown(client->socket, SHUT_WR);
		client_expect_refusal(client, 400, "IncompleteBody");
		assert_int_equal(fixture.last_result, HTTP_CLOSED);
	}
}

static void a_client_that_vanishes_fails_the_send(void **state)
{
	(void)state;
	struct client *client = start();
	client_send(client, "GET /pattern?50000000" VERSION "\r\n");
	client_read_head(client);
	client_close(client);
	AWAIT(fixture.last_result == HTTP_CLOSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(an_answer_is_dated_and_counted),
		FIXTURE_TEST(pipelined_requests_are_answered_in_order),
		FIXTURE_TEST(a_request_may_arrive_a_byte_at_a_time),
		FIXTURE_TEST(large_bodies_arrive_whole_in_reads_of_any_size),
		FIXTURE_TEST(a_large_body_may_pause_and_be_followed_by_a_small_request),
		FIXTURE_TEST(large_answers_arrive_whole_with_much_or_little_memory),
		FIXTURE_TEST(head_204_and_304_carry_no_body),
		FIXTURE_TEST(a_connection_closes_when_the_client_says_so_or_speaks_1_0),
		FIXTURE_TEST(an_offer_to_upgrade_is_ignored),
		FIXTURE_TEST(continue_is_sent_at_the_first_read_and_for_an_empty_body),
		FIXTURE_TEST(a_body_that_was_never_asked_for_is_not_taken_for_a_request),
		FIXTURE_TEST(a_small_unread_body_is_skipped),
		FIXTURE_TEST(an_early_error_reaches_a_client_that_sends_its_whole_body_first),
		FIXTURE_TEST(a_handler_cannot_leave_the_stream_in_doubt),
		FIXTURE_TEST(malformed_requests_get_an_s3_error_and_a_close),
		FIXTURE_TEST(a_body_that_breaks_off_is_never_taken_for_whole),
		FIXTURE_TEST(a_client_that_vanishes_fails_the_send),
	};
	return fixture_run(tests, COUNT_OF(tests)) != 0;
}
