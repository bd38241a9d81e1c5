/* Many threads on one cache bucket. `make test` also runs this under TSan. */
#include <pthread.h>
#include <stdio.h>

#include "kv/rig.h"
#include "runtime/runtime.h"
#include "store/internal.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

#define BUCKET_BYTES (40 * MIB)

enum {
	client_count = 6,
	steps_per_client = 400,
	key_count = 40,
};

struct client {
	struct rig *rig;
	uint64_t seed;
	pthread_t thread;
	const char *fault;
	uint64_t increments;
};

static enum status has_seed(const struct object_info *current, const void *seed)
{
	return (current ? rig_seed_of(current) : 0) == *(const uint64_t *)seed
	               ? STATUS_OK
	               : STATUS_CONDITION_FAILED;
}

static void check_order(const struct list_entry *entry, void *context)
{
	struct text *last = context;
	assert(str_compare(text_str(last), entry->key) < 0);
	last->size = 0;
	text_append(last, entry->key);
}

static enum status list(struct rig *rig)
{
	struct text last = {0};
	bool truncated;
	struct list_request request = {&rig->fixture.bucket, STR(""), .limit = key_count};
	enum status status = kv_list(rig->kv, &request, check_order, &last, &truncated);
	text_free(&last);
	return status;
}

static enum status take_step(struct client *client)
{
	struct rig *rig = client->rig;
	char key[8], other[8];
	snprintf(key, sizeof(key), "%u", (unsigned)random_below(&client->seed, key_count));
	snprintf(other, sizeof(other), "%u", (unsigned)random_below(&client->seed, key_count));
	uint64_t dice = random_below(&client->seed, 20),
		 size = random_below(&client->seed, 3 * MIB);
	if (dice < 7)
		return rig_put(rig, (struct put){key,
		                                 {client->seed, size},
		                                 dice ? 0 : 3000,
		                                 .hides_size = dice == 1});
	return dice < 16    ? rig_get(rig, key, NULL)
	       : dice == 16 ? rig_stat(rig, key)
	       : dice == 17 ? rig_delete(rig, key)
	       : dice == 18 ? rig_rename(rig, key, other)
	                    : list(rig);
}

static void *mix_calls(void *argument)
{
	struct client *client = argument;
	for (unsigned step = 0; !client->fault && step < steps_per_client; step++) {
		enum status status = take_step(client);
		if (status && status != STATUS_NOT_FOUND && status != STATUS_NO_SOURCE)
			client->fault = status_text(status);
		if (rig_report(client->rig).bytes > BUCKET_BYTES)
			client->fault = "the bucket is past its size";
	}
	return NULL;
}

static atomic_bool clients_are_done;

/* Runs the clock, resizes the bucket and its files, and lets the block cache come and go. */
static void *disturb(void *argument)
{
	struct rig *rig = argument;
	static const char block[64 * KIB];
	for (uint32_t round = 0; !clients_are_done; round++) {
		rig->now_ms += 10;
		for (unsigned use = 0; use < 2; use++)
			cache_offer(rig->fixture.store->cache, (struct cache_key){1, round},
			            (struct str){block, sizeof(block)}, CACHE_LARGE_READ);
		telemetry_add(COUNTER_CACHE_HITS, 1);
		if (round % 32 == 0) {
			knob_set(KNOB_CACHE_BUCKET_PERCENT, round % 256 < 128 ? 10 : 100);
			rig_configure(rig, (struct kv_limits){BUCKET_BYTES - round % 3 * 4 * MIB});
			kv_shrink(rig->kv, 16 * MIB, round % 64 == 0);
		}
		fiber_sleep_ms(1);
	}
	return NULL;
}

static uint64_t run_clients(struct rig *rig, void *(*run)(void *))
{
	struct client clients[client_count];
	for (size_t i = 0; i < client_count; i++) {
		clients[i] = (struct client){rig, mix_u64(i + 1)};
		assert_int_equal(pthread_create(&clients[i].thread, NULL, run, &clients[i]), 0);
	}
	uint64_t increments = 0;
	for (size_t i = 0; i < client_count; i++)
		pthread_join(clients[i].thread, NULL);
	for (size_t i = 0; i < client_count; i++) {
		if (clients[i].fault)
			fail_msg("%s", clients[i].fault);
		increments += clients[i].increments;
	}
	return increments;
}

static void every_read_is_whole_while_all_else_changes(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){BUCKET_BYTES}, NULL);
	knob_set(KNOB_CACHE_LEASE_MS, 2000);
	pthread_t disturber;
	assert_int_equal(pthread_create(&disturber, NULL, disturb, rig), 0);
	run_clients(rig, mix_calls);
	clients_are_done = true;
	pthread_join(disturber, NULL);
	assert_true(telemetry_counter(COUNTER_SPILLED_BYTES) > BUCKET_BYTES);
	rig_destroy(rig);
}

static void *count_up(void *argument)
{
	struct client *client = argument;
	for (unsigned step = 0; step < steps_per_client; step++) {
		struct content seen = {0};
		rig_get(client->rig, "counter", &seen);
		client->increments +=
			!rig_put(client->rig, (struct put){"counter",
		                                           {seen.seed + 1, 64 * KIB},
		                                           .condition = {has_seed, &seen.seed}});
	}
	return NULL;
}

static void conditional_writes_lose_no_update(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){BUCKET_BYTES}, NULL);
	uint64_t increments = run_clients(rig, count_up);
	struct content last;
	assert_int_equal(rig_get(rig, "counter", &last), STATUS_OK);
	assert_int_equal(last.seed, increments);
	assert_true(increments >= steps_per_client);
	rig_destroy(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_read_is_whole_while_all_else_changes),
		cmocka_unit_test(conditional_writes_lose_no_update),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
