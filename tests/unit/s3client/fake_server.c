#include "s3client/fake_server.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static bool is_whole(const struct text *request)
{
	ptrdiff_t head_size = str_find(text_str(request), STR("\r\n\r\n"));
	if (!request->data || head_size < 0)
		return false;
	const char *length = strcasestr(request->data, "\ncontent-length:");
	return request->size >=
	       (size_t)head_size + 4 + (length ? strtoull(strchr(length, ':') + 1, NULL, 10) : 0);
}

static void receive(int connection, struct text *request)
{
	static const struct str go_on = STR_INIT("HTTP/1.1 100 Continue\r\n\r\n");
	char buffer[65536];
	for (ssize_t got;
	     !is_whole(request) && (got = recv(connection, buffer, sizeof(buffer), 0)) > 0;) {
		text_append(request, (struct str){buffer, (size_t)got});
		if (str_ends_with(text_str(request), STR("\r\n\r\n")) &&
		    strstr(request->data, "100-continue"))
			send(connection, go_on.data, go_on.size, MSG_NOSIGNAL);
	}
}

static void echo_metadata(struct text *answer, const struct text *request)
{
	for (struct str rest = text_str(request), line; (line = str_cut(&rest, '\n')).size > 1;)
		if (str_starts_with(line, STR("x-amz-meta-")) ||
		    str_starts_with(line, STR("Content-Length:")))
			text_printf(answer, "%.*s\n", STR_ARG(line));
	text_append(answer, STR("\r\n"));
}

static void *serve(void *context)
{
	struct fake *fake = context;
	for (int connection; (connection = accept(fake->listener, NULL, NULL)) >= 0;) {
		struct text request = {0};
		receive(connection, &request);

		pthread_mutex_lock(&fake->lock);
		assert(fake->request_count < fake_exchanges_max);
		if (fake->echoes[fake->request_count])
			echo_metadata(&fake->answers[fake->request_count],
			              fake->echoes[fake->request_count]);
		struct str answer = text_str(&fake->answers[fake->request_count]);
		fake->requests[fake->request_count++] = request;
		pthread_mutex_unlock(&fake->lock);
		if (str_equal(answer, STR(FAKE_SILENCE)))
			recv(connection, &(char){0}, 1, 0);
		else
			send(connection, answer.data, answer.size, MSG_NOSIGNAL);
		close(connection);
	}
	return NULL;
}

int fake_start(void **state)
{
	struct fake *fake = *state = must_calloc(1, sizeof(*fake));
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	fake->listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(fake->listener, (struct sockaddr *)&address, size) || listen(fake->listener, 4) ||
	    getsockname(fake->listener, (struct sockaddr *)&address, &size))
		return -1;
	snprintf(fake->endpoint, sizeof(fake->endpoint), "http://127.0.0.1:%u",
	         ntohs(address.sin_port));
	fake->config =
		(struct s3client_config){fake->endpoint, "us-east-1", "ACCESS", "the-secret"};
	fake->client = s3client_open(&fake->config);
	pthread_mutex_init(&fake->lock, NULL);
	return pthread_create(&fake->thread, NULL, serve, fake);
}

int fake_stop(void **state)
{
	struct fake *fake = *state;
	s3client_close(fake->client);
	shutdown(fake->listener, SHUT_RDWR);
	pthread_join(fake->thread, NULL);
	close(fake->listener);
	for (size_t i = 0; i < fake_exchanges_max; i++) {
		text_free(&fake->answers[i]);
		text_free(&fake->requests[i]);
	}
	free(fake);
	return 0;
}

void fake_answer_raw(struct fake *fake, const char *bytes)
{
	pthread_mutex_lock(&fake->lock);
	assert(fake->answer_count < fake_exchanges_max);
	text_append(&fake->answers[fake->answer_count++], str_from(bytes));
	pthread_mutex_unlock(&fake->lock);
}

void fake_answer(struct fake *fake, unsigned status, const char *headers, const char *body)
{
	struct text answer = {0};
	text_printf(&answer,
	            "HTTP/1.1 %u X\r\nConnection: close\r\nContent-Length: %zu\r\n%s\r\n%s", status,
	            strlen(body), headers, body);
	fake_answer_raw(fake, answer.data);
	text_free(&answer);
}

void fake_answer_with_metadata(struct fake *fake, size_t request, const char *headers)
{
	pthread_mutex_lock(&fake->lock);
	assert(request < fake->answer_count && fake->answer_count < fake_exchanges_max);
	fake->echoes[fake->answer_count] = &fake->requests[request];
	text_printf(&fake->answers[fake->answer_count++],
	            "HTTP/1.1 200 X\r\nConnection: close\r\n%s", headers);
	pthread_mutex_unlock(&fake->lock);
}

size_t fake_request_count(struct fake *fake)
{
	pthread_mutex_lock(&fake->lock);
	size_t count = fake->request_count;
	pthread_mutex_unlock(&fake->lock);
	return count;
}

const char *fake_request(struct fake *fake, size_t number)
{
	assert_true(number < fake_request_count(fake));
	return text_str(&fake->requests[number]).data;
}

const char *fake_error(const struct fake *fake)
{
	return s3client_error(fake->client)->problem.text;
}
