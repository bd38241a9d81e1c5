#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench/training.h"

static void percentiles_are_within_one_percent(void **state)
{
	(void)state;
	static struct latency sum, halves[2];
	assert_int_equal(latency_percentile_ns(&sum, 0.5), 0);
	for (uint64_t i = 1; i <= 10000; i++)
		latency_add(&halves[i % 2], i * 1000);
	latency_merge(&sum, &halves[0]);
	latency_merge(&sum, &halves[1]);
	for (uint64_t percent = 1; percent <= 100; percent++)
		assert_in_range(latency_percentile_ns(&sum, (double)percent / 100), percent * 99000,
		                percent * 101000);
	assert_int_equal(sum.longest_ns, 10000000);
}

static void extreme_durations_fit(void **state)
{
	(void)state;
	static struct latency latency;
	latency_add(&latency, 0);
	latency_add(&latency, UINT64_MAX);
	assert_int_equal(latency_percentile_ns(&latency, 0.5), 0);
	assert_true(latency_percentile_ns(&latency, 1) > UINT64_MAX / 100 * 99);
}

/* One second on four cores. */
static bool limited(uint64_t client_ms, uint64_t busiest_ms, uint64_t idle_ticks)
{
	struct measure measure = {.elapsed_ns = 1000000000,
	                          .client_cpu_ns = client_ms * 1000000,
	                          .busiest_thread_cpu_ns = busiest_ms * 1000000,
	                          .machine_ticks = 400,
	                          .machine_idle_ticks = idle_ticks};
	return results_client_was_limit(&measure, 4);
}

static void client_is_blamed_only_when_it_had_no_cpu_to_spare(void **state)
{
	(void)state;
	assert_true(limited(950, 950, 300));
	assert_true(limited(3600, 200, 40));
	assert_true(limited(2400, 200, 0));
	assert_false(limited(2400, 200, 150));
	assert_false(limited(800, 200, 0));
}

/* Ten seconds of compute on four cores, and what was lost beside them. */
static bool training_limited(uint64_t waiting_s, uint64_t saving_s, uint64_t saving_cpu_s,
                             uint64_t late_s)
{
	const uint64_t second = 1000000000,
		       judged_ns = (10 + waiting_s + saving_s + late_s) * second;
	struct training training = {
		.compute_ns = 10 * second,
		.judged_ns = judged_ns,
		.waiting_ns = waiting_s * second,
		.saving_ns = saving_s * second,
		.saving_cpu_ns = saving_cpu_s * second,
		.measure = {.elapsed_ns = judged_ns, .client_cpu_ns = saving_cpu_s * second}};
	return training_client_was_limit(&training, 4);
}

static void client_is_blamed_for_its_own_saves_and_late_steps(void **state)
{
	(void)state;
	assert_true(training_limited(0, 2, 8, 0));
	assert_true(training_limited(1, 0, 0, 3));
	assert_false(training_limited(0, 2, 2, 0));
	assert_false(training_limited(5, 2, 8, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_within_one_percent),
		cmocka_unit_test(extreme_durations_fit),
		cmocka_unit_test(client_is_blamed_only_when_it_had_no_cpu_to_spare),
		cmocka_unit_test(client_is_blamed_for_its_own_saves_and_late_steps),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
