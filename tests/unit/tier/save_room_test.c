/* Room for a save on small drives that are full of packed samples. */
#include "tier/audit.h"
#include "tier/client.h"

#include <stdio.h>

#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"
#include "tier/internal.h"

#define SAMPLE_BYTES (250 * KIB)
#define SAVE_BYTES (16 * MIB)

enum {
	sample_count = 240
};

struct sample {
	char key[16];
	struct content content;
};

static struct sample sample_of(size_t number)
{
	struct sample sample = {.content = {number + 1, SAMPLE_BYTES}};
	snprintf(sample.key, sizeof(sample.key), "d/%03zu", number);
	return sample;
}

/* Every `stride`th sample, wrapping round. */
static void read_samples(struct node *node, size_t count, size_t stride)
{
	for (size_t i = 0; i < count; i++) {
		struct sample sample = sample_of(i * stride % sample_count);
		expect_read(node, sample.key, sample.content);
	}
	node_await_reclaimer(node);
}

/* Half-way through a second epoch, so that every pack has copies of several ranks. */
static int setup(void **state)
{
	struct node *node = *state = node_create_on(2, 96 * MIB);
	knobs_reset();
	for (size_t i = 0; i < sample_count; i++)
		fake_put(node->fake, sample_of(i).key, sample_of(i).content);
	read_samples(node, sample_count, 1);
	read_samples(node, sample_count / 2, 77);
	return 0;
}

#define FULL_TEST(name) cmocka_unit_test_setup_teardown(name, setup, node_teardown)

static uint64_t free_percent(struct node *node)
{
	struct store_space space = store_measure(node->fixture.store);
	return space.free_bytes * 100 / space.capacity_bytes;
}

static uint64_t cached_bytes(struct node *node)
{
	node_await_reclaimer(node);
	return node_report(node).cached_bytes;
}

static void the_room_is_freed_kept_used_and_given_back(void **state)
{
	struct node *node = *state;
	uint64_t full = cached_bytes(node), compacted = telemetry_counter(COUNTER_COMPACTED_BYTES);
	assert_in_range(free_percent(node), 0, 30);
	knob_set(KNOB_SAVE_ROOM_PERCENT, 40);
	node_await_reclaimer(node);
	assert_in_range(free_percent(node), 40, 65);
	assert_int_equal(telemetry_counter(COUNTER_COMPACTED_BYTES), compacted);
	read_samples(node, sample_count / 2, 31);
	assert_in_range(free_percent(node), 40, 65);

	uint64_t waits = telemetry_counter(COUNTER_ROOM_WAITS), kept = cached_bytes(node);
	fake_close_gate(node->fake, (struct gate){CALL_PUT, GATE_BEFORE});
	assert_int_equal(node_put(node, "save", (struct content){1, SAVE_BYTES}), STATUS_OK);
	assert_int_equal(telemetry_counter(COUNTER_ROOM_WAITS), waits);
	assert_int_equal(cached_bytes(node), kept);
	fake_open_gate(node->fake);
	node_flush(node);
	AWAIT(audit_key(node, "save") == KEY_UNKNOWN && free_percent(node) >= 40);
	assert_in_range(cached_bytes(node), kept - 5 * MIB, kept); /* give or take one pack */

	knob_set(KNOB_SAVE_ROOM_PERCENT, 0);
	read_samples(node, sample_count, 13);
	assert_in_range(cached_bytes(node), full - 8 * MIB, 96 * MIB);
	audit_books(node);
}

static void a_save_that_finds_no_room_costs_whole_packs_and_no_copying(void **state)
{
	struct node *node = *state;
	uint64_t full = cached_bytes(node), compacted = telemetry_counter(COUNTER_COMPACTED_BYTES);
	fake_close_gate(node->fake, (struct gate){CALL_PUT, GATE_BEFORE});
	assert_int_equal(node_put(node, "save", (struct content){1, SAVE_BYTES}), STATUS_OK);
	assert_in_range(full - cached_bytes(node), SAVE_BYTES / 2, SAVE_BYTES * 3 / 2);
	assert_int_equal(telemetry_counter(COUNTER_COMPACTED_BYTES), compacted);
	fake_open_gate(node->fake);
	audit_books(node);
}

static void the_room_costs_no_pinned_copy(void **state)
{
	struct node *node = *state;
	size_t count = 80; /* too many to leave half of the drives free */
	knob_set(KNOB_SAVE_ROOM_PERCENT, 50);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(node_prefetch(node, sample_of(i).key, true), STATUS_OK);
	read_samples(node, sample_count, 7);
	assert_int_equal(node_report(node).pinned_bytes, count * SAMPLE_BYTES);
	fake_set_down(node->fake, true);
	read_samples(node, count, 1);
}

static enum status run_save(struct task *task)
{
	return node_put(task->node, task->key, task->content);
}

static void raising_the_dirty_share_lets_a_waiting_writer_in(void **state)
{
	struct node *node = *state;
	fake_close_gate(node->fake, (struct gate){CALL_PUT, GATE_BEFORE});
	knob_set(KNOB_DIRTY_SHARE_PERCENT, 5);
	assert_int_equal(node_put(node, "first", (struct content){1, SAVE_BYTES / 2}), STATUS_OK);
	uint64_t waits = telemetry_counter(COUNTER_ROOM_WAITS);
	room_note_progress(node->tier);
	struct task *writer = task_start(node, run_save, "second", (struct content){2, SAVE_BYTES});
	/* As a drain that is slow, but not stalled. */
	AWAIT((room_note_progress(node->tier), telemetry_counter(COUNTER_ROOM_WAITS) > waits));
	uint64_t cached = cached_bytes(node);
	assert_false(writer->done);
	knob_set(KNOB_DIRTY_SHARE_PERCENT, 90);
	assert_in_range(cached_bytes(node), 0, cached - SAVE_BYTES / 4);
	assert_int_equal(task_finish(writer), STATUS_OK);
	fake_open_gate(node->fake);
}

static void a_drained_save_gives_way_in_the_midst_of_compaction(void **state)
{
	struct node *node = *state;
	fake_close_gate(node->fake, (struct gate){CALL_PUT, GATE_BEFORE});
	assert_int_equal(node_put(node, "log", (struct content){3, 4 * KIB}), STATUS_OK);
	assert_int_equal(node_put(node, "first", (struct content){1, SAVE_BYTES}), STATUS_OK);
	node->reclaimer_is_held = true;
	uint64_t samples = cached_bytes(node);
	fake_open_gate(node->fake);
	node_flush(node);
	assert_false(tier_make_room_at_once(node->tier));

	struct content second = {2, store_measure(node->fixture.store).free_bytes + 4 * MIB};
	struct task *writer = task_start(node, run_save, "second", second);
	AWAIT((tier_make_room_at_once(node->tier), audit_key(node, "first") == KEY_UNKNOWN));
	assert_int_equal(node_report(node).cached_bytes, samples + 4 * KIB);
	node->reclaimer_is_held = false;
	assert_int_equal(task_finish(writer), STATUS_OK);
}

/* Holes in packs count neither as free nor as evictable until they have been compacted. */
static void a_save_is_not_refused_while_compaction_could_make_it_fit(void **state)
{
	struct node *node = *state = node_create_on(1, 96 * MIB);
	size_t pinned = 120, count = 200;
	knobs_reset();
	knob_set(KNOB_COMPACT_BELOW_PERCENT, 1);
	for (size_t i = 0; i < count; i++) {
		fake_put(node->fake, sample_of(i).key, sample_of(i).content);
		assert_int_equal(node_prefetch(node, sample_of(i).key, i < pinned), STATUS_OK);
		expect_read(node, sample_of(i).key, sample_of(i).content);
	}
	for (size_t i = 0; i < pinned; i++)
		if (i % 4)
			assert_int_equal(node_delete(node, sample_of(i).key), STATUS_OK);
	node_flush(node);
	node_await_reclaimer(node);
	uint64_t size = store_measure(node->fixture.store).free_bytes +
	                (count - pinned) * SAMPLE_BYTES + 6 * MIB;

	knob_set(KNOB_COMPACT_BELOW_PERCENT, 50);
	knob_set(KNOB_SAVE_ROOM_PERCENT, 50);
	assert_int_equal(node_put(node, "save", (struct content){1, size}), STATUS_OK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FULL_TEST(the_room_is_freed_kept_used_and_given_back),
		FULL_TEST(a_save_that_finds_no_room_costs_whole_packs_and_no_copying),
		FULL_TEST(the_room_costs_no_pinned_copy),
		FULL_TEST(raising_the_dirty_share_lets_a_waiting_writer_in),
		FULL_TEST(a_drained_save_gives_way_in_the_midst_of_compaction),
		cmocka_unit_test_teardown(a_save_is_not_refused_while_compaction_could_make_it_fit,
	                                  node_teardown),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
