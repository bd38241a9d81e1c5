#include "door.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork_guard.h"
#include "base/unix_socket.h"

enum {
	/* For what the server does at once: taking a message, and shaking hands. */
	short_timeout_max_ms = 5000
};

static uint64_t short_timeout_ms(const struct worker *worker)
{
	return min_u64(worker->client->config.stall_timeout_ms, short_timeout_max_ms);
}

/* An int is 0 or an errno. */

static int send_request(int door, const struct local_request *request)
{
	struct text message = {0};
	local_request_encode(&message, request);
	int error;
	do
		error = send(door, message.data, message.size, MSG_NOSIGNAL) < 0 ? errno : 0;
	while (error == EINTR);
	text_free(&message);
	return error == EAGAIN ? ETIMEDOUT : error;
}

static int await_answer(int door, uint64_t timeout_ms)
{
	uint64_t deadline_ms = clock_steady_ms() + timeout_ms;
	for (uint64_t now_ms; (now_ms = clock_steady_ms()) < deadline_ms;) {
		int count = poll(&(struct pollfd){door, POLLIN}, 1,
		                 (int)min_u64(deadline_ms - now_ms, INT_MAX));
		if (count > 0 || (count < 0 && errno != EINTR))
			return count > 0 ? 0 : errno;
	}
	return ETIMEDOUT;
}

/* The kernel drops a descriptor for which this process has no room. */
static int receive_answer(int door, struct door_reply *reply)
{
	union {
		struct cmsghdr head;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr message = {.msg_iov = &(struct iovec){reply->bytes, sizeof(reply->bytes)},
	                         .msg_iovlen = 1,
	                         .msg_control = &control,
	                         .msg_controllen = CMSG_LEN(sizeof(int))};
	ssize_t size = recvmsg(door, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (size <= 0)
		return size ? errno : ECONNRESET;
	const struct cmsghdr *head = CMSG_FIRSTHDR(&message);
	if (head && head->cmsg_type == SCM_RIGHTS && head->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&reply->file, CMSG_DATA(head), sizeof(int));
	if (local_answer_decode((struct str){reply->bytes, (size_t)size}, &reply->answer))
		return 0;
	if (reply->file >= 0)
		close(reply->file);
	reply->file = -1;
	return EPROTO;
}

static int exchange(struct worker *worker, const struct local_request *request, uint64_t timeout_ms,
                    struct door_reply *reply)
{
	reply->file = -1;
	int error = send_request(worker->door, request);
	if (!error)
		error = await_answer(worker->door, timeout_ms);
	if (!error)
		error = receive_answer(worker->door, reply);
	if (reply->file >= 0 && request->kind != LOCAL_READ) {
		close(reply->file);
		reply->file = -1;
	}
	return error;
}

static int obstruct(struct door_reply *reply, const char *before, struct str words)
{
	snprintf(reply->obstacle.text, sizeof(reply->obstacle.text), "%s%.*s", before,
	         STR_ARG(words));
	return EACCES;
}

static int step(struct worker *worker, struct local_request request, struct door_reply *reply)
{
	int error = exchange(worker, &request, short_timeout_ms(worker), reply);
	if (!error && reply->answer.result)
		return obstruct(reply, "the local door refuses: ", reply->answer.text);
	return error ? error : reply->answer.token.size == local_token_size ? 0 : EPROTO;
}

static struct local_token prove(const struct worker *worker,
                                const struct local_challenge *challenge, enum local_side side)
{
	fork_guard_enter();
	struct local_token proof =
		local_prove(challenge, side, str_from(worker->client->config.secret_key));
	fork_guard_leave();
	return proof;
}

/* With EACCES, the obstacle is set. */
static int shake_hands(struct worker *worker, const struct server *server, struct door_reply *reply)
{
	const struct s3client_config *config = &worker->client->config;
	struct str access_key = str_head(str_from(config->access_key), UINT8_MAX);
	struct local_challenge challenge = {server->id};
	random_bytes(&challenge.client_nonce, local_token_size);
	struct local_request request = {LOCAL_HELLO,
	                                .token = local_token_str(&challenge.client_nonce)};
	int error = step(worker, request, reply);
	if (error)
		return error;
	if (!local_token_matches(&server->id, reply->answer.text))
		return obstruct(reply, "another server has the socket ", str_from(server->socket));
	memcpy(challenge.server_nonce.bytes, reply->answer.token.data, local_token_size);

	struct local_token proof = prove(worker, &challenge, LOCAL_CLIENT);
	request = (struct local_request){LOCAL_PROVE, .access_key = access_key,
	                                 .token = local_token_str(&proof)};
	if ((error = step(worker, request, reply)))
		return error;
	proof = prove(worker, &challenge, LOCAL_SERVER);
	return local_token_matches(&proof, reply->answer.token)
	               ? 0
	               : obstruct(reply, "the key is not known at ", str_from(server->socket));
}

static int dial(struct worker *worker, const char *name)
{
	uint64_t timeout_ms = short_timeout_ms(worker);
	struct timeval timeout = {(time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000) * 1000};
	pthread_mutex_lock(&worker->door_lock);
	client_lock(); /* a child must find every socket that it has inherited */
	worker->door = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int error = errno;
	client_unlock();
	pthread_mutex_unlock(&worker->door_lock);
	if (worker->door < 0)
		return error;
	setsockopt(worker->door, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	return unix_socket_connect(worker->door, name);
}

/* Unless it returns 0, the obstacle is set. */
static int enter(struct worker *worker, const struct server *server, struct door_reply *reply)
{
	reply->obstacle.text[0] = 0;
	int error = dial(worker, server->socket);
	if (!error)
		error = shake_hands(worker, server, reply);
	if (!error) {
		worker->door_serial = ++worker->client->last_door_serial;
		return 0;
	}
	worker_close_door(worker);
	if (!reply->obstacle.text[0])
		snprintf(reply->obstacle.text, sizeof(reply->obstacle.text), "%s: %.120s: %s",
		         error == ECONNREFUSED || error == ENOENT ? SERVER_ELSEWHERE
		                                                  : "the local door cannot be used",
		         server->socket, strerror(error));
	return error;
}

static bool fail_silent(struct worker *worker, struct failure *failure)
{
	const struct s3client_config *config = &worker->client->config;
	return failure_set(failure, STOKER_UNAVAILABLE,
	                   "no answer from the local door of %s in %g s", config->endpoint,
	                   (double)config->stall_timeout_ms / 1000);
}

/*
 * A server that has restarted has another id, and anyone may have taken its old socket. So any
 * failure, even silence, is worth a second question.
 */
static bool connect_door(struct worker *worker, struct door_reply *reply, struct failure *failure)
{
	struct server server;
	for (int attempt = 0; attempt < 2; attempt++) {
		if (!server_learn(worker, attempt, &server, failure))
			return false;
		reply->obstacle = server.obstacle;
		if (reply->obstacle.text[0] || !enter(worker, &server, reply))
			return true;
	}
	server_note_obstacle(worker, &reply->obstacle);
	return true;
}

/* The server closes connections that are idle, so one that breaks is made once more. */
bool door_ask(struct worker *worker, const struct local_request *request, struct door_reply *reply,
              struct failure *failure)
{
	reply->file = -1;
	for (int attempt = 0; attempt < 2; attempt++) {
		if (worker->door < 0 && !connect_door(worker, reply, failure))
			return false;
		if (worker->door < 0)
			break;
		int error =
			exchange(worker, request, worker->client->config.stall_timeout_ms, reply);
		if (!error)
			return true;
		worker_close_door(worker);
		if (error == ETIMEDOUT)
			return fail_silent(worker, failure);
		obstruct(reply, "the local door has closed: ", str_from(strerror(error)));
	}
	reply->answer =
		(struct local_answer){LOCAL_REFUSED, .text = str_from(reply->obstacle.text)};
	return true;
}

void door_tell(struct worker *worker, uint64_t serial, const struct local_request *request)
{
	pthread_mutex_lock(&worker->door_lock);
	if (serial && worker->door_serial == serial)
		send_request(worker->door, request);
	pthread_mutex_unlock(&worker->door_lock);
}
