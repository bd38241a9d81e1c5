/* A request's body. llhttp must see every byte that it skips, so chunks are taken apart here. */
#include "base/clock.h"
#include "http/connection.h"
#include "telemetry/telemetry.h"

enum {
	direct_read_size_min = 4096,
	/*
	 * Between large reads lies only framing, and whatever is buffered beyond it must be copied.
	 * So buffering starts small after each, and doubles for as long as reads stay small.
	 */
	fill_size_min = 256,
	fill_size_max = 16 * 1024,
	chunk_line_size_max = 4096,
	trailer_size_max = 8192,
	discard_size_max = 256 * 1024,
	discard_timeout_ms = 2000,
};

void body_begin(struct http_connection *connection)
{
	uint64_t length = connection->head.request.content_length;
	struct body *body = &connection->body;
	*body = (struct body){
		.chunked = length == HTTP_LENGTH_UNKNOWN,
		.owes_continue = connection->head.expects_continue,
		.fill_size = fill_size_min,
		.pace = pace_begin(connection->service->stall_timeout_ms),
	};
	if (body->chunked) {
		body->stage = BODY_CHUNK_START;
	} else if (length) {
		body->stage = BODY_DATA;
		body->left = length;
	}
}

/* 0 once the time is up. */
static uint64_t patience_ms(const struct http_connection *connection)
{
	uint64_t deadline_ms = connection->body.deadline_ms;
	if (!deadline_ms)
		return pace_patience_ms(&connection->body.pace);
	return deadline_ms - min_u64(clock_steady_ms(), deadline_ms);
}

static yields enum http_result fill(struct http_connection *connection)
{
	uint64_t timeout_ms = patience_ms(connection);
	if (!timeout_ms)
		return HTTP_TIMED_OUT;
	size_t size = connection->body.fill_size;
	connection->body.fill_size = min_u64(2 * size, fill_size_max);
	fiber_be_fair();
	struct input *input = &connection->input;
	size_t old_size = input_unread(input).size;
	uint64_t start_ns = clock_steady_ns();
	enum http_result result = input_fill(input, &connection->peer->transport, size,
	                                     TRANSPORT_TRY_FIRST, timeout_ms);
	pace_record(&connection->body.pace, clock_steady_ns() - start_ns,
	            input_unread(input).size - old_size);
	return result;
}

static yields enum http_result receive_directly(struct http_connection *connection, void *buffer,
                                                size_t size, size_t *got)
{
	uint64_t timeout_ms = patience_ms(connection);
	if (!timeout_ms)
		return HTTP_TIMED_OUT;
	connection->body.fill_size = fill_size_min;
	fiber_be_fair();
	uint64_t start_ns = clock_steady_ns();
	enum http_result result = transport_receive(&connection->peer->transport, buffer, size,
	                                            TRANSPORT_ALL_DUE, timeout_ms, got);
	pace_record(&connection->body.pace, clock_steady_ns() - start_ns, *got);
	return result;
}

/* The line, without its CRLF, lasts until the next fill. */
static yields enum http_result take_line(struct http_connection *connection, size_t size_max,
                                         struct str *line)
{
	for (;;) {
		struct str rest = input_unread(&connection->input);
		*line = str_cut(&rest, '\n');
		if (line->size > size_max + 1)
			return HTTP_MALFORMED;
		if (rest.data)
			break;
		enum http_result result = fill(connection);
		if (result)
			return result;
	}
	if (!str_ends_with(*line, STR("\r")))
		return HTTP_MALFORMED;
	connection->input.start += line->size + 1;
	line->size--;
	return HTTP_OK;
}

/* Takes one line of framing. Trailers are dropped: S3's own travel inside the body. */
static yields enum http_result take_framing(struct http_connection *connection)
{
	struct body *body = &connection->body;
	struct str line;
	enum http_result result = take_line(
		connection, body->stage == BODY_CHUNK_END ? 0 : chunk_line_size_max, &line);
	if (result)
		return result;
	if (body->stage == BODY_CHUNK_END) {
		body->stage = BODY_CHUNK_START;
	} else if (body->stage == BODY_CHUNK_START) {
		if (!http_chunk_size_parse(line, &body->left))
			return HTTP_MALFORMED;
		body->stage = body->left ? BODY_DATA : BODY_TRAILERS;
	} else if (line.size) {
		body->trailer_size += line.size;
		if (body->trailer_size > trailer_size_max || str_find(line, STR(":")) <= 0 ||
		    str_find(line, STR("\r")) >= 0)
			return HTTP_MALFORMED;
	} else {
		body->stage = BODY_ENDED;
	}
	return HTTP_OK;
}

/* With no `buffer`, drops the bytes. */
static yields enum http_result take_data(struct http_connection *connection, void *buffer,
                                         size_t size, size_t *got)
{
	struct body *body = &connection->body;
	struct input *input = &connection->input;
	size_t wanted = min_u64(size, body->left);
	bool is_all_that_is_left = !body->chunked && wanted == body->left;
	if (input->start == input->end && buffer &&
	    (wanted >= direct_read_size_min || is_all_that_is_left))
		return receive_directly(connection, buffer, wanted, got);
	enum http_result result = input->start == input->end ? fill(connection) : HTTP_OK;
	*got = min_u64(wanted, input->end - input->start);
	if (buffer && *got)
		memcpy(buffer, input->data + input->start, *got);
	input->start += *got;
	return result;
}

static yields enum http_result read_body(struct http_connection *connection, void *buffer,
                                         size_t size, size_t *got)
{
	struct body *body = &connection->body;
	*got = 0;
	while (!body->failure && body->stage != BODY_DATA && body->stage != BODY_ENDED)
		body->failure = take_framing(connection);
	if (body->failure || body->stage == BODY_ENDED || !size)
		return body->failure;

	body->failure = take_data(connection, buffer, size, got);
	body->left -= *got;
	if (!body->left)
		body->stage = body->chunked ? BODY_CHUNK_END : BODY_ENDED;
	telemetry_add(COUNTER_RECEIVED_BYTES, *got);
	account_count(USAGE_RECEIVED_BYTES, *got);
	return body->failure;
}

yields enum http_result http_read(struct http_request *request, void *buffer, size_t size,
                                  size_t *got)
{
	struct http_connection *connection = request->connection;
	struct body *body = &connection->body;
	if (body->owes_continue && body->stage != BODY_ENDED &&
	    connection->reply.stage != REPLY_SENT) {
		struct iovec piece = {CONTINUE_REPLY, sizeof(CONTINUE_REPLY) - 1};
		body->owes_continue = false;
		body->failure =
			transport_send(&connection->peer->transport, &piece, 1, &body->pace);
		connection->reply.failure = body->failure;
	}
	size = min_u64(size, tenant_step_bytes(&connection->visit));
	enum http_result result = read_body(connection, buffer, size, got);
	tenant_charge(&connection->visit, *got);
	return result;
}

bool body_can_be_discarded(const struct http_connection *connection)
{
	const struct body *body = &connection->body;
	if (body->stage == BODY_ENDED)
		return true;
	/* A client that was never told to go on may send its body or its next request. */
	if (body->failure || body->owes_continue || body->left > discard_size_max)
		return false;
	/* A handler that succeeded leaves little but the last chunk; after an error, who knows. */
	return !body->chunked || connection->reply.status < 300;
}

yields bool body_discard(struct http_connection *connection)
{
	struct body *body = &connection->body;
	if (body->stage == BODY_ENDED)
		return true;
	body->deadline_ms = clock_steady_ms() +
	                    min_u64(discard_timeout_ms, connection->service->stall_timeout_ms);
	for (size_t discarded = 0, got; body->stage != BODY_ENDED; discarded += got)
		if (discarded > discard_size_max || read_body(connection, NULL, SIZE_MAX, &got))
			return false;
	return true;
}
