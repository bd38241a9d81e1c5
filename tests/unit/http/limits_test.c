/* Time-outs, caps and stopping. */

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "http/fixture.h"

#define VERSION " HTTP/1.1\r\nHost: h\r\n"

enum {
	until_parked_ms = 700
};

static bool is_readable(const struct client *client)
{
	return poll(&(struct pollfd){client->socket, POLLIN}, 1, 0) > 0;
}

static struct client *hold(void)
{
	int running = fixture.handlers_running;
	struct client *client = client_connect();
	client_send(client, "GET /hold" VERSION "\r\n");
	AWAIT(fixture.handlers_running > running);
	return client;
}

static uint64_t open_connections(void)
{
	return telemetry_counter(COUNTER_CONNECTIONS_OPENED) -
	       telemetry_counter(COUNTER_CONNECTIONS_CLOSED);
}

static void a_parked_connection_goes_on_where_it_stopped(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	struct client *idle = client_connect(), *begun = client_connect(),
		      *large = client_connect();
	client_expect_service(idle);
	client_send(begun, "GET /begun" VERSION "\r");
	client_send(large, "GET /large" VERSION "A: %02000d", 0);
	fixture_sleep_ms(until_parked_ms);
	client_expect_service(idle);
	client_send(begun, "\n");
	client_expect(begun, 200, "GET /begun  h");
	client_send(large, "\r\n\r\n");
	client_expect(large, 200, "GET /large  h");
}

static void quiet_and_stalled_clients_time_out(void **state)
{
	(void)state;
	fixture_start((struct http_options){.idle_timeout_ms = 800, .stall_timeout_ms = 800});
	struct client *silent = client_connect_without_handshake(), *idle = client_connect();
	client_expect_service(idle);
	struct client *in_handshake = client_connect_without_handshake();
	if (fixture.secure)
		client_send(in_handshake, "\x16\x03");
	struct client *in_head = client_connect();
	client_send(in_head, "GET /");
	struct client *in_body = client_connect();
	client_send(in_body, "PUT /echo" VERSION "Content-Length: 2\r\n\r\na");
	struct client *not_reading = client_connect();
	client_send(not_reading, "GET /pattern?50000000" VERSION "\r\n");

	client_expect_end(silent);
	client_expect_end(idle);
	client_expect_end(in_handshake);
	client_expect_refusal(in_head, 400, "RequestTimeout");
	client_expect_refusal(in_body, 400, "RequestTimeout");
	AWAIT(!fixture.handlers_running);
	assert_int_equal(fixture.last_result, HTTP_TIMED_OUT);
}

static void a_trickle_times_out_but_a_body_above_the_least_rate_goes_on(void **state)
{
	(void)state;
	fixture_start((struct http_options){.stall_timeout_ms = 700});
	struct client *trickling[] = {client_connect(), client_connect(), client_connect()};
	struct client *slow = client_connect();
	client_expect_service(trickling[0]);
	client_send(trickling[0], "GET /");
	client_send(trickling[1], "PUT /echo" VERSION "Content-Length: 99\r\n\r\n");
	client_send(trickling[2], "PUT /echo" VERSION "Transfer-Encoding: chunked\r\n\r\n99\r\n");
	client_send(slow, "PUT /echo" VERSION "Content-Length: 6000\r\n\r\n");
	for (int step = 0; step < 30; step++) {
		for (size_t i = 0; i < COUNT_OF(trickling); i++)
			client_send(trickling[i], "a");
		client_send(slow, "%0200d", 0);
		fixture_sleep_ms(40);
	}
	for (size_t i = 0; i < COUNT_OF(trickling); i++)
		assert_true(is_readable(trickling[i]));
	for (size_t i = 0; i < COUNT_OF(trickling); i++)
		client_expect_refusal(trickling[i], 400, "RequestTimeout");
	client_read_answer(slow);
	assert_int_equal(slow->status, 200);
	assert_int_equal(slow->body.size, 6000);
}

static void at_the_cap_the_longest_idle_connection_makes_room(void **state)
{
	(void)state;
	for (int parked = 0; parked <= 1; parked++) {
		fixture_start((struct http_options){.connections_max = 3});
		struct client *busy = hold(), *younger = client_connect(),
			      *older = client_connect();
		client_expect_service(older);
		fixture_sleep_ms(parked ? until_parked_ms : 30);
		client_expect_service(younger);
		fixture_sleep_ms(30);

		client_expect_service(client_connect());
		client_expect_end(older);
		client_expect_service(younger);
		fixture.released = true;
		client_expect(busy, 200, "GET /hold  h");
		fixture_stop(0);
	}
}

static void at_the_cap_with_none_idle_newcomers_get_503(void **state)
{
	(void)state;
	fixture_start((struct http_options){.connections_max = 1});
	uint64_t refused = telemetry_counter(COUNTER_CONNECTIONS_REFUSED);
	struct client *busy = hold(), *newcomers[20];
	/* More than are refused at once. The server would not wait for so many handshakes in turn.
	 */
	size_t together = fixture.secure ? 1 : COUNT_OF(newcomers);
	for (size_t first = 0; first < COUNT_OF(newcomers); first += together) {
		for (size_t i = first; i < first + together; i++)
			client_send(newcomers[i] = client_connect(), "GET /" VERSION "\r\n");
		for (size_t i = first; i < first + together; i++) {
			client_expect_refusal(newcomers[i], 503, "SlowDown");
			client_close(newcomers[i]);
		}
	}
	assert_int_equal(telemetry_counter(COUNTER_CONNECTIONS_REFUSED) - refused,
	                 COUNT_OF(newcomers));
	fixture.released = true;
	client_expect(busy, 200, "GET /hold  h");
}

static void memory_caps_the_connections(void **state)
{
	(void)state;
	fixture_start((struct http_options){.memory_bytes = fixture.secure ? MIB : 32 * KIB});
	struct client *first = client_connect_without_handshake();
	for (int i = 0; i < 50; i++)
		client_connect_without_handshake();
	client_expect_service(client_connect());
	client_expect_end(first);
	assert_in_range(open_connections(), 4, 16);
}

static void requests_beyond_the_memory_wait_their_turn(void **state)
{
	(void)state;
	fixture_start(
		(struct http_options){.memory_bytes = fixture.secure ? 1536 * KIB : 64 * KIB});
	struct client *clients[12];
	for (size_t i = 0; i < COUNT_OF(clients); i++)
		clients[i] = client_connect();
	for (size_t i = 0; i < COUNT_OF(clients); i++)
		client_send(clients[i], "GET /hold" VERSION "\r\n");
	AWAIT(fixture.handlers_running >= 4);
	fixture_sleep_ms(100);
	assert_in_range(fixture.handlers_running, 4, 5);
	fixture.released = true;
	for (size_t i = 0; i < COUNT_OF(clients); i++)
		client_expect(clients[i], 200, "GET /hold  h");
}

static void unfinished_heads_do_not_shut_others_out(void **state)
{
	(void)state;

	fixture_start((struct http_options){.memory_bytes = 512 * KIB});
	struct client *small[100], *large[8];
	for (size_t i = 0; i < COUNT_OF(large); i++)
		client_send(large[i] = client_connect(), "GET /%02000d", 0);
	for (size_t i = 0; i < COUNT_OF(small); i++)
		client_send(small[i] = client_connect(), "GET /a");
	client_expect_service(client_connect());
	size_t evicted = 0;
	AWAIT(is_readable(large[++evicted % COUNT_OF(large)]));
	client_expect_refusal(large[evicted % COUNT_OF(large)], 400, "RequestTimeout");
	for (size_t i = 0; i < COUNT_OF(small); i++) {
		client_send(small[i], VERSION "\r\n");
		client_expect(small[i], 200, "GET /a  h");
	}
}

static uint64_t resident_bytes(void)
{
	char line[128] = "";
	FILE *file = fopen("/proc/self/statm", "r");
	assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoull(strchr(line, ' '), NULL, 10) * (uint64_t)getpagesize();
}

/* Both ends of each connection are in this process, so the limit on descriptors may halve the
 * crowd. */
static void a_crowd_of_idle_connections_costs_little(void **state)
{
	(void)state;
	struct rlimit limit;
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	uint64_t count = min_u64(10000, limit.rlim_cur / 2 - 100), before = resident_bytes();
	fixture_start((struct http_options){.memory_bytes = GIB});
	struct client *first = client_connect();
	for (uint64_t i = 1; i < count; i++)
		client_connect_without_handshake();
	client_expect_service(client_connect());
	client_expect_service(first);
	assert_int_equal(open_connections(), count + 1);
	assert_true(resident_bytes() < before + 30 * MIB);
}

static void busy_connections_spread_over_the_threads(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	int per_thread[2] = {0};
	for (int i = 0; i < 6; i++) {
		struct client *client = client_connect();
		client_send(client, "GET /thread" VERSION "\r\nGET /hold" VERSION "\r\n");
		client_read_answer(client);
		per_thread[client->body.data[0] == '1']++;
	}
	assert_int_equal(per_thread[0], per_thread[1]);
}

static void running_out_of_descriptors_is_survived_without_spinning(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	struct client *busy = hold();
	struct rlimit usual, tight;
	getrlimit(RLIMIT_NOFILE, &usual);
	int lowest_free = dup(0);
	close(lowest_free);
	tight = (struct rlimit){(rlim_t)lowest_free + 1, usual.rlim_max};
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &tight), 0);

	uint64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	struct client *waiting = client_connect_without_handshake();
	fixture_sleep_ms(400);
	cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
	uint64_t open = open_connections();
	/* Once the busy connection is idle, it gives its descriptor to the waiting one. */
	uint64_t opened = telemetry_counter(COUNTER_CONNECTIONS_OPENED);
	fixture.released = true;
	for (int i = 0; i < 2000 && telemetry_counter(COUNTER_CONNECTIONS_OPENED) == opened; i++)
		fixture_sleep_ms(5);
	setrlimit(RLIMIT_NOFILE, &usual);

	assert_int_equal(open, 1);
	assert_true(cpu_ns < UINT64_C(200) * 1000 * 1000);
	client_expect(busy, 200, "GET /hold  h");
	client_expect_end(busy);
	assert_true(!fixture.secure || client_shake_hands(waiting, TLS1_3_VERSION));
	client_expect_service(waiting);
}

static void *stop_with_patience(void *unused)
{
	fixture_stop(60000);
	return unused;
}

static void stopping_closes_idle_connections_and_lets_requests_finish(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	struct client *silent = client_connect_without_handshake(), *idle = client_connect(),
		      *uploading = client_connect();
	client_send(uploading, "PUT /echo" VERSION "Content-Length: 2\r\n\r\no");
	AWAIT(fixture.handlers_running);
	client_expect_service(idle);

	pthread_t stopper;
	assert_int_equal(pthread_create(&stopper, NULL, stop_with_patience, NULL), 0);
	client_expect_end(silent);
	client_expect_end(idle);
	client_send(uploading, "k");
	client_expect(uploading, 200, "ok");
	assert_true(client_has_header(uploading, "Connection: close"));
	pthread_join(stopper, NULL);
}

static void stopping_cuts_off_what_outlasts_the_grace(void **state)
{
	(void)state;
	fixture_start((struct http_options){0});
	client_send(client_connect(), "PUT /echo" VERSION "Content-Length: 2\r\n\r\no");
	client_send(client_connect(), "GET /pattern?50000000" VERSION "\r\n");
	AWAIT(fixture.handlers_running == 2);
	fixture_stop(50);
	assert_int_equal(fixture.handlers_running, 0);
	assert_int_equal(fixture.last_result, HTTP_CLOSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(a_parked_connection_goes_on_where_it_stopped),
		FIXTURE_TEST(quiet_and_stalled_clients_time_out),
		FIXTURE_TEST(a_trickle_times_out_but_a_body_above_the_least_rate_goes_on),
		FIXTURE_TEST(at_the_cap_the_longest_idle_connection_makes_room),
		FIXTURE_TEST(at_the_cap_with_none_idle_newcomers_get_503),
		FIXTURE_TEST(memory_caps_the_connections),
		FIXTURE_TEST(requests_beyond_the_memory_wait_their_turn),
		/* With TLS the cap would be too low for this crowd. */
		FIXTURE_TEST_ON("http", unfinished_heads_do_not_shut_others_out),
		FIXTURE_TEST(a_crowd_of_idle_connections_costs_little),
		FIXTURE_TEST(busy_connections_spread_over_the_threads),
		FIXTURE_TEST(running_out_of_descriptors_is_survived_without_spinning),
		FIXTURE_TEST(stopping_closes_idle_connections_and_lets_requests_finish),
		FIXTURE_TEST(stopping_cuts_off_what_outlasts_the_grace),
	};
	return fixture_run(tests, COUNT_OF(tests)) != 0;
}
