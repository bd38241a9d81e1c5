#include "control/levers.h"

#define PAGE_BYTES (4 * KIB)

struct lever_values levers_read(void)
{
	struct lever_values values;
	for (enum lever i = 0; i < lever_count; i++)
		values.of[i] = (uint32_t)knob(lever_knob(i));
	return values;
}

struct lever_values levers_values(struct choice choice)
{
	struct lever_values values;
	for (enum lever i = 0; i < lever_count; i++) {
		uint64_t value = lever_value(i, choice.levels[i]);
		if (i == LEVER_STRIPE_BYTES || i == LEVER_READAHEAD_BYTES)
			value = align_down(value + PAGE_BYTES / 2, PAGE_BYTES);
		values.of[i] = (uint32_t)value;
	}
	return values;
}

struct choice levers_levels(const struct lever_values *values, struct choice last)
{
	struct lever_values given = levers_values(last);
	for (enum lever i = 0; i < lever_count; i++)
		if (given.of[i] != values->of[i])
			last.levels[i] = lever_level(i, values->of[i]);
	return last;
}

void levers_move(const struct lever_values *from, const struct lever_values *to)
{
	for (enum lever i = 0; i < lever_count; i++) {
		if (from->of[i] == to->of[i])
			continue;
		knob_set(lever_knob(i), to->of[i]);
		if (!knob(KNOB_LUSTRE_STRIPE_COUNT))
			continue;
		if (i == LEVER_STRIPE_COUNT)
			knob_set(KNOB_LUSTRE_STRIPE_COUNT,
			         min_u64(to->of[i], levers_lustre_stripes_max));
		if (i == LEVER_STRIPE_BYTES)
			knob_set(KNOB_LUSTRE_STRIPE_BYTES, align_down(to->of[i], MIB));
	}
}
