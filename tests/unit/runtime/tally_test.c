#include "unit.h"

#include "runtime/tally.h"

struct seen {
	uint64_t tenants, requests, of_others, of_first;
};

static void see(const struct tally_tenant *tenant, const struct tally *tally, void *context)
{
	struct seen *seen = context;
	seen->tenants++;
	seen->requests += tally->usage.counts[USAGE_REQUESTS];
	if (tenant->number == 1)
		seen->of_first = tally->usage.counts[USAGE_REQUESTS];
	if (tenant->number == TALLY_OTHERS_NUMBER)
		seen->of_others = tally->usage.counts[USAGE_REQUESTS];
}

static struct seen read_period(enum tally_period period)
{
	struct seen seen = {0};
	struct tally classes[class_count];
	tally_read(period, classes, see, &seen);
	return seen;
}

static void post_request(uint32_t number)
{
	tally_post(&(struct tally_tenant){number, CLASS_SERVING, "name"},
	           &(struct usage){.counts[USAGE_REQUESTS] = 1}, NULL);
}

static void many_tenants_are_bounded_and_idle_ones_make_way(void **state)
{
	(void)state;
	for (uint32_t number = 1; number <= 10000; number++)
		post_request(number);
	for (enum tally_period period = 0; period < tally_period_count; period++) {
		struct seen seen = read_period(period);
		assert_int_equal(seen.tenants, tally_places + 1);
		assert_int_equal(seen.requests, 10000);
	}
	post_request(1);
	read_period(TALLY_FINE);
	read_period(TALLY_COARSE);
	post_request(20000);
	struct seen seen = read_period(TALLY_FINE);
	assert_true(seen.tenants == 1 && seen.requests == 1 && !seen.of_others);
	seen = read_period(TALLY_EVER);
	assert_int_equal(seen.tenants, tally_places + 1);
	assert_int_equal(seen.of_first, 2); /* it was at work last, and so kept its place */
}

static void a_percentile_is_within_a_bin_of_the_truth(void **state)
{
	(void)state;
	assert_int_equal(latencies_percentile_ns(&(struct latencies){0}, 99), 0);
	for (uint64_t slow_ns = 6000; slow_ns < UINT64_C(100000000000); slow_ns += slow_ns / 7) {
		struct latencies latencies = {0};
		for (unsigned i = 0; i < 1000; i++)
			latencies_observe(&latencies, i < 980   ? i
			                              : i < 999 ? slow_ns
			                                        : UINT64_MAX / 2);
		assert_in_range(latencies_percentile_ns(&latencies, 99), slow_ns / 5 * 4,
		                slow_ns / 4 * 5);
		assert_in_range(latencies_percentile_ns(&latencies, 50), 0, latencies_bound_ns(0));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(many_tenants_are_bounded_and_idle_ones_make_way),
		cmocka_unit_test(a_percentile_is_within_a_bin_of_the_truth),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
