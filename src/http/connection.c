/* A connection's fiber: waits for a head, runs the handler, and repeats until it parks or closes.
 */
#include "http/connection.h"

#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "http/peer.h"
#include "runtime/request_log.h"
#include "telemetry/telemetry.h"

enum {
	/* Holds a usual head with a small body. More would only copy more of a large body. */
	head_fill_size = 8 * 1024,
	/* Garbage shows within its first bytes. After those, only a new line is worth a new look.
	 */
	head_eager_size = 64,
};

enum next {
	NEXT_REQUEST,
	NEXT_PARK,
	NEXT_CLOSE,
	NEXT_LINGER, /* close once the client has stopped sending */
};

static yields enum next refuse(struct http_connection *connection, enum http_refusal refusal)
{
	connection->body = (struct body){0};
	reply_refuse(connection, connection->peer->refused ? REFUSAL_BUSY : refusal);
	bool is_in_the_way = refusal == REFUSAL_TIMEOUT && peer_is_pressed(connection->peer);
	return connection->reply.failure || is_in_the_way ? NEXT_CLOSE : NEXT_LINGER;
}

static bool is_between_requests(const struct http_connection *connection)
{
	const struct peer *peer = connection->peer;
	return !input_unread(&connection->input).size && !peer->head_deadline_ms &&
	       !peer->refused && transport_is_at_rest(&peer->transport);
}

/* While it waits between requests, the roster may dismiss the connection. */
static yields enum http_result receive_head_bytes(struct http_connection *connection,
                                                  bool just_woken)
{
	struct peer *peer = connection->peer;
	bool idle = !just_woken && is_between_requests(connection);
	if (idle) {
		atomic_store(&peer->between_requests, true);
		if (atomic_load(&peer->roster->stopping))
			return HTTP_CLOSED;
	}
	enum http_result result =
		input_fill(&connection->input, &peer->transport, head_fill_size,
	                   idle ? TRANSPORT_WAIT_FIRST : TRANSPORT_TRY_FIRST, peer_park_after_ms);
	if (!idle || atomic_exchange(&peer->between_requests, false))
		return result;
	/* A request that crossed the dismissal gets no answer: clients retry on a stale connection.
	 */
	connection->input.start = connection->input.end;
	return HTTP_CLOSED;
}

/* `new_size` bytes have arrived since the last look. */
static enum http_refusal look_for_head(struct http_connection *connection, size_t new_size)
{
	struct input *input = &connection->input;
	/* Some clients end a body with a line break too many. */
	while (str_starts_with(input_unread(input), STR("\r\n")))
		input->start += 2;
	struct str unread = input_unread(input);
	size_t old_size = unread.size - min_u64(new_size, unread.size);
	if (old_size >= head_eager_size && unread.size < http_head_size_max &&
	    !memchr(unread.data + old_size, '\n', unread.size - old_size))
		return REFUSAL_NONE;
	return http_head_parse(unread, &connection->arena, &connection->head);
}

static bool can_park(const struct http_connection *connection)
{
	return input_unread(&connection->input).size <= peer_saved_size_max &&
	       !connection->peer->refused && transport_is_at_rest(&connection->peer->transport);
}

/* Starts the head's clock with its first byte, or with that of a handshake. */
static bool is_overdue(struct http_connection *connection, bool has_begun,
                       uint64_t waiting_since_ms)
{
	struct peer *peer = connection->peer;
	uint64_t now_ms = clock_steady_ms();
	if (!peer->head_deadline_ms && (has_begun || !can_park(connection)))
		peer->head_deadline_ms = now_ms + connection->service->head_timeout_ms;
	if (!peer->head_deadline_ms)
		return now_ms >= peer->idle_since_ms + connection->service->idle_timeout_ms;
	return now_ms >= peer->head_deadline_ms ||
	       (!can_park(connection) && peer_is_pressed(peer) &&
	        now_ms >= waiting_since_ms + peer_pressed_patience_ms);
}

static yields enum next give_up_on_head(struct http_connection *connection,
                                        enum http_refusal refusal)
{
	if (connection->peer->transport.lacks_tls)
		return refuse(connection, REFUSAL_NEEDS_TLS);
	if (input_unread(&connection->input).size || connection->peer->refused)
		return refuse(connection, refusal);
	return NEXT_CLOSE;
}

static yields enum next await_head(struct http_connection *connection, bool just_woken)
{
	struct peer *peer = connection->peer;
	connection->head = (struct http_head){0};
	connection->reply = (struct reply){0};
	uint64_t waiting_since_ms = just_woken ? clock_steady_ms() : peer->idle_since_ms;
	size_t new_size = just_woken ? 0 : input_unread(&connection->input).size;
	for (bool timed_out = false, first = true;; just_woken = first = false) {
		enum http_refusal refusal =
			new_size ? look_for_head(connection, new_size) : REFUSAL_NONE;
		if (refusal || (connection->head.size && peer->refused))
			return refuse(connection, refusal);
		if (connection->head.size)
			return NEXT_REQUEST;
		if ((!first || new_size) && is_overdue(connection, new_size > 0, waiting_since_ms))
			return give_up_on_head(connection, REFUSAL_TIMEOUT);
		if (!just_woken && (timed_out || atomic_load(&peer->roster->crowded)) &&
		    can_park(connection))
			return NEXT_PARK;
		if (!first)
			fiber_be_fair();

		size_t old_size = input_unread(&connection->input).size;
		enum http_result result = receive_head_bytes(connection, just_woken);
		if (result == HTTP_CLOSED)
			return give_up_on_head(connection, REFUSAL_INCOMPLETE);
		timed_out = result == HTTP_TIMED_OUT;
		new_size = input_unread(&connection->input).size - old_size;
	}
}

yields bool http_admit(struct http_request *request, struct ticket ticket)
{
	struct http_connection *connection = request->connection;
	if (!seats_take(&connection->peer->roster->seats, ticket.tenant))
		return false;
	connection->seated_tenant = ticket.tenant;
	return tenant_begin(&connection->visit, ticket);
}

static void dismiss(struct http_connection *connection)
{
	tenant_end(&connection->visit);
	if (connection->seated_tenant)
		seats_give(&connection->peer->roster->seats, connection->seated_tenant);
	connection->seated_tenant = 0;
}

/* Without the query, where a presigned address has its signature. */
static void log_request(const struct http_connection *connection)
{
	const struct http_request *request = &connection->head.request;
	struct str host = http_header(request, STR("host"));
	const struct log_field fields[] = {
		{"door", STR("s3")},
		{"method", request->method},
		{"host", host.data ? host : STR("")},
		{"path", request->path},
		{"status", .number = connection->reply.status},
	};
	request_log_write(&connection->account, fields, COUNT_OF(fields));
}

static void close_account(struct http_connection *connection)
{
	struct account *account = &connection->account;
	account_count(USAGE_ERRORS, connection->reply.status >= 500);
	transport_probe(&connection->peer->transport, account);
	account_close(account);
	if (accounts_are_kept())
		telemetry_observe(HISTOGRAM_REQUEST_NS, account->until_ns - account->began_ns);
	if (request_log_wants(account))
		log_request(connection);
}

static yields enum next answer(struct http_connection *connection)
{
	account_open(&connection->account);
	struct peer *peer = connection->peer;
	struct http_request *request = &connection->head.request;
	request->secure = peer->transport.tls != NULL;
	request->arena = &connection->arena;
	request->connection = connection;
	request->id = connection->account.id;
	connection->input.start += connection->head.size;
	peer->head_deadline_ms = 0;
	body_begin(connection);

	connection->service->handle(connection->service->context, request);
	bool reusable = reply_finish(connection);
	dismiss(connection);
	close_account(connection);
	atomic_store_explicit(&peer->idle_since_ms, connection->account.until_ns / 1000000,
	                      memory_order_relaxed);
	arena_clear(&connection->arena);

	if (reusable && body_discard(connection)) {
		fiber_be_fair();
		return NEXT_REQUEST;
	}
	bool client_is_done =
		connection->body.stage == BODY_ENDED && !input_unread(&connection->input).size &&
		(!connection->head.keep_alive || atomic_load(&peer->roster->stopping));
	return client_is_done || connection->reply.failure == HTTP_TIMED_OUT ? NEXT_CLOSE
	                                                                     : NEXT_LINGER;
}

/* The roster also wakes a connection whose head is overdue, so that it can be told. */
static bool was_woken_to_expire(const struct peer *peer)
{
	return peer->head_deadline_ms && clock_steady_ms() >= peer->head_deadline_ms &&
	       !poll(&(struct pollfd){peer->transport.socket, POLLIN}, 1, 0);
}

yields bool connection_serve(void *service, struct peer *peer)
{
	struct http_connection connection = {.service = service, .peer = peer};
	input_push(&connection.input, (struct str){peer->saved, peer->saved_size});
	free(peer->saved);
	peer->saved = NULL;

	enum next next = was_woken_to_expire(peer) ? give_up_on_head(&connection, REFUSAL_TIMEOUT)
	                                           : await_head(&connection, true);
	while (next == NEXT_REQUEST) {
		next = answer(&connection);
		if (next == NEXT_REQUEST)
			next = await_head(&connection, false);
	}

	if (next == NEXT_PARK) {
		struct str unread = input_unread(&connection.input);
		peer->saved = unread.size ? str_duplicate(unread) : NULL;
		peer->saved_size = unread.size;
		transport_shrink(&peer->transport);
	}
	free(connection.input.data);
	text_free(&connection.reply_head);
	arena_clear(&connection.arena);
	if (next == NEXT_LINGER)
		peer_linger(peer);
	return next == NEXT_PARK;
}
