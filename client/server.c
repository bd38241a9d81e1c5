#include "server.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/unix_socket.h"
#include "client.h"
#include "codec/encoding.h"

enum {
	obstacle_lasts_ms = 10 * 1000
};

static json_t *parse_answer(const struct s3client *s3)
{
	struct str answer = s3client_answer(s3);
	return json_loadb(answer.data, answer.size, 0, NULL);
}

static const char *member(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

/* Any other refusal only shows that the server lacks the call. */
static bool would_refuse_anything(const struct s3client *s3, struct failure *failure)
{
	const char *code = s3client_error(s3)->code;
	struct failure found;
	failure_from_s3(&found, s3);
	if (found.code != STOKER_UNAVAILABLE && strcmp(code, "InvalidAccessKeyId") &&
	    strcmp(code, "SignatureDoesNotMatch") && strcmp(code, "RequestTimeTooSkewed"))
		return false;
	*failure = found;
	return true;
}

/*
 * Out of the server's scope, another user could listen at its socket's name, pass the handshake on
 * to the real door, and then both use our key there and give us files of their own.
 */
static struct reason find_socket(const json_t *answer, const char *chosen, struct server *server)
{
	const char *socket = member(answer, "socket"), *scope = member(answer, "scope");
	if (!server->is_stoker)
		return (struct reason){"the server is not Stoker"};
	if (!socket)
		return (struct reason){"the server's local door is off"};
	if (!chosen && (!scope || !*scope || strcmp(scope, unix_socket_scope(socket).text)))
		return (struct reason){SERVER_ELSEWHERE};
	snprintf(server->socket, sizeof(server->socket), "%s", chosen ? chosen : socket);
	return (struct reason){""};
}

static bool ask(struct worker *worker, struct server *server, struct failure *failure)
{
	struct s3client *s3 = worker_s3(worker);
	bool answered = s3client_send(s3, &(struct s3client_request){"GET", STR("/_stoker/local")});
	if (!answered && would_refuse_anything(s3, failure))
		return false;
	json_t *answer = answered ? parse_answer(s3) : NULL;
	*server = (struct server){UINT64_MAX};
	server->is_stoker =
		hex_decode(str_from(member(answer, "server")), server->id.bytes, local_token_size);
	server->obstacle = find_socket(answer, worker->client->local_socket, server);
	if (server->obstacle.text[0])
		server->until_ms = clock_steady_ms() + obstacle_lasts_ms;
	json_decref(answer);
	return true;
}

bool server_learn(struct worker *worker, bool anew, struct server *server, struct failure *failure)
{
	client_lock();
	*server = worker->client->server;
	client_unlock();
	if (!anew && clock_steady_ms() < server->until_ms)
		return true;
	if (!ask(worker, server, failure))
		return false;
	client_lock();
	worker->client->server = *server;
	client_unlock();
	return true;
}

void server_note_obstacle(struct worker *worker, const struct reason *obstacle)
{
	client_lock();
	worker->client->server.obstacle = *obstacle;
	worker->client->server.until_ms = clock_steady_ms() + obstacle_lasts_ms;
	client_unlock();
}

json_t *server_call(struct worker *worker, const char *call, struct str bucket, json_t *body,
                    struct failure *failure)
{
	char *document = json_dumps(body, JSON_COMPACT);
	json_decref(body);
	if (!document) {
		failure_no_memory(failure);
		return NULL;
	}
	struct text path = {0};
	text_printf(&path, "/_stoker/%s/%.*s", call, STR_ARG(bucket));
	struct s3client *s3 = worker_s3(worker);
	struct s3client_request request = {
		"POST", text_str(&path), .body = {strlen(document), document}, .repeatable = true};
	bool done = s3client_send(s3, &request);
	text_free(&path);
	free(document);

	json_t *answer = parse_answer(s3);
	if (done && answer)
		return answer;
	if (done)
		failure_set(failure, STOKER_FAILED, "the answer to /_stoker/%s is not JSON", call);
	else
		failure_from_s3(failure, s3);
	if (member(answer, "message"))
		failure_set(failure, failure->code, "%s", member(answer, "message"));
	json_decref(answer);
	return NULL;
}
