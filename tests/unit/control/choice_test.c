#include "control/choice.h"

#include <math.h>

#include "control/levers.h"
#include "unit.h"

static void levels_span_each_range_within_the_knobs_own(void **state)
{
	(void)state;
#define X(constant, least, most) {least, most},
	static const uint64_t ranges[][2] = {LEVERS(X)};
#undef X
	for (enum lever i = 0; i < lever_count; i++) {
		for (int end = 0; end < 2; end++) {
			float level = end ? 1 : -1;
			assert_int_equal(lever_value(i, level), ranges[i][end]);
			assert_int_equal(lever_value(i, level * INFINITY), ranges[i][end]);
			assert_true(lever_level(i, end ? 1e30 : 0) == level);
			knob_set(lever_knob(i), ranges[i][end]);
			assert_int_equal(knob(lever_knob(i)), ranges[i][end]);
		}
		assert_int_equal(lever_value(i, NAN), ranges[i][0]);
	}
	assert_int_equal(lever_value(LEVER_STRIPE_COUNT, 0), 8);
	assert_int_equal(lever_value(LEVER_SAVE_ROOM_PERCENT, 0), 25);
}

static void a_knob_that_a_controller_leaves_keeps_its_value(void **state)
{
	(void)state;
	for (uint32_t n = 1; n <= 64; n++) {
		struct lever_values values = {{
			[LEVER_STRIPE_COUNT] = n,
			[LEVER_STRIPE_BYTES] = n * MIB,
			[LEVER_DIRTY_SHARE_PERCENT] = 26 + n,
			[LEVER_SAVE_ROOM_PERCENT] = n % 51,
			[LEVER_READAHEAD_BYTES] = n * MIB - 512 * KIB,
			[LEVER_UPLOAD_CONCURRENCY] = n % 32 + 1,
		}};
		struct lever_values kept =
			levers_values(levers_levels(&values, (struct choice){0}));
		assert_memory_equal(&kept, &values, sizeof(values));
	}
}

static void small_steps_add_up_although_values_are_whole(void **state)
{
	(void)state;
	struct choice choice = {{[LEVER_UPLOAD_CONCURRENCY] = -1}};
	struct lever_values values = levers_values(choice);
	for (int i = 0; i < 20; i++) {
		choice = levers_levels(&values, choice);
		choice.levels[LEVER_UPLOAD_CONCURRENCY] += 0.1F;
		values = levers_values(choice);
	}
	assert_int_equal(values.of[LEVER_UPLOAD_CONCURRENCY], 32);
}

static void a_step_is_bounded_whatever_is_wanted(void **state)
{
	(void)state;
	struct choice from = {{0, 0, 0.75F, -0.75F, 0, 1}};
	struct choice next =
		choice_approach(from, (struct choice){{0.25F, 1, 1e9F, -INFINITY, NAN, -1}});
	struct choice expected = {{0.25F, 0.5F, 1, -1, -0.5F, 0.5F}};
	for (enum lever i = 0; i < lever_count; i++)
		assert_true(next.levels[i] == expected.levels[i]);
}

static void move_lever(enum lever lever, uint32_t value)
{
	struct lever_values from = levers_read(), to = from;
	to.of[lever] = value;
	levers_move(&from, &to);
	assert_int_equal(knob(lever_knob(lever)), value);
}

static void lustre_follows_the_stripes_that_move_unless_left_to_the_folder(void **state)
{
	(void)state;
	knobs_reset();
	move_lever(LEVER_UPLOAD_CONCURRENCY, 3);
	assert_int_equal(knob(KNOB_LUSTRE_STRIPE_COUNT), 8);
	assert_int_equal(knob(KNOB_LUSTRE_STRIPE_BYTES), 4 * MIB);
	move_lever(LEVER_STRIPE_COUNT, 3);
	assert_int_equal(knob(KNOB_LUSTRE_STRIPE_COUNT), 3);
	move_lever(LEVER_STRIPE_COUNT, 40);
	assert_int_equal(knob(KNOB_LUSTRE_STRIPE_COUNT), 16);
	move_lever(LEVER_STRIPE_BYTES, 2 * MIB + 12 * KIB);
	assert_int_equal(knob(KNOB_LUSTRE_STRIPE_BYTES), 2 * MIB);
	knob_set(KNOB_LUSTRE_STRIPE_COUNT, 0);
	move_lever(LEVER_STRIPE_COUNT, 4);
	assert_int_equal(knob(KNOB_LUSTRE_STRIPE_COUNT), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(levels_span_each_range_within_the_knobs_own),
		cmocka_unit_test(a_knob_that_a_controller_leaves_keeps_its_value),
		cmocka_unit_test(small_steps_add_up_although_values_are_whole),
		cmocka_unit_test(a_step_is_bounded_whatever_is_wanted),
		cmocka_unit_test(lustre_follows_the_stripes_that_move_unless_left_to_the_folder),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
