#include "server.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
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

static bool ask(struct worker *worker, struct server *server, struct failure *failure)
{
	struct s3client *s3 = worker_s3(worker);
	bool answered = s3client_send(s3, &(struct s3client_request){"GET", STR("/_stoker/local")});
	const struct s3client_error *error = s3client_error(s3);
	if (!answered && (!error->status || !strcmp(error->code, "InvalidAccessKeyId") ||
	                  !strcmp(error->code, "SignatureDoesNotMatch")))
		return failure_from_s3(failure, s3);
	json_t *answer = answered ? parse_answer(s3) : NULL;
	const char *socket = member(answer, "socket");
	*server = (struct server){UINT64_MAX};
	server->is_stoker =
		hex_decode(str_from(member(answer, "server")), server->id.bytes, local_token_size);
	if (server->is_stoker && socket) {
		const char *chosen = worker->client->local_socket;
		snprintf(server->socket, sizeof(server->socket), "%s", chosen ? chosen : socket);
	} else {
		server->until_ms = clock_steady_ms() + obstacle_lasts_ms;
		server->obstacle = server->is_stoker
		                           ? (struct reason){"the server's local door is off"}
		                           : (struct reason){"the server is not Stoker"};
	}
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
