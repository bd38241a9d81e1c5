#include "http/fixture.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "http/handler.h"
#include "runtime/runtime.h"

enum {
	clients_max = 10100,
	pattern_size_max = 48 * 1024 * 1024,
	patience_seconds = 20,
};

struct fixture fixture;
static struct client clients[clients_max];
static size_t client_count;
static SSL_CTX *client_context;
static char *pattern;

struct str fixture_pattern(size_t size)
{
	assert(size <= pattern_size_max);
	return (struct str){pattern, size};
}

void fixture_sleep_ms(unsigned duration_ms)
{
	usleep(duration_ms * 1000);
}

void fixture_nap(int tries)
{
	assert_true(tries < patience_seconds * 200);
	fixture_sleep_ms(5);
}

void fixture_write_certificate(const char *name, const char *certificate_path, const char *key_path)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();
	X509_NAME *subject = X509_get_subject_name(certificate);
	X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const uint8_t *)name, -1, -1, 0);
	X509_set_issuer_name(certificate, subject);
	X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	X509_set_pubkey(certificate, key);
	assert_true(X509_sign(certificate, key, EVP_sha256()));

	BIO *file = BIO_new_file(certificate_path, "w");
	assert_true(PEM_write_bio_X509(file, certificate));
	BIO_free(file);
	file = BIO_new_file(key_path, "w");
	assert_true(PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
	BIO_free(file);
	X509_free(certificate);
	EVP_PKEY_free(key);
}

void fixture_start(struct http_options options)
{
	options.listen = options.listen ? options.listen : "127.0.0.1:0";
	if (fixture.secure) {
		fixture_write_certificate("first", fixture.certificate_path, fixture.key_path);
		options.tls_certificate = fixture.certificate_path;
		options.tls_key = fixture.key_path;
	}
	fixture.released = false;
	fixture.last_result = HTTP_OK;
	struct problem problem;
	fixture.server = http_server_create(&options, &problem);
	if (!fixture.server ||
	    !http_server_start(fixture.server, handler_serve, &fixture, &problem))
		fail_msg("%s", problem.text);
}

void fixture_stop(uint64_t grace_ms)
{
	http_server_destroy(fixture.server, grace_ms);
	fixture.server = NULL;
}

int fixture_clean_up(void **state)
{
	(void)state;
	while (client_count) {
		struct client *client = &clients[--client_count];
		client_close(client);
		text_free(&client->head);
		text_free(&client->body);
	}
	fixture.released = true;
	fixture_stop(0);
	assert_int_equal(telemetry_counter(COUNTER_CONNECTIONS_OPENED),
	                 telemetry_counter(COUNTER_CONNECTIONS_CLOSED));
	return 0;
}

static int run_on(enum runtime_backend backend, const struct CMUnitTest *tests, size_t count)
{
	struct problem problem;
	if (!runtime_start(&(struct runtime_options){.threads = 2, .backend = backend}, &problem)) {
		print_message("skipping a back end: %s\n", problem.text);
		return backend == RUNTIME_BACKEND_EPOLL || getenv("CI");
	}
	int failed = 0;
	for (int secure = 0; secure <= 1; secure++) {
		fixture.secure = secure;
		const char *scheme = secure ? "https" : "http";
		struct CMUnitTest *chosen = must_calloc(count, sizeof(*chosen));
		size_t chosen_count = 0;
		for (size_t i = 0; i < count; i++)
			if (!tests[i].initial_state || !strcmp(tests[i].initial_state, scheme))
				chosen[chosen_count++] = tests[i];
		print_message("%s on %s\n", scheme, runtime_backend_name());
		failed += _cmocka_run_group_tests(runtime_backend_name(), chosen, chosen_count,
		                                  NULL, NULL);
		free(chosen);
	}
	runtime_stop();
	return failed;
}

int fixture_run(const struct CMUnitTest *tests, size_t count)
{
	signal(SIGPIPE, SIG_IGN);
	char folder[] = "/tmp/stoker-http-XXXXXX";
	if (!mkdtemp(folder))
		return 1;
	snprintf(fixture.certificate_path, sizeof(fixture.certificate_path), "%s/chain.pem",
	         folder);
	snprintf(fixture.key_path, sizeof(fixture.key_path), "%s/key.pem", folder);
	client_context = SSL_CTX_new(TLS_client_method());
	uint64_t *words = must_calloc(pattern_size_max, 1);
	for (size_t i = 0; i < pattern_size_max / sizeof(*words); i++)
		words[i] = mix_u64(i + 1);
	pattern = (char *)words;

	int failed = run_on(RUNTIME_BACKEND_URING, tests, count);
	failed += run_on(RUNTIME_BACKEND_EPOLL, tests, count);

	free(pattern);
	SSL_CTX_free(client_context);
	unlink(fixture.certificate_path);
	unlink(fixture.key_path);
	rmdir(folder);
	return failed;
}

struct client *client_connect_without_handshake(void)
{
	const char *address = http_server_address(fixture.server);
	const char *host = strstr(address, "[::1]") ? "::1" : "127.0.0.1";
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST}, *entry;
	assert_int_equal(getaddrinfo(host, strrchr(address, ':') + 1, &hints, &entry), 0);

	assert_true(client_count < clients_max);
	struct client *client = &clients[client_count++];
	*client = (struct client){.socket = socket(entry->ai_family, SOCK_STREAM, 0)};
	struct timeval patience = {patience_seconds};
	setsockopt(client->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(client->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	int result;
	do
		result = connect(client->socket, entry->ai_addr, entry->ai_addrlen);
	while (result && errno == EINTR);
	freeaddrinfo(entry);
	assert_int_equal(result, 0);
	return client;
}

bool client_shake_hands(struct client *client, int version)
{
	client->session = SSL_new(client_context);
	SSL_set_security_level(client->session, 0);
	SSL_set_min_proto_version(client->session, version);
	SSL_set_max_proto_version(client->session, version);
	SSL_set_fd(client->session, client->socket);
	return SSL_connect(client->session) == 1;
}

struct client *client_connect(void)
{
	struct client *client = client_connect_without_handshake();
	if (fixture.secure)
		assert_true(client_shake_hands(client, TLS1_3_VERSION));
	return client;
}

void client_close(struct client *client)
{
	SSL_free(client->session);
	if (client->socket >= 0)
		close(client->socket);
	client->session = NULL;
	client->socket = -1;
}

bool client_try_send(struct client *client, struct str bytes)
{
	while (bytes.size) {
		ssize_t sent = client->session
		                       ? SSL_write(client->session, bytes.data, (int)bytes.size)
		                       : send(client->socket, bytes.data, bytes.size, 0);
		if (sent <= 0)
			return false;
		bytes = str_skip(bytes, (size_t)sent);
	}
	return true;
}

void client_send(struct client *client, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *bytes;
	assert_true(vasprintf(&bytes, format, arguments) >= 0);
	va_end(arguments);
	bool sent = client_try_send(client, str_from(bytes));
	free(bytes);
	assert_true(sent);
}

/* 0 at an orderly end, -1 on any failure. */
static ssize_t receive(struct client *client, void *buffer, size_t size)
{
	if (!client->session)
		return recv(client->socket, buffer, size, 0);
	int got = SSL_read(client->session, buffer, (int)size);
	if (got > 0)
		return got;
	return SSL_get_shutdown(client->session) & SSL_RECEIVED_SHUTDOWN ? 0 : -1;
}

void client_read_head(struct client *client)
{
	client->status = 0;
	client->head.size = 0;
	for (char byte; !str_ends_with(text_str(&client->head), STR("\r\n\r\n"));) {
		if (receive(client, &byte, 1) != 1)
			return;
		text_append_char(&client->head, byte);
	}
	assert_memory_equal(client->head.data, "HTTP/1.1 ", 9);
	client->status = (unsigned)strtoul(client->head.data + 9, NULL, 10);
}

void client_read_answer(struct client *client)
{
	client_read_head(client);
	assert_int_not_equal(client->status, 0);
	const char *field = strstr(client->head.data, "\r\nContent-Length: ");
	size_t length = field ? strtoul(strchr(field, ' '), NULL, 10) : 0, done = 0;
	client->body.size = 0;
	char *body = text_extend(&client->body, length);
	for (ssize_t got; done < length && (got = receive(client, body + done, length - done)) > 0;)
		done += (size_t)got;
	client->body.size = done;
	body[done] = 0;
}

void client_expect(struct client *client, unsigned status, const char *body)
{
	client_read_answer(client);
	assert_string_equal(client->body.data, body);
	assert_int_equal(client->status, status);
}

void client_expect_refusal(struct client *client, unsigned status, const char *code)
{
	client_read_answer(client);
	char expected[128];
	snprintf(expected, sizeof(expected), "?>\n<Error><Code>%s</Code><Message>", code);
	if (!strstr(client->body.data, expected))
		fail_msg("expected %s, got %s", code, client->body.data);
	assert_true(str_ends_with(text_str(&client->body), STR("</Message></Error>")));
	assert_int_equal(client->status, status);
	assert_true(client_has_header(client, "Connection: close"));
	client_expect_end(client);
}

void client_expect_end(struct client *client)
{
	char byte;
	assert_int_equal(receive(client, &byte, 1), 0);
}

void client_expect_service(struct client *client)
{
	client_send(client, "GET /a?b HTTP/1.1\r\nHost: c\r\n\r\n");
	client_expect(client, 200, "GET /a b c");
}

bool client_has_header(const struct client *client, const char *line)
{
	char whole[128];
	snprintf(whole, sizeof(whole), "\r\n%s\r\n", line);
	return strstr(client->head.data, whole) != NULL;
}
