/* Who keeps the drives when they are full, judged by the bytes that the backing store has to send.
 */
#include "tier/audit.h"
#include "tier/client.h"

#include <stdio.h>

#include "telemetry/telemetry.h"

#define DISK_BYTES (112 * MIB)
#define SHARD_BYTES MIB

enum {
	shards_max = 512,
	takeover_epochs = 4,
};

/* How many shards the drives keep, once reserves and headroom are taken. */
static size_t room;

struct shard {
	char key[32];
	struct content content;
};

/* A set of shards is named by a letter. */
static struct shard shard_of(char set, size_t number)
{
	struct shard shard = {.content = {(uint64_t)set * shards_max + number, SHARD_BYTES}};
	snprintf(shard.key, sizeof(shard.key), "%c/%03zu", set, number);
	return shard;
}

static void publish(struct node *node, char set, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct shard shard = shard_of(set, i);
		fake_put(node->fake, shard.key, shard.content);
	}
}

static void write_set(struct node *node, char set, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct shard shard = shard_of(set, i);
		assert_int_equal(node_put(node, shard.key, shard.content), STATUS_OK);
	}
}

/* Reads each shard once, in the order of `seed`. Returns the percentage that was not fetched. */
static uint64_t read_epoch(struct node *node, char set, size_t count, uint64_t seed)
{
	size_t order[shards_max] = {0};
	assert_in_range(count, 1, shards_max);
	for (size_t i = 0; i < count; i++) {
		size_t other = random_below(&seed, i + 1);
		order[i] = order[other];
		order[other] = i;
	}
	uint64_t before = fake_census(node->fake).sent_bytes;
	for (size_t i = 0; i < count; i++) {
		struct shard shard = shard_of(set, order[i]);
		expect_read(node, shard.key, shard.content);
	}
	uint64_t sent = fake_census(node->fake).sent_bytes - before;
	assert_in_range(sent, 0, count * SHARD_BYTES);
	return 100 - sent * 100 / max_u64(count * SHARD_BYTES, 1);
}

static int setup(void **state)
{
	*state = node_create(DISK_BYTES);
	return 0;
}

#define FULL_TEST(name) cmocka_unit_test_setup_teardown(name, setup, node_teardown)

static int measure_room(void **state)
{
	(void)state;
	struct node *node = node_create(DISK_BYTES);
	publish(node, 'm', DISK_BYTES / SHARD_BYTES);
	read_epoch(node, 'm', DISK_BYTES / SHARD_BYTES, 1);
	node_await_reclaimer(node);
	room = node_report(node).cached_bytes / SHARD_BYTES;
	node_destroy(node);
	return room < 32;
}

/* On larger drives, since the few shards that come and go would here be a tenth of the cache. */
static void shuffled_epochs_over_twice_the_cache_hit_nearly_half(void **state)
{
	size_t more = 48, count = 2 * (room + more);
	struct node *node = *state = node_create(DISK_BYTES + more * SHARD_BYTES);
	publish(node, 'd', count);
	assert_int_equal(read_epoch(node, 'd', count, 1), 0);
	for (uint64_t epoch = 2; epoch <= 4; epoch++)
		assert_in_range(read_epoch(node, 'd', count, epoch), 45, 60);
	audit_books(node);
}

static void warm_up(struct node *node, char set, size_t count)
{
	publish(node, set, count);
	read_epoch(node, set, count, 1);
	assert_int_equal(read_epoch(node, set, count, 2), 100);
	assert_int_equal(read_epoch(node, set, count, 3), 100);
}

static void expect_drained(struct node *node, char set, size_t count)
{
	node_flush(node);
	for (size_t i = 0; i < count; i++) {
		struct shard shard = shard_of(set, i);
		assert_true(fake_holds(node->fake, shard.key, shard.content));
	}
	audit_books(node);
}

static void a_burst_of_writes_leaves_the_hot_set_alone(void **state)
{
	struct node *node = *state;
	warm_up(node, 'h', room / 2);
	write_set(node, 'w', 2 * room);
	expect_drained(node, 'w', 2 * room);
	assert_int_equal(read_epoch(node, 'h', room / 2, 4), 100);
}

static void a_scan_leaves_the_hot_set_alone(void **state)
{
	struct node *node = *state;
	warm_up(node, 'h', room / 2);
	publish(node, 's', 2 * room);
	read_epoch(node, 's', 2 * room, 1);
	assert_int_equal(read_epoch(node, 'h', room / 2, 4), 100);
}

static void expect_takeover(struct node *node)
{
	publish(node, 'n', room / 2);
	for (uint64_t epoch = 1; epoch <= takeover_epochs; epoch++)
		read_epoch(node, 'n', room / 2, epoch);
	assert_in_range(read_epoch(node, 'n', room / 2, 0), 90, 100);
	audit_books(node);
}

static void a_new_working_set_takes_over_from_a_scan(void **state)
{
	struct node *node = *state;
	publish(node, 's', 2 * room);
	read_epoch(node, 's', 2 * room, 1);
	expect_takeover(node);
}

static void a_new_working_set_takes_over_from_one_that_was_hot(void **state)
{
	warm_up(*state, 'h', room * 9 / 10);
	expect_takeover(*state);
}

static void drained_writes_that_nobody_read_go_oldest_first(void **state)
{
	struct node *node = *state;
	for (size_t i = 0; i < 2 * room; i++) {
		struct shard shard = shard_of('w', i);
		assert_int_equal(node_put(node, shard.key, shard.content), STATUS_OK);
		node_flush(node);
	}
	for (size_t i = 0; i < room / 2; i++) {
		assert_int_equal(audit_key(node, shard_of('w', i).key), KEY_UNKNOWN);
		assert_int_equal(audit_key(node, shard_of('w', 2 * room - 1 - i).key), KEY_CLEAN);
	}
}

static void pinned_objects_stay_until_they_are_evicted_by_name(void **state)
{
	struct node *node = *state;
	publish(node, 'p', room / 2);
	for (size_t i = 0; i < room / 2; i++)
		assert_int_equal(node_prefetch(node, shard_of('p', i).key, true), STATUS_OK);
	node_restart(node);
	publish(node, 'd', room);
	for (uint64_t epoch = 1; epoch <= 3; epoch++)
		read_epoch(node, 'd', room, epoch);
	write_set(node, 'w', room);

	assert_int_equal(node_report(node).pinned_bytes, room / 2 * SHARD_BYTES);
	assert_int_equal(read_epoch(node, 'p', room / 2, 1), 100);
	assert_int_equal(node_evict(node, "p/").bytes, room / 2 * SHARD_BYTES);
	assert_int_equal(node_report(node).pinned_bytes, 0);
	audit_books(node);
}

static void a_pin_covers_the_pieces_that_came_before_and_after_it(void **state)
{
	struct node *node = *state;
	struct content large = {1, room / 4 * SHARD_BYTES + 1};
	struct tier_prefetch middle = {.offset = 2 * MIB, .size = MIB};
	fake_put(node->fake, "large", large);
	assert_int_equal(tier_prefetch(node->tier, fixture_name(&node->fixture, "large"), &middle),
	                 STATUS_OK);
	assert_int_equal(node_prefetch(node, "large", true), STATUS_OK);
	warm_up(node, 'h', room / 2);
	publish(node, 'd', room);
	read_epoch(node, 'd', room, 1);

	assert_int_equal(node_report(node).pinned_bytes, large.size);
	audit_books(node);
	fake_set_down(node->fake, true);
	expect_read(node, "large", large);
}

static void pins_cannot_take_all_of_the_drives(void **state)
{
	struct node *node = *state;
	publish(node, 'p', 2 * room);
	size_t count = 0;
	enum status status;
	while (!(status = node_prefetch(node, shard_of('p', count).key, true)))
		count++;
	assert_int_equal(status, STATUS_NO_SPACE);
	assert_in_range(count, room / 2, room); /* and the headroom is left to others */
	write_set(node, 'w', room);
	expect_drained(node, 'w', room);
	assert_int_equal(read_epoch(node, 'p', count, 1), 100);
}

static void a_prefetch_stops_before_it_evicts_what_it_brought(void **state)
{
	struct node *node = *state;
	publish(node, 'd', 2 * room);
	size_t count = 0;
	enum status status;
	while (!(status = node_prefetch(node, shard_of('d', count).key, false)))
		count++;
	assert_int_equal(status, STATUS_NO_SPACE);
	assert_in_range(count, room / 2, 2 * room);
	assert_int_equal(read_epoch(node, 'd', count, 1), 100);
}

static void an_object_larger_than_the_cache_keeps_a_part_of_it(void **state)
{
	struct node *node = *state;
	struct content huge = {1, 2 * room * SHARD_BYTES + 1};
	fake_put(node->fake, "huge", huge);
	expect_read(node, "huge", huge);
	uint64_t first = fake_census(node->fake).sent_bytes;
	assert_in_range(first, huge.size, huge.size * 105 / 100);
	expect_read(node, "huge", huge);
	assert_in_range(fake_census(node->fake).sent_bytes - first, 1, huge.size * 3 / 4);
	audit_books(node);
	assert_int_equal(node_delete(node, "huge"), STATUS_OK);
	node_expect_nothing_stored(node);
}

static enum status run_burst(struct task *task)
{
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < 2 * room; i++) {
		struct shard shard = shard_of(task->key[0], i);
		status = node_put(task->node, shard.key, shard.content);
	}
	return status;
}

static void a_writer_waits_for_a_drain_that_stands_still_while_reads_pass(void **state)
{
	struct node *node = *state;
	uint64_t waits = telemetry_counter(COUNTER_ROOM_WAITS);
	fake_close_gate(node->fake, (struct gate){CALL_PUT, GATE_BEFORE});
	struct task *writer = task_start(node, run_burst, "w", NOTHING);
	AWAIT(telemetry_counter(COUNTER_ROOM_WAITS) > waits);
	assert_in_range(node_report(node).dirty_bytes, room / 2 * SHARD_BYTES, DISK_BYTES);
	publish(node, 'd', 8);
	read_epoch(node, 'd', 8, 1);
	assert_false(writer->done);

	fake_open_gate(node->fake);
	assert_int_equal(task_finish(writer), STATUS_OK);
	expect_drained(node, 'w', 2 * room);
}

/* Overwrites and reads back keys of its own, and reads a set that all share. */
static enum status run_mixture(struct task *task)
{
	struct content written[8] = {{0}};
	uint64_t seed = task->content.seed;
	enum status status = STATUS_OK;
	for (size_t step = 0; !status && step < 25; step++) {
		size_t own = random_below(&seed, COUNT_OF(written));
		struct shard shard = shard_of(task->key[0], own);
		struct shard shared = shard_of('d', random_below(&seed, room));
		if (written[own].seed)
			status = node_read(task->node, shard.key, written[own]);
		written[own] = (struct content){seed, random_below(&seed, 3 * MIB)};
		if (!status && !(status = node_put(task->node, shard.key, written[own])))
			status = node_read(task->node, shared.key, shared.content);
	}
	for (size_t own = 0; !status && own < COUNT_OF(written); own++)
		status = node_delete(task->node, shard_of(task->key[0], own).key);
	return status;
}

static void readers_and_writers_on_full_drives_all_get_their_bytes(void **state)
{
	struct node *node = *state;
	static const char *const sets[] = {"1", "2", "3", "4"};
	struct task *tasks[COUNT_OF(sets)];
	uint64_t evicted_bytes = telemetry_counter(COUNTER_EVICTED_BYTES);
	publish(node, 'd', room);
	for (size_t i = 0; i < COUNT_OF(sets); i++)
		tasks[i] = task_start(node, run_mixture, sets[i], (struct content){i + 1});
	for (size_t i = 0; i < COUNT_OF(sets); i++)
		assert_int_equal(task_finish(tasks[i]), STATUS_OK);
	assert_true(telemetry_counter(COUNTER_EVICTED_BYTES) > evicted_bytes);
	audit_books(node);
	for (size_t i = 0; i < room; i++)
		assert_int_equal(node_delete(node, shard_of('d', i).key), STATUS_OK);
	node_expect_nothing_stored(node);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(shuffled_epochs_over_twice_the_cache_hit_nearly_half,
	                                  node_teardown),
		FULL_TEST(a_burst_of_writes_leaves_the_hot_set_alone),
		FULL_TEST(a_scan_leaves_the_hot_set_alone),
		FULL_TEST(a_new_working_set_takes_over_from_a_scan),
		FULL_TEST(a_new_working_set_takes_over_from_one_that_was_hot),
		FULL_TEST(drained_writes_that_nobody_read_go_oldest_first),
		FULL_TEST(pinned_objects_stay_until_they_are_evicted_by_name),
		FULL_TEST(a_pin_covers_the_pieces_that_came_before_and_after_it),
		FULL_TEST(pins_cannot_take_all_of_the_drives),
		FULL_TEST(a_prefetch_stops_before_it_evicts_what_it_brought),
		FULL_TEST(an_object_larger_than_the_cache_keeps_a_part_of_it),
		FULL_TEST(a_writer_waits_for_a_drain_that_stands_still_while_reads_pass),
		FULL_TEST(readers_and_writers_on_full_drives_all_get_their_bytes),
	};
	return cmocka_run_group_tests(tests, measure_room, NULL);
}
