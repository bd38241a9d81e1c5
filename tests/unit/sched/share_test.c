/*
 * Clients behind a bottleneck that knows nothing of tenants, such as a network: it serves requests
 * in order of arrival. Time is simulated, in steps of one request.
 */
#include "unit.h"

#include <string.h>

#include "sched/limit.h"
#include "sched/share.h"

enum {
	step_ns = 100 * 1000,
	steps_per_second = 10000,
	request_bytes = 256 * 1024,
	connections_max = 128,
};

struct client {
	uint32_t weight;
	unsigned connections;
	unsigned interval_steps; /* between its requests, if it paces itself */

	struct share_member member;
	unsigned under_way;
	uint64_t next_step, served, held_steps;
};

static struct {
	struct share share;
	uint64_t step;
	struct client *line[connections_max];
	size_t first, count;
} world;

static void send_requests(struct client *client, uint64_t now_ns)
{
	client->member.weight = client->weight;
	while (client->under_way < client->connections && world.step >= client->next_step) {
		if (!share_may_go(&world.share, &client->member, now_ns)) {
			client->held_steps++;
			return;
		}
		share_count(&world.share, &client->member, request_bytes, 0, now_ns);
		client->under_way++;
		client->next_step = world.step + client->interval_steps;
		world.line[(world.first + world.count++) % connections_max] = client;
	}
}

static void run(struct client *clients, size_t count, unsigned seconds)
{
	for (size_t i = 0; i < count; i++)
		clients[i].served = clients[i].held_steps = 0;
	for (uint64_t left = (uint64_t)seconds * steps_per_second; left; left--) {
		uint64_t now_ns = ++world.step * step_ns + UINT64_C(100000000000);
		for (size_t i = 0; i < count; i++)
			send_requests(&clients[i], now_ns);
		if (!world.count)
			continue;
		struct client *client = world.line[world.first++ % connections_max];
		share_count(&world.share, &client->member, 0, world.count-- * step_ns, now_ns);
		client->under_way--;
		client->served++;
	}
}

static int reset(void **state)
{
	(void)state;
	memset(&world, 0, sizeof(world));
	share_init(&world.share, false);
	return 0;
}

static void weights_hold_against_ten_times_the_connections(void **state)
{
	(void)state;
	struct client clients[] = {{3, 4}, {1, 40}};
	run(clients, 2, 5);
	assert_in_range(100 * clients[0].served / clients[1].served, 280, 320);
	assert_in_range(clients[0].served + clients[1].served, 49000, 50000);
}

static void three_tenants_get_their_weights_and_follow_a_change(void **state)
{
	(void)state;
	struct client clients[] = {{4, 3}, {2, 6}, {1, 60}};
	run(clients, 3, 2);
	run(clients, 3, 5);
	assert_in_range(100 * clients[0].served / clients[2].served, 370, 430);
	assert_in_range(100 * clients[1].served / clients[2].served, 185, 215);
	clients[2].weight = 8;
	run(clients, 3, 2);
	run(clients, 3, 5);
	assert_in_range(100 * clients[2].served / clients[0].served, 185, 215);
}

static void no_one_waits_for_a_tenant_that_is_slow_by_itself(void **state)
{
	(void)state;
	struct client clients[] = {{3, 16, 10}, {1, 40}};
	run(clients, 2, 10);
	assert_in_range(clients[0].served, 9900, 10000);
	assert_in_range(clients[1].served, 85000, 90100);
}

static void a_pacer_that_slows_down_or_leaves_is_let_go(void **state)
{
	(void)state;
	struct client clients[] = {{3, 8}, {1, 40}};
	run(clients, 2, 2);
	clients[0].interval_steps = 20;
	run(clients, 2, 5);
	assert_in_range(clients[1].served, 42000, 47600);
	clients[0].interval_steps = 0;
	run(clients, 2, 4);
	clients[0].connections = 0;
	run(clients, 2, 1);
	assert_in_range(clients[1].served, 9600, 10000);
}

static void tenants_that_leave_the_server_idle_are_never_held(void **state)
{
	(void)state;
	struct client clients[] = {{3, 4, 50}, {1, 4, 5}};
	run(clients, 2, 10);
	assert_int_equal(clients[0].held_steps + clients[1].held_steps, 0);
}

static void a_limit_paces_and_follows_a_change_at_once(void **state)
{
	(void)state;
	struct limit limit = {0};
	uint64_t second = 1000000000, now_ns = 100 * second, taken = 0;
	while (now_ns < 110 * second) {
		uint64_t wait_ns = limit_take(&limit, 1000, 10, now_ns);
		now_ns += wait_ns;
		taken += wait_ns ? 0 : 10;
	}
	assert_in_range(taken, 10000, 10000 + 100 + 10);
	assert_in_range(limit_take(&limit, 10, 1000, now_ns + second), 0, 0);
	assert_in_range(limit_take(&limit, 10, 1, now_ns + second), 99 * second, 100 * second);
	assert_in_range(limit_take(&limit, 1000, 1, now_ns + second), 1, second);
	assert_int_equal(limit_take(&limit, 0, 1, now_ns + second), 0);
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(weights_hold_against_ten_times_the_connections),
		TEST(three_tenants_get_their_weights_and_follow_a_change),
		TEST(no_one_waits_for_a_tenant_that_is_slow_by_itself),
		TEST(a_pacer_that_slows_down_or_leaves_is_let_go),
		TEST(tenants_that_leave_the_server_idle_are_never_held),
		TEST(a_limit_paces_and_follows_a_change_at_once),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
