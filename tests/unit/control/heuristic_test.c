#include "control/heuristic.h"

#include <math.h>

#include "unit.h"

#define TICK_S (control_tick_ms / 1e3)
#define CAPACITY 1e9

struct play {
	struct heuristic heuristic;
	struct choice choice;
	double dirty_bytes;
};

/* The flows are those of one second. */
static void run(struct play *play, double seconds, struct reading reading)
{
	reading.flows[FLOW_SECONDS] = 1;
	for (enum flow i = 0; i < flow_count; i++)
		reading.flows[i] *= TICK_S;
	reading.stocks[STOCK_CAPACITY_BYTES] = CAPACITY;
	reading.stocks[STOCK_DIRTY_BYTES] = play->dirty_bytes;
	for (long left = lround(seconds / TICK_S); left > 0; left--)
		play->choice = heuristic_decide(&play->heuristic, &reading);
}

static void save_and_pause(struct play *play, double bytes, double pause_s)
{
	run(play, 1, (struct reading){{[FLOW_WRITTEN_BYTES] = bytes}});
	run(play, pause_s, (struct reading){0});
}

static uint64_t value(const struct play *play, enum lever lever)
{
	return lever_value(lever, play->choice.levels[lever]);
}

static void an_idle_server_keeps_the_defaults(void **state)
{
	(void)state;
	struct play play = {0};
	run(&play, 10, (struct reading){0});
	for (enum lever i = 0; i < lever_count; i++)
		assert_float_equal(value(&play, i), knob(lever_knob(i)), knob(lever_knob(i)) / 1e5);
}

static void room_is_made_before_a_save_that_recurs(void **state)
{
	(void)state;
	struct play play = {0};
	save_and_pause(&play, 1.99e8, 300);
	save_and_pause(&play, 5e6, 299); /* a log, say */
	assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 0);
	save_and_pause(&play, 1.99e8, 500);
	assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 0);
	run(&play, 50, (struct reading){0});
	assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 22);
	assert_int_equal(value(&play, LEVER_DIRTY_SHARE_PERCENT), 44);

	run(&play, 1500, (struct reading){0});
	assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 0);
	assert_int_equal(value(&play, LEVER_DIRTY_SHARE_PERCENT), 25);
}

static void a_late_drain_gets_room_on_top_and_small_saves_small_stripes(void **state)
{
	(void)state;
	struct play play = {0};
	save_and_pause(&play, 128 * MIB, 30);
	save_and_pause(&play, 128 * MIB, 2);
	play.dirty_bytes = 1e8;
	run(&play, 10, (struct reading){0});
	assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 15);
	run(&play, 15, (struct reading){0});
	assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 25);
	assert_float_equal(value(&play, LEVER_STRIPE_BYTES), 2 * MIB, 16);
	run(&play, 1, (struct reading){{[FLOW_WRITTEN_BYTES] = GIB}});
	assert_float_equal(value(&play, LEVER_STRIPE_BYTES), 8 * MIB, 16);
}

static void unlike_or_huge_bursts_get_no_room(void **state)
{
	(void)state;
	static const double sizes[][2] = {{5e7, 2e8}, {2e8, 5e7}, {6e8, 6e8}};
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct play play = {0};
		save_and_pause(&play, sizes[i][0], 10);
		save_and_pause(&play, sizes[i][1], 10);
		assert_int_equal(value(&play, LEVER_SAVE_ROOM_PERCENT), 0);
	}
}

static uint64_t readahead_for(double sequential_reads, double fetched_bytes)
{
	struct play play = {0};
	run(&play, 60,
	    (struct reading){{[FLOW_READS] = 100,
	                      [FLOW_READ_BYTES] = 16 * MIB,
	                      [FLOW_SEQUENTIAL_READS] = sequential_reads,
	                      [FLOW_FETCHED_BYTES] = fetched_bytes}});
	return (value(&play, LEVER_READAHEAD_BYTES) + MIB / 2) / MIB;
}

static void only_ordered_reads_that_miss_get_more_readahead(void **state)
{
	(void)state;
	assert_int_equal(readahead_for(95, 1e6), 32);
	assert_int_equal(readahead_for(5, 1e6), 2);
	assert_int_equal(readahead_for(95, 0), 2);
}

static uint64_t uploads_for(double period_s, double fetched_bytes, double drained_bytes)
{
	struct play play = {0};
	save_and_pause(&play, 2e8, period_s);
	save_and_pause(&play, 2e8, 2);
	play.dirty_bytes = 2e8;
	run(&play, 5,
	    (struct reading){
		    {[FLOW_FETCHED_BYTES] = fetched_bytes, [FLOW_DRAINED_BYTES] = drained_bytes}});
	return value(&play, LEVER_UPLOAD_CONCURRENCY);
}

static void the_drain_yields_to_readers_only_while_it_is_in_time(void **state)
{
	(void)state;
	assert_int_equal(uploads_for(100, 1e6, 1e7), 1);
	assert_int_equal(uploads_for(100, 1e6, 1e6), 8);
	assert_int_equal(uploads_for(1800, 1e6, 1e6), 8);
	assert_int_equal(uploads_for(100, 0, 1e7), 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_server_keeps_the_defaults),
		cmocka_unit_test(room_is_made_before_a_save_that_recurs),
		cmocka_unit_test(a_late_drain_gets_room_on_top_and_small_saves_small_stripes),
		cmocka_unit_test(unlike_or_huge_bursts_get_no_room),
		cmocka_unit_test(only_ordered_reads_that_miss_get_more_readahead),
		cmocka_unit_test(the_drain_yields_to_readers_only_while_it_is_in_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
