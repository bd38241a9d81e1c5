/* A connection's fiber: reads a command, runs it, and repeats until it parks or closes. */
#include "resp/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "http/peer.h"
#include "resp/reply.h"
#include "runtime/request_log.h"
#include "telemetry/telemetry.h"

enum {
	stranger_stall_timeout_max_ms = 5000,
	reserve_retry_ms = 2,
	keepalive_idle_s = 120,
	keepalive_interval_s = 20,
};

static_assert(sizeof(struct session) <= peer_saved_size_max, "a parked connection can keep it");

/* Nothing else would find out that the host of an idle client has died. */
static void keep_alive(int socket)
{
	setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){keepalive_idle_s}, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){keepalive_interval_s}, sizeof(int));
}

static struct session *session_of(struct resp_door *door, struct peer *peer)
{
	if (!peer->saved) {
		struct session *session = must_calloc(1, sizeof(*session));
		session->id = atomic_fetch_add(&door->last_session_id, 1) + 1;
		peer->saved = (char *)session;
		keep_alive(peer->transport.socket);
		channel_tune_socket(&peer->transport);
	}
	return (struct session *)peer->saved;
}

static void keep_reserved(struct resp_connection *connection, uint64_t bytes)
{
	if (connection->reserved_bytes <= bytes)
		return;
	allowance_give(&connection->door->long_commands, connection->reserved_bytes - bytes);
	connection->reserved_bytes = bytes;
}

/* All at once, so that no two commands can each hold a part and wait for the rest. */
static yields bool reserve_if_long(struct resp_connection *connection)
{
	if (connection->reserved_bytes ||
	    resp_parser_held_bytes(&connection->parser) < long_command_size_min)
		return true;
	struct resp_door *door = connection->door;
	uint64_t start_ms = clock_steady_ms();
	while (!allowance_take(&door->long_commands, long_command_reserve_size)) {
		if (!clock_was_within(start_ms, door->timeouts.stall_ms))
			return false;
		fiber_sleep_for(reserve_retry_ms, WAIT_MEMORY);
	}
	connection->reserved_bytes = long_command_reserve_size;
	return true;
}

/* A stranger's commands share one short patience, or it could keep a fiber by trickling them. */
static void expect_command(struct resp_connection *connection, bool is_first)
{
	bool authenticated = connection->session->access_key_size;
	uint64_t stall_ms = connection->door->timeouts.stall_ms;
	if (authenticated)
		channel_set_patience(&connection->channel, stall_ms, true);
	else if (is_first || connection->parser.authenticated)
		channel_set_patience(&connection->channel,
		                     min_u64(stall_ms, stranger_stall_timeout_max_ms), false);
	connection->parser.authenticated = authenticated;
	atomic_store_explicit(&connection->peer->lasting, authenticated, memory_order_relaxed);
}

static yields void end_command(struct resp_connection *connection)
{
	command_end(connection);
	resp_parser_clear(&connection->parser);
	keep_reserved(connection, 0);
}

static void close_account(struct resp_connection *connection)
{
	if (!connection->has_account)
		return;
	connection->has_account = false;
	transport_probe(&connection->peer->transport, &connection->account);
	account_close(&connection->account);
	/* None of the client's words: any of them could be a secret. */
	if (request_log_wants(&connection->account)) {
		const struct log_field fields[] = {
			{"door", STR("redis")},
			{"command",
		         connection->command ? str_from(connection->command->name) : STR("")},
			{"errors", .number = connection->account.usage.counts[USAGE_ERRORS]},
		};
		request_log_write(&connection->account, fields, COUNT_OF(fields));
	}
	connection->command = NULL;
}

static yields void hang_up(struct resp_connection *connection, const char *reason)
{
	resp_reply_error(connection, "ERR %s", reason);
	connection->closing = true;
}

static yields void use_input(struct resp_connection *connection)
{
	struct resp_parser *parser = &connection->parser;
	if (!connection->has_account)
		account_open(&connection->account);
	connection->has_account = true;
	if (!reserve_if_long(connection)) {
		hang_up(connection, "too many long commands are under way");
		return;
	}
	enum resp_event event = resp_parser_feed(parser, &connection->channel.unread);
	if (event == RESP_MALFORMED) {
		hang_up(connection,
		        arena_printf(&connection->arena, "Protocol error: %s", parser->error).data);
	} else if (event == RESP_LONG_WORD) {
		command_offer_long_word(connection);
	} else if (event == RESP_COMMAND) {
		keep_reserved(connection, resp_parser_held_bytes(parser));
		telemetry_add(COUNTER_RESP_COMMANDS, 1);
		command_run(connection);
		end_command(connection);
		expect_command(connection, false);
		if (channel_has_input(&connection->channel))
			channel_flush_if_old(&connection->channel);
		else
			channel_flush(&connection->channel);
		close_account(connection);
		fiber_be_fair();
	}
}

/* False if none came, and the connection should park. The roster may dismiss it meanwhile. */
static yields bool await_command(struct resp_connection *connection, bool just_woken)
{
	struct peer *peer = connection->peer;
	struct channel *channel = &connection->channel;
	channel_flush(channel);
	close_account(connection); /* of an empty line */
	if (channel->broken || channel_has_input(channel))
		return true;
	if (just_woken) {
		channel_await(channel, TRANSPORT_TRY_FIRST, peer_park_after_ms);
		return channel_has_input(channel);
	}
	atomic_store(&peer->between_requests, true);
	if (!roster_is_pressed(peer->roster))
		channel_await(channel, TRANSPORT_WAIT_FIRST, peer_park_after_ms);
	channel->broken |= !atomic_exchange(&peer->between_requests, false);
	return channel_has_input(channel);
}

static yields void converse(struct resp_connection *connection)
{
	struct channel *channel = &connection->channel;
	for (bool just_woken = true; !channel->broken && !connection->closing; just_woken = false) {
		if (channel->unread.size)
			use_input(connection);
		else if (channel_has_input(channel) ||
		         !resp_parser_is_between_commands(&connection->parser))
			channel_fill(channel);
		else if (!await_command(connection, just_woken))
			break;
	}
	if (connection->peer->transport.lacks_tls) {
		channel->broken = false;
		hang_up(connection, "this port speaks TLS: use rediss://, or start the "
		                    "server with --resp-tls off");
	}
}

/* Under TLS no reply can leave before the client has shaken hands and spoken. */
static yields void refuse(struct resp_connection *connection)
{
	channel_set_patience(&connection->channel, peer_pressed_patience_ms, false);
	if (connection->peer->transport.tls_service)
		channel_fill(&connection->channel);
	hang_up(connection, "max number of clients reached");
}

yields bool resp_connection_serve(void *door, struct peer *peer)
{
	struct resp_connection *connection = must_realloc(NULL, sizeof(*connection));
	memset(connection, 0, offsetof(struct resp_connection, channel));
	connection->door = door;
	connection->peer = peer;
	connection->session = session_of(door, peer);
	struct channel *channel = &connection->channel;
	channel_open(channel, &peer->transport,
	             (struct spool){store_pool(connection->door->service.store),
	                            &connection->door->spools});
	expect_command(connection, true);
	if (peer->refused)
		refuse(connection);
	else
		converse(connection);
	end_command(connection);
	channel_flush(channel);
	close_account(connection);

	bool parks = !channel->broken && !connection->closing;
	bool lingers = !channel->broken && connection->closing;
	resp_parser_free(&connection->parser);
	channel_close(channel);
	free(connection);
	if (parks)
		transport_shrink(&peer->transport);
	if (lingers)
		peer_linger(peer);
	return parks;
}
