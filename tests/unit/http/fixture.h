/* A server with a handler for tests, and a blocking client for it, both on loopback. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "base/text.h"
#include "http/http.h"
#include "telemetry/telemetry.h"

/*
 * The handler's paths:
 *   /echo?N     answers with the body, read N bytes at a time
 *   /drain?N    reads likewise, and answers with the count and CRC-32C of the bytes
 *   /pattern?N  answers with N bytes of fixture_pattern
 *   /status?N   answers with that status and "body", without reading
 *   /short      promises 10 bytes and sends 4
 *   /silent     reads the body and makes no answer
 *   /hold       answers once fixture.released is set
 *   /thread     answers with the number of its thread
 *   /unruly     drops a first answer, and puts a line break in a header of the second
 * Any other is answered with "METHOD PATH QUERY HOST".
 */
extern struct fixture {
	bool secure;
	char certificate_path[64], key_path[64];
	struct http_server *server;
	atomic_int handlers_running;
	atomic_int last_result; /* of the last read or send of a handler that has returned */
	atomic_bool released;
} fixture;

/* Runs the tests on both back ends, without and with TLS. Returns the number that failed. */
int fixture_run(const struct CMUnitTest *tests, size_t count);
#define FIXTURE_TEST(test) cmocka_unit_test_teardown(test, fixture_clean_up)
/* For a test that makes sense over one scheme alone. */
#define FIXTURE_TEST_ON(scheme, test)                                                              \
	cmocka_unit_test_prestate_setup_teardown(test, NULL, fixture_clean_up, scheme)
int fixture_clean_up(void **state);

void fixture_start(struct http_options options);
void fixture_stop(uint64_t grace_ms);
void fixture_write_certificate(const char *name, const char *certificate_path,
                               const char *key_path);
struct str fixture_pattern(size_t size);

/* Fails the test unless the condition comes true within some seconds. */
#define AWAIT(condition)                                                                           \
	for (int tries = 0; !(condition); tries++)                                                 \
	fixture_nap(tries)
void fixture_nap(int tries);
void fixture_sleep_ms(unsigned duration_ms);

struct client {
	SSL *session;
	int socket;
	unsigned status; /* of the last answer; 0 if the stream ended instead */
	struct text head, body;
};

/* Clients last until the test ends. */
struct client *client_connect(void);
struct client *client_connect_without_handshake(void);
bool client_shake_hands(struct client *client, int version);
void client_close(struct client *client);

bool client_try_send(struct client *client, struct str bytes);
void client_send(struct client *client, const char *format, ...) PRINTF_LIKE(2, 3);
void client_read_head(struct client *client);
/* The body is what arrives of Content-Length bytes. */
void client_read_answer(struct client *client);
void client_expect(struct client *client, unsigned status, const char *body);
/* An S3 error that announces the end of the connection, and that end. */
void client_expect_refusal(struct client *client, unsigned status, const char *code);
/* An orderly end, not a reset. */
void client_expect_end(struct client *client);
void client_expect_service(struct client *client);
bool client_has_header(const struct client *client, const char *line);
