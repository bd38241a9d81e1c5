#include "store/fixture.h"

#include "runtime/runtime.h"
#include "telemetry/telemetry.h"

enum {
	range_size = 100000,
	range_count = 60
};

struct client {
	struct fixture *fixture;
	uint64_t stride; /* in ranges */
	uint64_t bytes, misses, read_ahead;
};

static yields void read_ranges(void *argument)
{
	struct client *client = argument;
	for (uint64_t i = 0; i < range_count; i++) {
		struct store_reader *reader;
		struct store_chunk chunk;
		if (store_reader_open(client->fixture->store, fixture_name(client->fixture, "key"),
		                      TEST_TICKET, &reader))
			return;
		store_reader_select(reader, i * client->stride % range_count * range_size,
		                    range_size);
		while (!store_reader_next(reader, &chunk) && chunk.size)
			client->bytes += chunk.size;
		store_reader_close(reader);
		fiber_sleep_ms(5);
	}
}

static struct client run_client(struct fixture *fixture, uint64_t stride)
{
	struct problem problem;
	struct client client = {fixture, stride, 0, -telemetry_counter(COUNTER_CACHE_MISSES),
	                        -telemetry_counter(COUNTER_READAHEAD_BYTES)};
	fixture->options.memory_bytes = 256 * MIB;
	fixture_reopen(fixture);
	assert_true(runtime_start(&(struct runtime_options){.threads = 1}, &problem));
	assert_true(fiber_spawn(0, read_ranges, &client));
	runtime_stop();
	client.misses += telemetry_counter(COUNTER_CACHE_MISSES);
	client.read_ahead += telemetry_counter(COUNTER_READAHEAD_BYTES);
	assert_int_equal(client.bytes, range_count * range_size);
	return client;
}

static void only_ranges_in_order_are_read_ahead(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {1, (uint64_t)range_count * range_size};
	assert_int_equal(fixture_put(fixture, "key", content), STATUS_OK);
	struct client scattered = run_client(fixture, 7), sequential = run_client(fixture, 1);
	assert_int_equal(scattered.read_ahead, 0);
	assert_in_range(sequential.read_ahead, content.size / 2, content.size * 11 / 10);
	assert_true(sequential.misses < scattered.misses / 2);
	assert_int_equal(fixture_verify(fixture, "key", content), STATUS_OK); /* from the cache */
}

int main(void)
{
	const struct CMUnitTest tests[] = {FIXTURE_TEST(only_ranges_in_order_are_read_ahead)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
