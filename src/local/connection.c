/* A connection's fiber: takes a message, answers it, and repeats until it parks or closes. */
#include "local/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "http/peer.h"
#include "runtime/account.h"
#include "runtime/net.h"
#include "runtime/request_log.h"

enum {
	/* A client that has stalled keeps its turn at the drive no longer than this. */
	turn_max_ms = 100,
	review_interval_ms = 3000,
	/* The kernel counts a packet at this or more, and one that is being read at 1 for a moment.
	 */
	unread_size_min = 64,
};

static_assert(sizeof(struct session) <= peer_saved_size_max, "a parked connection can keep it");

/* A client that did not read its answers could otherwise pile up the server's descriptors. */
static bool has_unread_answer(int socket)
{
	int size = 0;
	return ioctl(socket, SIOCOUTQ, &size) || size >= unread_size_min;
}

static void send_answer(struct local_connection *connection)
{
	int socket = connection->peer->transport.socket;
	struct text bytes = {0};
	local_answer_encode(&bytes, &connection->answer);
	union {
		struct cmsghdr head;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = {.bytes = {0}};
	struct msghdr message = {.msg_iov = &(struct iovec){bytes.data, bytes.size},
	                         .msg_iovlen = 1};
	if (connection->direct.has_turn) {
		control.head = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
		memcpy(CMSG_DATA(&control.head), &connection->direct.file, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	if (has_unread_answer(socket) || sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		connection->closing = true;
	text_free(&bytes);
}

/* False if the message has no answer. */
static yields bool run_request(struct local_connection *connection)
{
	struct session *session = connection->session;
	enum local_kind kind = connection->request.kind;
	if (kind == LOCAL_HELLO) {
		local_greet(connection);
	} else if (kind == LOCAL_PROVE) {
		local_check_proof(connection);
	} else if (session->stage == SESSION_PROVEN && kind == LOCAL_DONE) {
		return false;
	} else if (session->stage == SESSION_PROVEN && kind == LOCAL_CLOSE) {
		lease_release(connection->door->service.leases, &session->leases,
		              connection->request.lease);
		return false;
	} else if (local_identify(connection)) {
		account_identify(connection->identity.ticket, connection->identity.name);
		local_serve_object(connection);
	}
	return true;
}

static void log_request(const struct account *account, const struct local_request *request)
{
	const struct log_field fields[] = {
		{"door", STR("local")},
		{"command", request->kind == LOCAL_OPEN   ? STR("open")
	                    : request->kind == LOCAL_READ ? STR("read")
	                                                  : STR("check")},
		{"bucket", request->bucket.data ? request->bucket : STR("")},
		{"key", request->key.data ? request->key : STR("")},
	};
	request_log_write(account, fields, COUNT_OF(fields));
}

static yields void take_message(struct local_connection *connection, struct str bytes)
{
	struct peer *peer = connection->peer;
	bool answers = true;
	struct account account;
	account_open(&account);
	if (peer->refused || !local_request_decode(bytes, &connection->request)) {
		local_refuse(connection,
		             peer->refused ? "it has too many clients"
		                           : "the message is malformed, or of another version");
		connection->closing = true;
	} else {
		answers = run_request(connection);
	}
	if (answers)
		send_answer(connection);
	account_close(&account);
	if (account.tenant.number && request_log_wants(&account))
		log_request(&account, &connection->request);
	arena_clear(&connection->arena);
	peer->idle_since_ms = clock_steady_ms();
	/* Closing it would take its leases away. */
	peer->lasting = connection->session->leases.count > 0;
}

/* A client whose key has gone could otherwise keep its leases, and their space, by saying nothing.
 */
static bool review_key(struct local_connection *connection)
{
	uint64_t now_ms = clock_steady_ms();
	if (!connection->peer->lasting || now_ms < connection->peer->review_ms)
		return false;
	connection->peer->review_ms = now_ms + review_interval_ms;
	local_identify(connection);
	arena_clear(&connection->arena);
	return true;
}

/* -ETIMEDOUT if it should park. The roster may dismiss it meanwhile. */
static yields ssize_t await_message(struct local_connection *connection, bool just_woken)
{
	struct peer *peer = connection->peer;
	int socket = peer->transport.socket;
	char *input = connection->input;
	size_t size = sizeof(connection->input);
	bool reviewed = review_key(connection);
	if (connection->closing)
		return 0;
	if (just_woken)
		return net_receive(socket, input, size, 0, reviewed ? 1 : peer_park_after_ms);
	if (connection->direct.has_turn)
		return net_await(socket, input, size, turn_max_ms);
	atomic_store(&peer->between_requests, true);
	ssize_t got = roster_is_pressed(peer->roster)
	                      ? -ETIMEDOUT
	                      : net_await(socket, input, size, peer_park_after_ms);
	return atomic_exchange(&peer->between_requests, false) ? got : 0;
}

yields bool local_connection_serve(void *door, struct peer *peer)
{
	if (!peer->saved)
		peer->saved = must_calloc(1, sizeof(struct session));
	struct local_connection *connection = must_realloc(NULL, sizeof(*connection));
	memset(connection, 0, offsetof(struct local_connection, input));
	connection->door = door;
	connection->peer = peer;
	connection->session = (struct session *)peer->saved;
	for (bool just_woken = true; !connection->closing; just_woken = false) {
		ssize_t size = await_message(connection, just_woken);
		direct_close(&connection->direct);
		if (size <= 0) {
			connection->closing = size != -ETIMEDOUT || peer->refused;
			break;
		}
		take_message(connection, (struct str){connection->input, (size_t)size});
		fiber_be_fair();
	}
	direct_close(&connection->direct);
	bool parks = !connection->closing;
	if (!parks)
		lease_release_all(connection->door->service.leases, &connection->session->leases);
	free(connection);
	return parks;
}
