#include "telemetry/knobs.h"

#define X(constant, name, least, initial, most) {name, least, initial, most},
static const struct {
	const char *name;
	uint64_t least, initial, most;
} ranges[] = {KNOBS(X)};
#undef X

#define X(constant, name, least, initial, most) initial,
struct knobs knobs_in_force = {{KNOBS(X)}};
#undef X

void knob_set(enum knob which, uint64_t value)
{
	knobs_in_force.values[which] =
		min_u64(max_u64(value, ranges[which].least), ranges[which].most);
}

void knobs_reset(void)
{
	for (size_t i = 0; i < knob_count; i++)
		knob_set(i, ranges[i].initial);
}

const char *knob_name(enum knob which)
{
	return ranges[which].name;
}
