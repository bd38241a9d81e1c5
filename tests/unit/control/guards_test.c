#include "control/guards.h"

#include <math.h>

#include "unit.h"

#define TICK_S (control_tick_ms / 1e3)

/* The policy asks for all, and the heuristic for nothing. */
struct play {
	struct guards guards;
	struct ruling ruling;
	const char *unfamiliar;
	unsigned ticks[guard_count];
	uint64_t seed;
};

static struct choice all_at(float level)
{
	struct choice choice;
	for (enum lever i = 0; i < lever_count; i++)
		choice.levels[i] = level;
	return choice;
}

static void run(struct play *play, double seconds, struct reading reading)
{
	reading.flows[FLOW_SECONDS] = TICK_S;
	for (long left = lround(seconds / TICK_S); left > 0; left--) {
		reading.in_force = play->ruling.next;
		play->ruling =
			guards_rule(&play->guards, &reading,
		                    (struct verdict){all_at(1), play->unfamiliar}, all_at(-1));
		play->ticks[play->ruling.guard]++;
		for (enum lever i = 0; i < lever_count; i++)
			assert_true(fabsf(play->ruling.next.levels[i] -
			                  reading.in_force.levels[i]) <= LEVEL_STEP_MAX + 1e-6F);
	}
}

static struct reading reads(double bytes_per_second)
{
	return (struct reading){{[FLOW_READ_BYTES] = bytes_per_second * TICK_S,
	                         [FLOW_BACKING_WAIT_S] = bytes_per_second ? TICK_S : 0}};
}

static struct reading writes(double bytes_per_second)
{
	return (struct reading){
		{[FLOW_WRITTEN_BYTES] = bytes_per_second * TICK_S, [FLOW_DRIVE_WAIT_S] = TICK_S}};
}

/* Each saves 64 MB, and then reads for 6 s. */
static void train(struct play *play, unsigned periods, double save_s, double read_rate)
{
	while (periods--) {
		run(play, save_s, writes(64e6 / save_s));
		run(play, 6, reads(read_rate));
	}
}

static unsigned periods_until(struct play *play, enum guard guard, double save_s, double read_rate)
{
	unsigned periods = 0;
	for (; play->ruling.guard != guard && periods < 100; periods++)
		train(play, 1, save_s, read_rate);
	return periods;
}

static struct reading serving(struct reading reading, double p99_s)
{
	reading.flows[FLOW_SERVING_REQUESTS] = 50;
	reading.stocks[STOCK_SERVING_P99_S] = p99_s;
	return reading;
}

static double noise(struct play *play, double most)
{
	return 1 + most * ((double)random_below(&play->seed, 2001) / 1000 - 1);
}

static uint64_t value_of(const struct play *play, enum lever lever)
{
	return lever_value(lever, play->ruling.next.levels[lever]);
}

static void assert_levels(struct choice choice, float level)
{
	for (enum lever i = 0; i < lever_count; i++)
		assert_true(choice.levels[i] == level);
}

static void a_controller_gets_its_way_in_steps(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_SAC}};
	run(&play, TICK_S, reads(0));
	assert_levels(play.ruling.next, 0.5F);
	run(&play, 1, reads(0));
	assert_levels(play.ruling.next, 1);
	assert_int_equal(play.ruling.by, CONTROLLER_SAC);
	assert_int_equal(play.ruling.guard, GUARD_NONE);
}

static void static_and_a_shadow_move_nothing_whatever_happens(void **state)
{
	(void)state;
	for (int shadow = 0; shadow < 2; shadow++) {
		struct play play = {{shadow ? CONTROLLER_PPO : CONTROLLER_STATIC, shadow},
		                    .unfamiliar = "read_rate"};
		run(&play, 5, serving(reads(0), 0.001));
		run(&play, 5, serving(writes(64e6), 1));
		assert_int_equal(play.ticks[shadow ? GUARD_SHADOW : GUARD_NONE], 40);
		assert_int_equal(play.ruling.by, CONTROLLER_STATIC);
		assert_levels(play.ruling.next, 0);
		assert_levels(play.ruling.wanted, 1);
	}
}

static void the_heuristic_stands_in_while_the_data_is_unfamiliar(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}};
	for (int i = 0; i < 10; i++) {
		play.unfamiliar = i % 2 ? NULL : "read_rate";
		run(&play, TICK_S, reads(1e9));
		assert_int_equal(play.ruling.by, CONTROLLER_HEURISTIC);
	}
	assert_string_equal(play.ruling.reason, "read_rate is unlike the training data");
	assert_levels(play.ruling.next, -1);
	assert_levels(play.ruling.wanted, 1);
	run(&play, 1, reads(1e6));
	assert_int_equal(play.ruling.by, CONTROLLER_PPO);
}

static void noise_of_a_fifth_benches_no_policy(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 10; seed++) {
		struct play play = {{CONTROLLER_PPO}, .seed = seed << 32};
		for (int i = 0; i < 500; i++)
			train(&play, 1, (seed % 2 ? 0.4 : 4) * noise(&play, 0.2),
			      16e6 * noise(&play, 0.2));
		assert_int_equal(play.ticks[GUARD_WORSE], 0);
	}
}

static void a_fast_start_a_pause_and_two_bad_periods_bench_no_policy(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}};
	run(&play, 20, reads(900e6));
	train(&play, 2, 0.25, 200e6);
	for (int i = 0; i < 5; i++) {
		train(&play, 5, 2, 16e6);
		train(&play, 1, 8, 2e6);
		run(&play, 300, reads(0));
		train(&play, 1, 8, 2e6);
	}
	assert_int_equal(play.ticks[GUARD_WORSE], 0);
}

static void a_job_that_slows_without_waiting_benches_no_policy(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}};
	run(&play, 600, reads(16e6));
	run(&play, 600, (struct reading){{[FLOW_READ_BYTES] = 1e5}});
	assert_int_equal(play.ticks[GUARD_WORSE], 0);
}

static void slower_reading_benches_a_policy_for_ever_longer(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}};
	train(&play, 6, 2, 16e6);
	static const unsigned waits[] = {4, 8, 16, 32, 64, 64};
	for (size_t i = 0; i < COUNT_OF(waits); i++) {
		/* A period is judged when the next begins. */
		assert_int_equal(periods_until(&play, GUARD_WORSE, 2, 8e6), 4);
		assert_int_equal(play.ruling.by, CONTROLLER_HEURISTIC);
		assert_string_equal(play.ruling.reason, "the job reads at 50% of its earlier pace");
		assert_levels(play.ruling.next, -1);
		assert_int_equal(periods_until(&play, GUARD_NONE, 2, 16e6), waits[i]);
		assert_int_equal(play.ruling.by, CONTROLLER_PPO);
	}
	train(&play, 17, 2, 16e6);
	periods_until(&play, GUARD_WORSE, 2, 8e6);
	assert_int_equal(periods_until(&play, GUARD_NONE, 2, 16e6), 4);
}

static void a_policy_that_does_as_well_as_the_heuristic_comes_back_to_stay(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}};
	train(&play, 6, 2, 16e6);
	assert_int_equal(periods_until(&play, GUARD_WORSE, 2, 4e6), 4);
	assert_int_equal(periods_until(&play, GUARD_NONE, 2, 4e6), 4);
	assert_int_equal(periods_until(&play, GUARD_WORSE, 2, 4e6), 100);
}

static void slower_saves_bench_a_policy_unless_reading_gains(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}};
	train(&play, 6, 1, 0);
	assert_int_equal(periods_until(&play, GUARD_WORSE, 4, 0), 4);
	assert_string_equal(play.ruling.reason, "saves run at 25% of their earlier speed");

	play = (struct play){{CONTROLLER_PPO}};
	train(&play, 6, 1, 8e6);
	assert_int_equal(periods_until(&play, GUARD_WORSE, 4, 16e6), 100);
}

static void a_job_without_saves_is_judged_by_the_minute(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_POLICY}};
	run(&play, 300, reads(16e6));
	run(&play, 179, reads(4e6));
	assert_int_equal(play.ticks[GUARD_WORSE], 0);
	run(&play, 2, reads(4e6));
	assert_int_equal(play.ruling.guard, GUARD_WORSE);
	run(&play, 6 * 3600 - 10, reads(0));
	assert_int_equal(play.ruling.guard, GUARD_WORSE);
	run(&play, 20, reads(0));
	assert_int_equal(play.ruling.guard, GUARD_NONE);
}

static void no_one_is_blamed_for_the_heuristics_periods(void **state)
{
	(void)state;
	for (int own = 0; own < 2; own++) {
		struct play play = {{own ? CONTROLLER_HEURISTIC : CONTROLLER_PPO}};
		train(&play, 6, 2, 16e6);
		play.unfamiliar = own ? NULL : "read_size";
		assert_int_equal(periods_until(&play, GUARD_WORSE, 2, 1e6), 100);
	}
}

static void slow_serving_holds_back_uploads_and_readahead_until_it_recovers(void **state)
{
	(void)state;
	for (enum controller_kind kind = CONTROLLER_HEURISTIC; kind <= CONTROLLER_POLICY; kind++) {
		struct play play = {{kind}};
		run(&play, 5, serving(reads(0), 0.001));
		run(&play, 0.5, serving(writes(64e6), 0.02));
		assert_int_equal(play.ticks[GUARD_SERVING], 0);
		run(&play, 3600, serving(writes(64e6), 0.02));
		assert_int_equal(play.ticks[GUARD_SERVING], 4 * 3600);
		assert_int_equal(play.ruling.by, kind);
		assert_int_equal(value_of(&play, LEVER_UPLOAD_CONCURRENCY), 2);
		assert_in_range(value_of(&play, LEVER_READAHEAD_BYTES), MIB - 2, MIB + 2);
		assert_int_equal(value_of(&play, LEVER_STRIPE_COUNT), 64);
		run(&play, 3, serving(writes(64e6), 0.001));
		assert_int_equal(play.ruling.guard, GUARD_NONE);
	}
}

static void an_endless_drain_is_not_held_back_for_ever_by_an_old_baseline(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_HEURISTIC}};
	struct reading draining = {{[FLOW_DRAINED_BYTES] = 1000}};
	run(&play, 5, serving(reads(0), 0.001));
	run(&play, 7190, serving(draining, 0.02));
	assert_int_equal(play.ruling.guard, GUARD_SERVING);
	run(&play, 20, serving(draining, 0.02));
	assert_int_equal(play.ruling.guard, GUARD_NONE);

	run(&play, 5, serving(reads(0), 0.02));
	run(&play, 5, serving(draining, 0.05));
	assert_int_equal(play.ruling.guard, GUARD_NONE);
	run(&play, 2, serving(draining, 0.1));
	assert_int_equal(play.ruling.guard, GUARD_SERVING);
}

static void slow_serving_outranks_the_other_guards_and_raises_nothing(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_PPO}, .unfamiliar = "read_rate"};
	run(&play, 5, serving(reads(16e6), 0.005)); /* never quiet, so a lull is the baseline */
	run(&play, 2, serving(writes(64e6), 0.05));
	assert_int_equal(play.ruling.guard, GUARD_SERVING);
	assert_int_equal(play.ruling.by, CONTROLLER_HEURISTIC);
	assert_levels(play.ruling.next, -1);
	run(&play, 3, writes(64e6)); /* the tenant has left */
	assert_int_equal(play.ruling.guard, GUARD_UNFAMILIAR);
}

static void serving_that_is_slow_by_itself_briefly_or_slightly_is_left_alone(void **state)
{
	(void)state;
	struct play play = {{CONTROLLER_HEURISTIC}};
	run(&play, 5, serving(writes(64e6), 0.1)); /* no baseline yet */
	run(&play, 10, serving(reads(0), 0.0001));
	run(&play, 10, serving(writes(64e6), 0.002));
	for (int i = 0; i < 50; i++) {
		run(&play, 0.5, serving(writes(64e6), 1));
		run(&play, 1.5, serving(writes(64e6), 0.0002));
	}
	run(&play, 60, serving(reads(0), 0.0001));
	run(&play, 60, serving(reads(0), 0.5));
	run(&play, 60, serving(writes(64e6), 1));
	assert_int_equal(play.ticks[GUARD_SERVING], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_controller_gets_its_way_in_steps),
		cmocka_unit_test(static_and_a_shadow_move_nothing_whatever_happens),
		cmocka_unit_test(the_heuristic_stands_in_while_the_data_is_unfamiliar),
		cmocka_unit_test(noise_of_a_fifth_benches_no_policy),
		cmocka_unit_test(a_fast_start_a_pause_and_two_bad_periods_bench_no_policy),
		cmocka_unit_test(a_job_that_slows_without_waiting_benches_no_policy),
		cmocka_unit_test(slower_reading_benches_a_policy_for_ever_longer),
		cmocka_unit_test(a_policy_that_does_as_well_as_the_heuristic_comes_back_to_stay),
		cmocka_unit_test(slower_saves_bench_a_policy_unless_reading_gains),
		cmocka_unit_test(a_job_without_saves_is_judged_by_the_minute),
		cmocka_unit_test(no_one_is_blamed_for_the_heuristics_periods),
		cmocka_unit_test(slow_serving_holds_back_uploads_and_readahead_until_it_recovers),
		cmocka_unit_test(an_endless_drain_is_not_held_back_for_ever_by_an_old_baseline),
		cmocka_unit_test(slow_serving_outranks_the_other_guards_and_raises_nothing),
		cmocka_unit_test(serving_that_is_slow_by_itself_briefly_or_slightly_is_left_alone),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
