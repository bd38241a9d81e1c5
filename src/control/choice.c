#include "control/choice.h"

#include <math.h>

#define X(constant, least, most) {KNOB_##constant, least, most},
static const struct range {
	enum knob knob;
	uint64_t least, most;
} ranges[] = {LEVERS(X)};
#undef X

enum knob lever_knob(enum lever lever)
{
	return ranges[lever].knob;
}

static float clamp(float value, float least, float most)
{
	return fminf(fmaxf(value, least), most);
}

uint64_t lever_value(enum lever lever, float level)
{
	double least = (double)ranges[lever].least, most = (double)ranges[lever].most;
	double share = (clamp(level, -1, 1) + 1) / 2;
	return (uint64_t)llround(least ? least * pow(most / least, share) : most * share);
}

float lever_level(enum lever lever, double value)
{
	double least = (double)ranges[lever].least, most = (double)ranges[lever].most;
	double share = least ? log(fmax(value, least) / least) / log(most / least) : value / most;
	return clamp((float)(2 * share - 1), -1, 1);
}

struct choice choice_approach(struct choice from, struct choice wanted)
{
	for (enum lever i = 0; i < lever_count; i++)
		wanted.levels[i] =
			clamp(clamp(wanted.levels[i], -1, 1), from.levels[i] - LEVEL_STEP_MAX,
		              from.levels[i] + LEVEL_STEP_MAX);
	return wanted;
}
