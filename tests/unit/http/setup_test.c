/* Addresses, certificates and versions of TLS. */
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/fixture.h"

static void assert_not_created(struct http_options options, const char *cause)
{
	struct problem problem;
	assert_null(http_server_create(&options, &problem));
	if (!strstr(problem.text, cause) || strchr(problem.text, '\n'))
		fail_msg("\"%s\" is not one line with \"%s\"", problem.text, cause);
}

static void a_port_in_use_or_a_bad_address_is_one_clear_line(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	const char *address = strrchr(http_server_address(fixture.server), '/') + 1;
	assert_not_created((struct http_options){address}, "the port is already in use");
	assert_not_created((struct http_options){address}, address);
	static const char *const addresses[] = {"",
	                                        "9000",
	                                        "localhost",
	                                        "127.0.0.1:",
	                                        "127.0.0.1:65536",
	                                        "::1:9000",
	                                        "[::1]",
	                                        "http://127.0.0.1:9000"};
	for (size_t i = 0; i < COUNT_OF(addresses); i++)
		assert_not_created((struct http_options){addresses[i]}, "write HOST:PORT");
}

static void a_port_can_be_bound_again_at_once_and_by_name(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	client_expect_service(client_connect());
	char address[64];
	snprintf(address, sizeof(address), "localhost%s",
	         strrchr(http_server_address(fixture.server), ':'));
	fixture_stop(0);
	fixture_start((struct http_options){address});
	assert_string_equal(strrchr(http_server_address(fixture.server), '/') + 1, address);
	client_expect_service(client_connect());
}

static void ipv6_is_served(void **state)
{
	(void)state;
	struct sockaddr_in6 loopback = {.sin6_family = AF_INET6,
	                                .sin6_addr = IN6ADDR_LOOPBACK_INIT};
	int probe = socket(AF_INET6, SOCK_STREAM, 0);
	bool has_ipv6 = probe >= 0 && !bind(probe, (struct sockaddr *)&loopback, sizeof(loopback));
	close(probe);
	if (!has_ipv6 && !getenv("CI"))
		skip();
	fixture_start((struct http_options){"[::1]:0"});
	assert_true(str_starts_with(str_from(http_server_address(fixture.server)),
	                            fixture.secure ? STR("https://[::1]:") : STR("http://[::1]:")));
	client_expect_service(client_connect());
}

static void a_server_that_never_started_can_be_destroyed(void **state)
{
	(void)state;
	struct problem problem;
	fixture.server = http_server_create(&(struct http_options){"127.0.0.1:0"}, &problem);
	assert_non_null(fixture.server);
	assert_true(http_server_reload_tls(fixture.server, &problem));
}

static void unusable_certificates_are_named(void **state)
{
	(void)state;
	const char *chain = fixture.certificate_path, *key = fixture.key_path,
		   *listen = "127.0.0.1:0";
	fixture_write_certificate("one", chain, key);
	assert_not_created((struct http_options){listen, chain, NULL},
	                   "both a certificate and its key");
	assert_not_created((struct http_options){listen, "/no/such.pem", key},
	                   "/no/such.pem: No such file");
	assert_not_created((struct http_options){listen, chain, "/no/such.pem"},
	                   "/no/such.pem: No such file");
	assert_not_created((struct http_options){listen, key, key}, "no certificate in PEM form");
	assert_not_created((struct http_options){listen, chain, chain},
	                   "no private key in PEM form");
	fixture_write_certificate("other", "/dev/null", key);
	assert_not_created((struct http_options){listen, chain, key}, "does not match");

	EVP_PKEY *secret = EVP_EC_gen("P-256");
	BIO *file = BIO_new_file(key, "w");
	assert_true(
		PEM_write_bio_PrivateKey(file, secret, EVP_aes_128_cbc(), NULL, 0, NULL, "phrase"));
	BIO_free(file);
	EVP_PKEY_free(secret);
	assert_not_created((struct http_options){listen, chain, key}, "passphrase");
}

static void the_wrong_scheme_fails_at_once(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	struct client *client = client_connect_without_handshake();
	if (fixture.secure) {
		client_send(client, "GET / HTTP/1.1\r\nHost: h\r\n\r\n");
		client_expect_refusal(client, 400, "BadRequest");
		assert_non_null(strstr(client->body.data, "https"));
	} else {
		uint64_t errors = telemetry_counter(COUNTER_CLIENT_ERRORS);
		assert_false(client_shake_hands(client, TLS1_3_VERSION));
		assert_int_equal(telemetry_counter(COUNTER_CLIENT_ERRORS), errors + 1);
	}
}

static void start_secure(void)
{

	fixture_start((struct http_options){0});
}

static void tls_1_2_and_1_3_choose_aes_128_gcm_and_older_versions_fail(void **state)
{
	(void)state;
	start_secure();
	for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
		struct client *client = client_connect_without_handshake();
		assert_true(client_shake_hands(client, version));
		assert_int_equal(SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(client->session)),
		                 NID_aes_128_gcm);
		client_send(client, "GET /pattern?1000000 HTTP/1.1\r\nHost: h\r\n\r\n");
		client_read_answer(client);
		assert_true(str_equal(text_str(&client->body), fixture_pattern(1000000)));
	}
	assert_false(client_shake_hands(client_connect_without_handshake(), TLS1_1_VERSION));
}

static void a_key_update_is_followed_and_a_forged_record_fails_the_read(void **state)
{
	(void)state;
	start_secure();
	struct client *client = client_connect();
	client_send(client, "PUT /echo HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\no");
	assert_true(SSL_key_update(client->session, SSL_KEY_UPDATE_REQUESTED));
	client_send(client, "k");
	client_expect(client, 200, "ok");

	client_send(client, "PUT /echo HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n");
	char record[5 + 19] = "\x17\x03\x03\x00\x13";
	assert_int_equal(send(client->socket, record, sizeof(record), 0), sizeof(record));
	AWAIT(fixture.last_result == HTTP_CLOSED);
	client_expect_service(client_connect());
}

static void assert_certificate_name(const struct client *client, const char *expected)
{
	char name[32];
	X509_NAME_oneline(X509_get_subject_name(SSL_get0_peer_certificate(client->session)), name,
	                  sizeof(name));
	assert_string_equal(name, expected);
}

static void a_reload_serves_new_connections_and_a_failed_one_changes_nothing(void **state)
{
	(void)state;
	start_secure();
	struct client *earlier = client_connect();
	assert_certificate_name(earlier, "/CN=first");
	struct problem problem;
	fixture_write_certificate("second", fixture.certificate_path, fixture.key_path);
	assert_true(http_server_reload_tls(fixture.server, &problem));
	assert_certificate_name(client_connect(), "/CN=second");

	fixture_write_certificate("third", fixture.certificate_path, "/dev/null");
	assert_false(http_server_reload_tls(fixture.server, &problem));
	assert_certificate_name(client_connect(), "/CN=second");
	client_expect_service(earlier);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(a_port_in_use_or_a_bad_address_is_one_clear_line),
		FIXTURE_TEST(a_port_can_be_bound_again_at_once_and_by_name),
		FIXTURE_TEST(ipv6_is_served),
		FIXTURE_TEST(a_server_that_never_started_can_be_destroyed),
		FIXTURE_TEST(unusable_certificates_are_named),
		FIXTURE_TEST(the_wrong_scheme_fails_at_once),
		FIXTURE_TEST_ON("https",
	                        tls_1_2_and_1_3_choose_aes_128_gcm_and_older_versions_fail),
		FIXTURE_TEST_ON("https",
	                        a_key_update_is_followed_and_a_forged_record_fails_the_read),
		FIXTURE_TEST_ON("https",
	                        a_reload_serves_new_connections_and_a_failed_one_changes_nothing),
	};
	return fixture_run(tests, COUNT_OF(tests)) != 0;
}
