#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "codec/date.h"
#include "http/connection.h"
#include "telemetry/telemetry.h"

static const struct {
	unsigned status;
	const char *code, *message;
} refusals[] = {
	[REFUSAL_SYNTAX] = {400, "BadRequest", "The request is not valid HTTP/1.1."},
	[REFUSAL_LINE_END] =
		{400, "BadRequest",
                 "The request is not valid HTTP/1.1: lines must end in CRLF and not be folded."},
	[REFUSAL_VERSION] = {400, "BadRequest", "Only HTTP/1.1 and HTTP/1.0 are supported."},
	[REFUSAL_TARGET] = {400, "InvalidURI",
                            "The request target must be a percent-encoded path or http address."},
	[REFUSAL_HOST] = {400, "BadRequest", "The request must have exactly one Host header."},
	[REFUSAL_LENGTH] =
		{400, "BadRequest",
                 "Content-Length must be one number, given once and without Transfer-Encoding."},
	[REFUSAL_ENCODING] =
		{400, "BadRequest",
                 "Transfer-Encoding must be chunked, given once and without Content-Length."},
	[REFUSAL_HEAD_SIZE] = {400, "RequestHeaderSectionTooLarge",
                               "The request line and headers are too large."},
	[REFUSAL_HEADER_COUNT] = {400, "RequestHeaderSectionTooLarge",
                                  "The request has too many headers."},
	[REFUSAL_CHUNK] = {400, "BadRequest", "The chunks of the body are malformed."},
	[REFUSAL_INCOMPLETE] = {400, "IncompleteBody", "The request ended before it was whole."},
	[REFUSAL_TIMEOUT] = {400, "RequestTimeout", "The request did not arrive in time."},
	[REFUSAL_NEEDS_TLS] = {400, "BadRequest", "This port speaks TLS: use an https address."},
	[REFUSAL_BUSY] = {503, "SlowDown", "The server has too many connections. Try again."},
	[REFUSAL_NO_ANSWER] = {500, "InternalError", "The server made no answer to the request."},
};

static const char *reason_for(unsigned status)
{
	static const struct {
		unsigned status;
		const char *reason;
	} reasons[] = {
		{200, "OK"},
		{201, "Created"},
		{202, "Accepted"},
		{204, "No Content"},
		{206, "Partial Content"},
		{301, "Moved Permanently"},
		{304, "Not Modified"},
		{307, "Temporary Redirect"},
		{400, "Bad Request"},
		{403, "Forbidden"},
		{404, "Not Found"},
		{405, "Method Not Allowed"},
		{408, "Request Timeout"},
		{409, "Conflict"},
		{411, "Length Required"},
		{412, "Precondition Failed"},
		{413, "Content Too Large"},
		{416, "Range Not Satisfiable"},
		{429, "Too Many Requests"},
		{500, "Internal Server Error"},
		{501, "Not Implemented"},
		{502, "Bad Gateway"},
		{503, "Service Unavailable"},
		{507, "Insufficient Storage"},
		{508, "Loop Detected"},
	};
	for (size_t i = 0; i < COUNT_OF(reasons); i++)
		if (reasons[i].status == status)
			return reasons[i].reason;
	return "";
}

static struct str current_date(void)
{
	static _Thread_local struct date_text date;
	static _Thread_local uint64_t date_seconds = UINT64_MAX;
	uint64_t seconds = clock_wall_ms() / 1000;
	if (seconds != date_seconds) {
		date = date_format_http(seconds * 1000);
		date_seconds = seconds;
	}
	return str_from(date.text);
}

void http_reply(struct http_request *request, unsigned status)
{
	assert(status >= 200 && status <= 999);
	struct http_connection *connection = request->connection;
	struct reply *reply = &connection->reply;
	if (reply->stage == REPLY_SENT) {
		/* A second answer must not pass for the rest of the first. */
		reply->failure = HTTP_CLOSED;
		return;
	}
	reply->stage = REPLY_STARTED;
	reply->status = status;

	struct text *head = &connection->reply_head;
	head->size = 0;
	/* botocore misreads its next answer on a connection where an empty body was not asked for.
	 */
	if (connection->body.owes_continue && !request->content_length)
		text_append(head, STR(CONTINUE_REPLY));
	text_append(head, STR("HTTP/1.1 "));
	text_append_u64(head, status);
	text_append_char(head, ' ');
	text_append(head, str_from(reason_for(status)));
	text_append(head, STR("\r\n"));
}

static char *copy_printable(char *out, struct str string)
{
	for (size_t i = 0; i < string.size; i++) {
		uint8_t byte = (uint8_t)string.data[i];
		out[i] = (char)((byte < ' ' && byte != '\t') || byte == 0x7f ? ' ' : byte);
	}
	return out + string.size;
}

void http_reply_header(struct http_request *request, struct str name, struct str value)
{
	struct http_connection *connection = request->connection;
	if (connection->reply.stage == REPLY_SENT)
		return;
	assert(connection->reply.stage == REPLY_STARTED);
	char *out = text_extend(&connection->reply_head, name.size + value.size + 4);
	out = mempcpy(copy_printable(out, name), ": ", 2);
	out = copy_printable(out, value);
	out[0] = '\r';
	out[1] = '\n';
}

void http_reply_length(struct http_request *request, uint64_t length)
{
	struct reply *reply = &request->connection->reply;
	if (reply->stage == REPLY_SENT)
		return;
	assert(reply->stage == REPLY_STARTED);
	struct text *head = &request->connection->reply_head;
	text_append(head, STR("Date: "));
	text_append(head, current_date());
	bool has_length = reply->status != 204 && reply->status != 304;
	bool open_ended = has_length && length == HTTP_LENGTH_UNKNOWN;
	reply->chunked = open_ended && !request->connection->head.is_version_1_0;
	reply->closes |= open_ended && !reply->chunked;
	if (reply->chunked) {
		text_append(head, STR("\r\nTransfer-Encoding: chunked"));
	} else if (has_length && !open_ended) {
		text_append(head, STR("\r\nContent-Length: "));
		text_append_u64(head, length);
	}
	reply->has_body = has_length && !str_equal(request->method, STR("HEAD"));
	reply->owed = reply->has_body ? length : 0;
	reply->stage = REPLY_HEAD_ENDED;
}

/* Whether the connection stays open is settled last, when most is known about the body. */
static struct iovec seal_head(struct http_connection *connection)
{
	struct reply *reply = &connection->reply;
	reply->closes = reply->closes || !connection->head.keep_alive ||
	                !body_can_be_discarded(connection) ||
	                atomic_load(&connection->peer->roster->stopping);
	struct text *head = &connection->reply_head;
	if (reply->closes)
		text_append(head, STR("\r\nConnection: close"));
	else if (connection->head.is_version_1_0)
		text_append(head, STR("\r\nConnection: keep-alive"));
	text_append(head, STR("\r\n\r\n"));

	reply->stage = REPLY_SENT;
	reply->pace = pace_begin(connection->service->stall_timeout_ms);
	telemetry_add(COUNTER_REQUESTS, 1);
	if (reply->status >= 400)
		telemetry_add(reply->status < 500 ? COUNTER_CLIENT_ERRORS : COUNTER_SERVER_ERRORS,
		              1);
	return (struct iovec){head->data, head->size};
}

/* `size` is that of the body among the pieces, which are changed. */
static yields enum http_result send_in_steps(struct http_connection *connection,
                                             struct iovec *pieces, size_t count, uint64_t size)
{
	struct transport *transport = &connection->peer->transport;
	for (uint64_t step; size > (step = tenant_step_bytes(&connection->visit)); size -= step) {
		assert(count);
		size_t last = count - 1;
		uint64_t later = size - step;
		for (; last && later >= pieces[last].iov_len; last--)
			later -= pieces[last].iov_len;
		pieces[last].iov_len -= later;
		struct iovec rest = {(char *)pieces[last].iov_base + pieces[last].iov_len, later};
		tenant_charge(&connection->visit, step);
		enum http_result result =
			transport_send(transport, pieces, last + 1, &connection->reply.pace);
		if (result)
			return result;
		pieces[last] = rest;
		pieces += last + !later;
		count -= last + !later;
		fiber_be_fair();
	}
	tenant_charge(&connection->visit, size);
	return transport_send(transport, pieces, count, &connection->reply.pace);
}

yields enum http_result http_send(struct http_request *request, const struct iovec *pieces,
                                  size_t count)
{
	struct http_connection *connection = request->connection;
	struct reply *reply = &connection->reply;
	assert(reply->stage >= REPLY_HEAD_ENDED && count <= http_pieces_max);
	if (reply->failure)
		return reply->failure;

	struct iovec all[3 + http_pieces_max];
	char chunk_head[24];
	size_t used = 0;
	uint64_t size = 0;
	if (reply->stage == REPLY_HEAD_ENDED)
		all[used++] = seal_head(connection);
	else
		fiber_be_fair();
	size_t first = used;
	used += reply->chunked;
	for (size_t i = 0; reply->has_body && i < count; i++) {
		if (pieces[i].iov_len)
			all[used++] = pieces[i];
		size += pieces[i].iov_len;
	}
	if (reply->chunked && size) {
		int length = snprintf(chunk_head, sizeof(chunk_head), "%" PRIx64 "\r\n", size);
		all[first] = (struct iovec){chunk_head, (size_t)length};
		all[used++] = (struct iovec){"\r\n", 2};
	} else if (reply->chunked) {
		used = first;
	}
	assert(size <= reply->owed);
	if (used)
		reply->failure = send_in_steps(connection, all, used, size);
	if (!reply->failure) {
		reply->owed -= size;
		telemetry_add(COUNTER_SENT_BYTES, size);
		account_count(USAGE_SENT_BYTES, size);
	}
	return reply->failure;
}

yields enum http_result http_send_last(struct http_request *request, const struct iovec *pieces,
                                       size_t count)
{
	struct reply *reply = &request->connection->reply;
	enum http_result result = http_send(request, pieces, count);
	if (!result && reply->chunked) {
		reply->chunked = false;
		result = http_send(request, &(struct iovec){"0\r\n\r\n", 5}, 1);
	}
	reply->owed = 0;
	return result;
}

yields enum http_result http_reply_body(struct http_request *request, struct str body)
{
	http_reply_length(request, body.size);
	return http_send(request, &(struct iovec){(void *)body.data, body.size}, 1);
}

bool http_reply_was_sent(const struct http_request *request)
{
	return request->connection->reply.stage == REPLY_SENT;
}

yields void reply_refuse(struct http_connection *connection, enum http_refusal refusal)
{
	struct http_request *request = &connection->head.request;
	request->connection = connection;
	connection->reply.closes = true;
	http_reply(request, refusals[refusal].status);
	http_reply_header(request, STR("Content-Type"), STR("application/xml"));
	if (refusal == REFUSAL_BUSY)
		http_reply_header(request, STR("Retry-After"), STR("1"));
	http_reply_body(request, arena_printf(&connection->arena,
	                                      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	                                      "<Error><Code>%s</Code><Message>%s</Message></Error>",
	                                      refusals[refusal].code, refusals[refusal].message));
}

yields bool reply_finish(struct http_connection *connection)
{
	static const enum http_refusal for_silence[] = {
		[HTTP_OK] = REFUSAL_NO_ANSWER,
		[HTTP_CLOSED] = REFUSAL_INCOMPLETE,
		[HTTP_TIMED_OUT] = REFUSAL_TIMEOUT,
		[HTTP_MALFORMED] = REFUSAL_CHUNK,
	};
	struct http_request *request = &connection->head.request;
	struct reply *reply = &connection->reply;
	if (reply->stage == REPLY_NONE)
		reply_refuse(connection, for_silence[connection->body.failure]);
	if (reply->stage == REPLY_STARTED)
		http_reply_length(request, 0);
	if (reply->stage == REPLY_HEAD_ENDED)
		http_send(request, NULL, 0);
	return !reply->failure && !reply->owed && !reply->closes;
}
