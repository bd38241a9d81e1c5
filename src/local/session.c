/* Each side proves that it knows the key's secret, the client first. */
#include "local/connection.h"

void local_refuse(struct local_connection *connection, const char *reason)
{
	connection->answer = (struct local_answer){LOCAL_REFUSED, .text = str_from(reason)};
}

static bool turn_away(struct local_connection *connection, const char *reason)
{
	local_refuse(connection, reason);
	connection->closing = true;
	return false;
}

void local_greet(struct local_connection *connection)
{
	struct session *session = connection->session;
	struct local_challenge *challenge = &session->challenge;
	if (session->stage != SESSION_NEW || connection->request.token.size != local_token_size) {
		turn_away(connection, "the greeting is out of place");
		return;
	}
	session->stage = SESSION_CHALLENGED;
	challenge->server_id = connection->door->id;
	memcpy(&challenge->client_nonce, connection->request.token.data, local_token_size);
	random_bytes(&challenge->server_nonce, local_token_size);
	connection->answer =
		(struct local_answer){.token = local_token_str(&challenge->server_nonce),
	                              .text = local_token_str(&challenge->server_id)};
}

static bool find_key(struct local_connection *connection, struct str access_key)
{
	return access_key.size && access_key.size <= auth_access_key_size_max &&
	       !auth_find(connection->door->service.auth, access_key, &connection->arena,
	                  &connection->identity);
}

static struct checksum hash_secret(const struct identity *identity)
{
	return checksum_of(CHECKSUM_SHA256, identity->secret_key.data, identity->secret_key.size);
}

void local_check_proof(struct local_connection *connection)
{
	struct session *session = connection->session;
	const struct local_request *request = &connection->request;
	bool known =
		session->stage == SESSION_CHALLENGED && find_key(connection, request->access_key);
	struct str secret = known ? connection->identity.secret_key : STR("");
	struct local_token proof = local_prove(&session->challenge, LOCAL_CLIENT, secret);
	if (!known || !local_token_matches(&proof, request->token)) {
		turn_away(connection, "the access key or its secret is wrong");
		return;
	}
	session->stage = SESSION_PROVEN;
	session->access_key_size = request->access_key.size;
	memcpy(session->access_key, request->access_key.data, request->access_key.size);
	session->secret = hash_secret(&connection->identity);
	proof = local_prove(&session->challenge, LOCAL_SERVER, secret);
	connection->answer = (struct local_answer){
		.token = arena_copy(&connection->arena, local_token_str(&proof))};
}

bool local_identify(struct local_connection *connection)
{
	const struct session *session = connection->session;
	if (session->stage != SESSION_PROVEN)
		return turn_away(connection, "this door needs a key");
	if (!find_key(connection, (struct str){session->access_key, session->access_key_size}))
		return turn_away(connection, "the key has been deleted");
	struct checksum secret = hash_secret(&connection->identity);
	return checksum_equal(&secret, &session->secret) ||
	       turn_away(connection, "the key has a new secret");
}
