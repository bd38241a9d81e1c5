#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork_guard.h"
#include "base/pairs.h"
#include "codec/encoding.h"
#include "s3client/client.h"
#include "s3client/endpoint.h"

enum {
	answer_headers_size_max = 256 << 10,
	/* Few system calls, and the bytes are still in the core's cache when they are used. */
	transfer_buffer_size = 256 << 10,
};

/* One attempt, as libcurl's callbacks see it. */
struct transfer {
	struct s3client *client;
	const struct s3client_request *request;
	uint64_t sent, received;
	bool in_headers;     /* their empty line has not come yet */
	bool sunk;           /* the sink has had bytes */
	const char *gave_up; /* why this side ended it */
};

static size_t on_read(char *out, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	const struct s3client_body *body = &transfer->request->body;
	size = min_u64(size * count, body->size - transfer->sent);
	if (size && !body->read(body->context, transfer->sent, out, size)) {
		transfer->gave_up = "the body could not be read";
		return CURL_READFUNC_ABORT;
	}
	transfer->sent += size;
	return size;
}

/* libcurl starts over by itself when a kept connection turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
	struct transfer *transfer = context;
	transfer->sent = (uint64_t)offset;
	return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	struct s3client *client = transfer->client;
	struct str rest = {data, size * count};
	if (str_starts_with(rest, STR("HTTP/"))) {
		uint64_t status;
		str_cut(&rest, ' ');
		client->status = str_to_u64(str_head(rest, 3), &status) ? (unsigned)status : 0;
		client->headers.size = 0; /* those of "100 Continue" */
		transfer->in_headers = true;
		return size * count;
	}
	if (str_equal(rest, STR("\r\n")) || str_equal(rest, STR("\n")))
		transfer->in_headers = false;
	struct str name = str_cut(&rest, ':');
	if (name.size > UINT16_MAX || client->headers.size > answer_headers_size_max) {
		transfer->gave_up = "the answer's headers are too large";
		return 0;
	}
	if (rest.data) {
		size_t name_start = client->headers.size + sizeof(uint16_t);
		pairs_append(&client->headers, name, str_trim(rest));
		for (char *at = client->headers.data + name_start; name.size--; at++)
			*at = (char)tolower((unsigned char)*at);
	}
	return size * count;
}

static bool is_success(unsigned status)
{
	return status / 100 == 2;
}

static size_t on_write(char *data, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	struct s3client *client = transfer->client;
	const struct s3client_sink *sink = &transfer->request->sink;
	size *= count;
	if (sink->write && is_success(client->status)) {
		transfer->sunk = true;
		if (!sink->write(sink->context, transfer->received, data, size))
			transfer->gave_up = "the answer's body was refused";
	} else if (client->answer.size + size > s3client_answer_size_max) {
		transfer->gave_up = "the answer is too large to keep in memory";
	} else {
		text_append(&client->answer, (struct str){data, size});
	}
	transfer->received += size;
	return transfer->gave_up ? 0 : size;
}

/* The wheel carries its libcurl to distributions that keep their authorities elsewhere. */
static const char *moved_ca_bundle;

static void start_libcurl(void)
{
	static const char *const places[] = {"/etc/pki/tls/certs/ca-bundle.crt",
	                                     "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	                                     "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
	curl_global_init(CURL_GLOBAL_DEFAULT);
	const char *built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
	if (!built_in || !access(built_in, F_OK))
		return;
	for (size_t i = 0; i < COUNT_OF(places) && !moved_ca_bundle; i++)
		if (!access(places[i], R_OK))
			moved_ca_bundle = places[i];
}

struct s3client *s3client_open(const struct s3client_config *config)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct s3client *client = must_calloc(1, sizeof(*client));
	client->config = config;
	fork_guard_enter();
	pthread_once(&once, start_libcurl);
	CURL *curl = client->curl = curl_easy_init();
	client->multi = curl_multi_init();
	fork_guard_leave();
	if (!curl)
		return client; /* every request says so */

	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->curl_message);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_USERAGENT,
	                 config->user_agent ? config->user_agent : "stoker/" STOKER_VERSION);
	curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* "a/../b" is a key of its own */
	curl_easy_setopt(curl, CURLOPT_HTTP_CONTENT_DECODING, 0L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)transfer_buffer_size);
	curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)transfer_buffer_size);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
	curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write);
	if (config->direct || endpoint_is_loopback(config->endpoint))
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	const char *ca_bundle = config->ca_bundle ? config->ca_bundle : moved_ca_bundle;
	if (ca_bundle) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, ca_bundle);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	return client;
}

void s3client_close(struct s3client *client)
{
	if (!client)
		return;
	fork_guard_enter();
	curl_easy_cleanup(client->curl);
	curl_multi_cleanup(client->multi);
	fork_guard_leave();
	arena_clear(&client->arena);
	text_free(&client->url);
	text_free(&client->title);
	text_free(&client->headers);
	text_free(&client->answer);
	free(client);
}

static bool has_any_of(struct str string, struct str bytes)
{
	for (size_t i = 0; i < string.size; i++)
		if (memchr(bytes.data, string.data[i], bytes.size))
			return true;
	return false;
}

static bool check_request(struct s3client *client, const struct s3client_request *request)
{
	if (!client->curl || !client->multi)
		return client_fail(client, STR_NONE, "libcurl could not start");
	if (!str_starts_with(request->path, STR("/")))
		return client_fail(client, STR_NONE, "the path must begin with /");
	if (request->header_count > s3client_headers_max)
		return client_fail(client, STR_NONE, "more than %d headers", s3client_headers_max);
	for (size_t i = 0; i < request->header_count; i++) {
		const struct sigv4_field *header = &request->headers[i];
		if (has_any_of(header->name, STR("\r\n\0 :;")) ||
		    has_any_of(header->value, STR("\r\n\0")))
			return client_fail(
				client, STR_NONE,
				"the header '%.*s' holds a character that HTTP cannot carry",
				STR_ARG(header->name));
	}
	return true;
}

static bool hash_body(struct s3client *client, const struct s3client_body *body,
                      struct checksum *checksum)
{
	if (body->data || !body->size) {
		*checksum = checksum_of(CHECKSUM_SHA256, body->size ? body->data : "", body->size);
		return true;
	}
	char *buffer = arena_allocate(&client->arena, transfer_buffer_size);
	struct checksum_state state;
	checksum_begin(&state, CHECKSUM_SHA256);
	bool read = true;
	for (uint64_t offset = 0; read && offset < body->size; offset += transfer_buffer_size) {
		size_t size = min_u64(transfer_buffer_size, body->size - offset);
		read = body->read(body->context, offset, buffer, size);
		if (read)
			checksum_update(&state, buffer, size);
	}
	*checksum = checksum_end(&state);
	return read || client_fail(client, STR_NONE, "the body could not be read");
}

/* Returns the encoded path, which points into the address. */
static struct str build_url(struct s3client *client, const struct s3client_request *request)
{
	struct text *url = &client->url;
	url->size = 0;
	text_append(url, str_from(client->config->endpoint));
	size_t path_start = url->size;
	percent_append(url, request->path, true);
	size_t path_end = url->size;
	for (size_t i = 0; i < request->query_count; i++) {
		text_append_char(url, i ? '&' : '?');
		percent_append(url, request->query[i].name, false);
		text_append_char(url, '=');
		percent_append(url, request->query[i].value, false);
	}
	return (struct str){url->data + path_start, path_end - path_start};
}

static void set_method(CURL *curl, const struct s3client_request *request)
{
	const struct s3client_body *body = &request->body;
	curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L); /* forgets the last request's kind */
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	if (!strcmp(request->method, "HEAD")) {
		curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
	} else if (body->size || !strcmp(request->method, "PUT") ||
	           !strcmp(request->method, "POST")) {
		/* Unlike an upload, this lets a small body leave in one packet with the headers. */
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->size ? body->data : "");
	}
}

static bool transport_may_retry(CURLcode result, bool repeatable)
{
	switch (result) {
	case CURLE_COULDNT_CONNECT:
		return true;
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
	case CURLE_GOT_NOTHING:
	case CURLE_PARTIAL_FILE:
	case CURLE_SSL_CONNECT_ERROR:
		return repeatable;
	default:
		return false;
	}
}

static bool answer_may_retry(const struct s3client_error *error, bool repeatable)
{
	bool was_refused = error->status == 429 || !strcmp(error->code, "SlowDown") ||
	                   !strcmp(error->code, "RequestTimeout");
	bool may_pass = error->status == 500 || (error->status >= 502 && error->status <= 504) ||
	                !strcmp(error->code, "InternalError");
	return was_refused || (repeatable && may_pass);
}

enum outcome {
	OUTCOME_DONE,
	OUTCOME_FAILED,
	OUTCOME_RETRY,
};

static enum outcome attempt(struct s3client *client, const struct s3client_request *request,
                            struct curl_slist *headers)
{
	struct transfer transfer = {client, request};
	CURL *curl = client->curl;
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_READDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_SEEKDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	CURLcode result = client_perform(client);
	/* libcurl takes a connection that closes amid the headers for an answer with no body. */
	if (result == CURLE_OK && transfer.in_headers)
		result = CURLE_PARTIAL_FILE;

	bool repeatable = request->repeatable || strcmp(request->method, "POST");
	if (transfer.gave_up) {
		client->status = 0;
		client_fail(client, STR_NONE, "%s", transfer.gave_up);
		return OUTCOME_FAILED;
	}
	/* A server that refuses an upload may close while it is being sent. Its reason counts. */
	bool refused_early = client->status >= 300 && client_answer_is_error(client);
	if (result != CURLE_OK && !refused_early) {
		client_fail_with_transport(client, result);
		if (request->sink.resumes && transfer.sunk)
			return OUTCOME_FAILED;
		return transport_may_retry(result, repeatable) ? OUTCOME_RETRY : OUTCOME_FAILED;
	}
	if (is_success(client->status) && !(request->fails_late && client_answer_is_error(client)))
		return OUTCOME_DONE;
	client_fail_with_answer(client);
	return answer_may_retry(&client->error, repeatable) ? OUTCOME_RETRY : OUTCOME_FAILED;
}

static void forget_answer(struct s3client *client)
{
	client->status = client->error.status = 0;
	client->error.unreachable = false;
	client->error.region[0] = 0;
	client->error.code[0] = client->error.problem.text[0] = client->curl_message[0] = 0;
	client->headers.size = client->answer.size = 0;
	text_extend(&client->answer, 0);
}

static bool send_with_retries(struct s3client *client, const struct s3client_request *request)
{
	struct checksum checksum = request->body.checksum;
	if (!check_request(client, request) ||
	    (checksum.kind == CHECKSUM_NONE && !hash_body(client, &request->body, &checksum)))
		return false;
	struct str encoded_path = build_url(client, request);
	curl_easy_setopt(client->curl, CURLOPT_URL, client->url.data);
	set_method(client->curl, request);

	struct s3client_patience patience = client_patience(client);
	uint64_t start_ms = clock_steady_ms();
	for (unsigned attempts = 1;; attempts++) {
		enum outcome outcome = attempt(
			client, request, client_sign(client, request, encoded_path, &checksum));
		if (outcome != OUTCOME_RETRY || attempts == patience.attempts_max ||
		    clock_steady_ms() - start_ms >= patience.retry_within_ms ||
		    !client_back_off(client, attempts))
			return outcome == OUTCOME_DONE;
		client->retries++;
		forget_answer(client);
	}
}

bool s3client_send(struct s3client *client, const struct s3client_request *request)
{
	/* The request may point into the last call's results, such as the token of a next page. */
	struct arena last_results = client->arena;
	client->arena = (struct arena){0};
	forget_answer(client);
	client->title.size = 0;
	text_append(&client->title, str_from(request->method));
	text_append_char(&client->title, ' ');
	text_append(&client->title, request->path);
	fork_guard_enter();
	bool done = send_with_retries(client, request);
	fork_guard_leave();
	arena_clear(&last_results);
	return done;
}

unsigned s3client_status(const struct s3client *client)
{
	return client->status;
}

struct str s3client_answer(const struct s3client *client)
{
	return text_str(&client->answer);
}

struct str s3client_header(const struct s3client *client, struct str lower_case_name)
{
	return pairs_find(text_str(&client->headers), lower_case_name);
}

struct str s3client_headers(const struct s3client *client)
{
	return text_str(&client->headers);
}

const struct s3client_error *s3client_error(const struct s3client *client)
{
	return &client->error;
}

uint64_t s3client_retries(const struct s3client *client)
{
	return client->retries;
}
