/* The built-in policies. tests/e2e/test_policy.py compares the arithmetic with PyTorch's. */
#include <math.h>

#include "control/policy.h"
#include "unit.h"

static const char *const names[] = {"ppo", "SAC"};

static struct policy *open_built_in(const char *name)
{
	struct problem problem;
	struct policy *policy = policy_open(name, &problem);
	if (!policy)
		fail_msg("%s", problem.text);
	return policy;
}

static struct reading idle(double free_share)
{
	return (struct reading){
		.flows[FLOW_SECONDS] = control_tick_ms / 1000.0,
		.stocks[STOCK_CAPACITY_BYTES] = (double)TIB,
		.stocks[STOCK_FREE_BYTES] = (double)TIB * free_share,
		.stocks[STOCK_DIRTY_BYTES] = (double)TIB * (1 - free_share),
	};
}

static void an_idle_server_is_familiar_whether_full_or_empty(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct policy *policy = open_built_in(names[i]);
		for (int tick = 0; tick < 40; tick++) {
			struct reading reading = idle(tick < 20);
			assert_null(policy_decide(policy, &reading).unfamiliar);
		}
		policy_close(policy);
	}
}

static void a_rate_beyond_training_is_unfamiliar_after_two_seconds_until_it_ends(void **state)
{
	(void)state;
	struct policy *policy = open_built_in("ppo");
	struct reading calm = idle(1), flood = calm;
	flood.flows[FLOW_FETCHED_BYTES] = (double)TIB;
	for (int tick = 1; tick < 8; tick++)
		assert_null(policy_decide(policy, &flood).unfamiliar);
	for (int tick = 0; tick < 30; tick++)
		assert_string_equal(policy_decide(policy, &flood).unfamiliar, "fetch_rate");
	for (int tick = 0; tick < 8; tick++)
		assert_non_null(policy_decide(policy, &calm).unfamiliar);
	assert_null(policy_decide(policy, &calm).unfamiliar);
	policy_close(policy);
}

static void levels_stay_in_range_whatever_is_read(void **state)
{
	(void)state;
	static const double odd[] = {0, -1, 0.25, 1e-300, 1e30, INFINITY, -INFINITY, NAN};
	uint64_t seed = 1;
	struct policy *policy = open_built_in("sac");
	for (int tick = 0; tick < 100; tick++) {
		struct reading reading;
		for (enum flow i = 0; i < flow_count; i++)
			reading.flows[i] = odd[random_below(&seed, COUNT_OF(odd))];
		for (enum stock i = 0; i < stock_count; i++)
			reading.stocks[i] = odd[random_below(&seed, COUNT_OF(odd))];
		for (enum lever i = 0; i < lever_count; i++)
			reading.in_force.levels[i] = (float)odd[random_below(&seed, COUNT_OF(odd))];
		struct choice wanted = policy_decide(policy, &reading).wanted;
		for (enum lever i = 0; i < lever_count; i++)
			assert_true(fabsf(wanted.levels[i]) <= 1);
	}
	policy_close(policy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_server_is_familiar_whether_full_or_empty),
		cmocka_unit_test(
			a_rate_beyond_training_is_unfamiliar_after_two_seconds_until_it_ends),
		cmocka_unit_test(levels_stay_in_range_whatever_is_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
