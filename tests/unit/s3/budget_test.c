#include "s3/budget.h"

#include "runtime/runtime.h"
#include "unit.h"

static void a_full_budget_refuses_until_some_is_given_back(void **state)
{
	(void)state;
	struct s3_holdings first = {0}, second = {0};
	assert_true(s3_budget_take(&first, BUDGET_REQUESTS, s3_budget_bytes - 1, 0));
	assert_false(s3_budget_take(&second, BUDGET_REQUESTS, 2, 3));
	assert_true(s3_budget_take(&second, BUDGET_ANSWERS, s3_budget_bytes, 0));

	s3_budget_keep(&first, BUDGET_REQUESTS, s3_budget_bytes);
	assert_false(s3_budget_take(&second, BUDGET_REQUESTS, 2, 0));
	s3_budget_keep(&first, BUDGET_REQUESTS, s3_budget_bytes - 2);
	assert_true(s3_budget_take(&second, BUDGET_REQUESTS, 2, 0));
}

static void one_tenant_leaves_a_quarter_to_the_others(void **state)
{
	(void)state;
	struct s3_holdings holdings[24] = {0};
	size_t count = 0;
	fiber_set_ticket((struct ticket){7, CLASS_TRAINING});
	while (s3_budget_take(&holdings[count], BUDGET_ANSWERS, s3_budget_bytes / 24, 0))
		count++;
	assert_int_equal(count, 18);
	fiber_set_ticket((struct ticket){8, CLASS_TRAINING});
	assert_true(s3_budget_take(&holdings[count++], BUDGET_ANSWERS, s3_budget_bytes / 4, 0));
	while (count)
		s3_budget_keep(&holdings[--count], BUDGET_ANSWERS, 0);
	fiber_set_ticket((struct ticket){0, CLASS_TRAINING});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_tenant_leaves_a_quarter_to_the_others),
		cmocka_unit_test(a_full_budget_refuses_until_some_is_given_back),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
