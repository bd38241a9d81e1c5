/*
 * What a controller decides: a level from -1 to 1 for each of six knobs. The ranges here are
 * within the knobs' own. python/stoker/trainer/levers.py is the same table.
 */
#pragma once

#include "telemetry/knobs.h"

/* X(constant, least, most). Levels are logarithmic, unless the range begins at 0. */
#define LEVERS(X)                                                                                  \
	X(STRIPE_COUNT, 1, 64)                                                                     \
	X(STRIPE_BYTES, MIB, 64 * MIB)                                                             \
	X(DIRTY_SHARE_PERCENT, 5, 90)                                                              \
	X(SAVE_ROOM_PERCENT, 0, 50)                                                                \
	X(READAHEAD_BYTES, 128 * KIB, 64 * MIB)                                                    \
	X(UPLOAD_CONCURRENCY, 1, 32)

#define X(constant, least, most) LEVER_##constant,
enum lever {
	LEVERS(X) lever_count
};
#undef X

/* How far a level may move in one tick. */
#define LEVEL_STEP_MAX 0.5F

struct choice {
	float levels[lever_count];
};

enum knob lever_knob(enum lever lever);

/* Both give the nearest in range. A level that is no number counts as -1. */
uint64_t lever_value(enum lever lever, float level);
float lever_level(enum lever lever, double value);

/* As near to `wanted` as one tick may go. */
struct choice choice_approach(struct choice from, struct choice wanted);
