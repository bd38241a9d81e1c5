#include <stdlib.h>
#include <sys/socket.h>

#include "s3client/fake_server.h"

#define ABC_SHA256 "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static const char slow_down[] = "<Error><Code>SlowDown</Code><Message>Wait</Message></Error>";
static const struct s3client_request get = {"GET", STR_INIT("/b/k")};

static bool read_abc(void *context, uint64_t offset, void *out, size_t size)
{
	(void)context;
	memcpy(out, &"abc"[offset], size);
	return true;
}

static bool collect(void *context, uint64_t offset, const void *data, size_t size)
{
	struct text *text = context;
	text->size = offset;
	text_append(text, (struct str){data, size});
	return true;
}

static void request_is_encoded_and_signed(void **state)
{
	struct fake *fake = *state;
	struct sigv4_field query = {STR("a b"), STR("c/&")};
	struct sigv4_field headers[] = {{STR("x-amz-meta-z"), STR("")}, {STR("a"), STR("1")}};
	struct s3client_request request = {"PUT", STR("/b/x/../é +%"), &query, 1, headers,
	                                   2,     {3, "abc"}};
	fake->config.session_token = "TOKEN";
	fake_answer(fake, 200, "ETag:  \"e\" \r\n", "done");
	assert_true(s3client_send(fake->client, &request));

	const char *sent = fake_request(fake, 0);
	assert_contains(sent, "PUT /b/x/../%C3%A9%20%2B%25?a%20b=c%2F%26 HTTP/1.1\r\n");
	assert_contains(sent, "x-amz-content-sha256: " ABC_SHA256);
	assert_contains(sent, "SignedHeaders=a;host;x-amz-content-sha256;x-amz-date;x-amz-meta-z;"
	                      "x-amz-security-token,");
	assert_contains(sent, "\r\nx-amz-meta-z:\r\n");
	assert_contains(sent, "\r\n\r\nabc");
	assert_null(strcasestr(sent, "content-type"));
	assert_null(strstr(sent, "the-secret"));
	assert_str(s3client_answer(fake->client), "done");
	assert_str(s3client_header(fake->client, STR("etag")), "\"e\"");
}

static void crc_leaves_the_payload_unsigned(void **state)
{
	struct fake *fake = *state;
	struct s3client_request request = {"PUT", STR("/b/k"), .body = {3, "abc"}};
	request.body.checksum = checksum_of(CHECKSUM_CRC32, "abc", 3);
	fake_answer(fake, 200, "", "");
	assert_true(s3client_send(fake->client, &request));
	assert_contains(fake_request(fake, 0), "x-amz-checksum-crc32: NSRBwg==\r\n");
	assert_contains(fake_request(fake, 0), "UNSIGNED-PAYLOAD");
}

static void one_request_leaves_nothing_to_the_next(void **state)
{
	struct fake *fake = *state;
	const struct s3client_request requests[] = {
		{"PUT", STR("/b/k"), .body = {3, "xyz"}},
		{"HEAD", STR("/b/k")},
		{"PUT", STR("/b/k"), .body = {3, .read = read_abc}},
		get,
	};
	for (size_t i = 0; i < COUNT_OF(requests); i++) {
		fake_answer(fake, 200, "", i == 3 ? "body" : "");
		assert_true(s3client_send(fake->client, &requests[i]));
	}
	assert_contains(fake_request(fake, 2), "\r\n\r\nabc");
	assert_null(strcasestr(fake_request(fake, 3), "content-length"));
	assert_str(s3client_answer(fake->client), "body");
}

static void error_is_one_line_with_code_and_message(void **state)
{
	struct fake *fake = *state;
	struct text body = {0};
	struct s3client_request request = {"GET", STR("/b/k"), .sink = {collect, &body}};
	fake_answer(fake, 404, "",
	            "<?xml version=\"1.0\"?>\n<Error><Code>NoSuchKey</Code>"
	            "<Message>not\n&lt;here&gt;</Message></Error>");
	assert_false(s3client_send(fake->client, &request));
	assert_string_equal(fake_error(fake), "GET /b/k: NoSuchKey: not <here>");
	assert_string_equal(s3client_error(fake->client)->code, "NoSuchKey");
	assert_int_equal(s3client_error(fake->client)->status, 404);
	assert_int_equal(fake_request_count(fake), 1);
	assert_int_equal(body.size, 0);
}

static void foreign_error_is_quoted_without_control_characters(void **state)
{
	struct fake *fake = *state;
	fake_answer(fake, 400, "", "no\033[2J\nway");
	assert_false(s3client_send(fake->client, &get));
	assert_string_equal(fake_error(fake), "GET /b/k: HTTP status 400: no [2J way");
}

static void redirect_is_not_followed(void **state)
{
	struct fake *fake = *state;
	fake_answer(fake, 307, "Location: /elsewhere\r\n", "");
	assert_false(s3client_send(fake->client, &get));
	assert_int_equal(fake_request_count(fake), 1);
}

static void retry_sends_the_whole_body_again(void **state)
{
	struct fake *fake = *state;
	struct s3client_request request = {"PUT", STR("/b/k"), .body = {3, .read = read_abc}};
	fake_answer(fake, 503, "", slow_down);
	fake_answer_raw(fake, "");
	fake_answer(fake, 200, "", "");
	assert_true(s3client_send(fake->client, &request));
	assert_contains(fake_request(fake, 2), ABC_SHA256);
	assert_contains(fake_request(fake, 2), "\r\n\r\nabc");
	assert_int_equal(s3client_retries(fake->client), 2);
	assert_string_equal(fake_error(fake), "");
}

static void answer_that_breaks_off_restarts_the_sink(void **state)
{
	struct fake *fake = *state;
	struct text body = {0};
	struct s3client_request request = {"GET", STR("/b/k"), .sink = {collect, &body}};
	fake_answer_raw(fake, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwh");
	fake_answer(fake, 200, "", "whole");
	assert_true(s3client_send(fake->client, &request));
	assert_string_equal(body.data, "whole");
	text_free(&body);
}

static void retries_are_bounded_and_can_be_turned_off(void **state)
{
	struct fake *fake = *state;
	for (int i = 0; i < 4; i++)
		fake_answer(fake, 503, "", slow_down);
	fake->config.attempts_max = 2;
	assert_false(s3client_send(fake->client, &get));
	assert_int_equal(fake_request_count(fake), 2);
	fake->config.attempts_max = 1;
	assert_false(s3client_send(fake->client, &get));
	assert_int_equal(fake_request_count(fake), 3);
	assert_contains(fake_error(fake), "SlowDown");
}

static void post_that_may_have_arrived_is_not_repeated(void **state)
{
	struct fake *fake = *state;
	struct s3client_request post = {"POST", STR("/b/k")};
	fake_answer_raw(fake, "");
	fake_answer(fake, 500, "", "");
	assert_false(s3client_send(fake->client, &post));
	assert_int_equal(s3client_status(fake->client), 0);
	assert_false(s3client_send(fake->client, &post));
	assert_int_equal(fake_request_count(fake), 2);
}

static void header_with_a_line_break_is_never_sent(void **state)
{
	struct fake *fake = *state;
	struct sigv4_field header = {STR("x-amz-meta-note"), STR("two\r\nlines")};
	struct s3client_request request = {"GET", STR("/b"), .headers = &header, .header_count = 1};
	assert_false(s3client_send(fake->client, &request));
	assert_contains(fake_error(fake), "x-amz-meta-note");
	assert_int_equal(fake_request_count(fake), 0);
}

static void loopback_uses_no_proxy(void **state)
{
	struct fake *fake = *state;
	/* Were the server used as the proxy, the request line would hold the whole address. */
	setenv("http_proxy", fake->endpoint, 1);
	unsetenv("no_proxy");
	unsetenv("NO_PROXY");
	fake_answer(fake, 200, "", "");
	assert_true(s3client_send(fake->client, &get));
	unsetenv("http_proxy");
	assert_contains(fake_request(fake, 0), "GET /b/k ");
}

static void stopped_server_is_named(void **state)
{
	struct fake *fake = *state;
	fake->config.attempts_max = 1;
	shutdown(fake->listener, SHUT_RDWR);
	assert_false(s3client_send(fake->client, &get));
	assert_contains(fake_error(fake), "cannot connect to http://127.0.0.1:");
}

static void silence_ends_in_a_time_out(void **state)
{
	struct fake *fake = *state;
	s3client_set_patience(fake->client, (struct s3client_patience){.retry_within_ms = 1,
	                                                               .stall_timeout_ms = 50});
	fake_answer_raw(fake, FAKE_SILENCE);
	assert_false(s3client_send(fake->client, &get));
	assert_true(s3client_error(fake->client)->unreachable);
	assert_int_equal(s3client_retries(fake->client), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_test(request_is_encoded_and_signed),
		fake_test(crc_leaves_the_payload_unsigned),
		fake_test(one_request_leaves_nothing_to_the_next),
		fake_test(error_is_one_line_with_code_and_message),
		fake_test(foreign_error_is_quoted_without_control_characters),
		fake_test(redirect_is_not_followed),
		fake_test(retry_sends_the_whole_body_again),
		fake_test(answer_that_breaks_off_restarts_the_sink),
		fake_test(retries_are_bounded_and_can_be_turned_off),
		fake_test(post_that_may_have_arrived_is_not_repeated),
		fake_test(header_with_a_line_break_is_never_sent),
		fake_test(loopback_uses_no_proxy),
		fake_test(stopped_server_is_named),
		fake_test(silence_ends_in_a_time_out),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
