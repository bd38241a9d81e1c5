#include "control/control.h"

#include "unit.h"

static bool contests(enum knob which, uint64_t value)
{
	struct knob_values knobs = {UINT64_C(1) << which};
	knobs.values[which] = value;
	return knob_values_are_contested(&knobs);
}

static void levers_and_the_layout_that_follows_them_are_contested(void **state)
{
	(void)state;
	for (enum lever i = 0; i < lever_count; i++)
		assert_true(contests(lever_knob(i), lever_value(i, 0)));
	assert_true(contests(KNOB_LUSTRE_STRIPE_BYTES, 16 * MIB));
	assert_true(contests(KNOB_LUSTRE_STRIPE_COUNT, 100));
	assert_false(contests(KNOB_LUSTRE_STRIPE_COUNT, 0));
	assert_false(contests(KNOB_FETCH_DEPTH, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(levers_and_the_layout_that_follows_them_are_contested),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
