/*
 * The telemetry that a policy sees, as tokens: the newest ticks, then slices of the last save
 * period. The oldest slice shows what came one period ago, and so what comes next.
 * python/stoker/trainer/window.py computes the same.
 */
#pragma once

#include "control/reading.h"

/* Of one tick, none below 0. The levels in force follow them. X(constant, name) */
#define MEASURES(X)                                                                                \
	X(READ_RATE, "read_rate")                                                                  \
	X(WRITE_RATE, "write_rate")                                                                \
	X(FETCH_RATE, "fetch_rate")                                                                \
	X(DRAIN_RATE, "drain_rate")                                                                \
	X(READ_SIZE, "read_size")                                                                  \
	X(BACKING_WAIT, "backing_wait")                                                            \
	X(ROOM_WAIT, "room_wait")                                                                  \
	X(DRIVE_WAIT, "drive_wait")                                                                \
	X(SEQUENTIAL_SHARE, "sequential_share")                                                    \
	X(MISS_SHARE, "miss_share")                                                                \
	X(DIRTY_SHARE, "dirty_share")                                                              \
	X(FREE_SHARE, "free_share")                                                                \
	X(SAVING, "saving")

/* Of the history. They end every token, and are 0 in a window of one token. */
#define RHYTHMS(X)                                                                                 \
	X(SAVES_SEEN, "saves_seen")                                                                \
	X(SINCE_SAVE, "since_save")                                                                \
	X(UNTIL_SAVE, "until_save")                                                                \
	X(READ_PROGRESS, "read_progress")                                                          \
	X(SAVE_SHARE, "save_share")

#define X(constant, name) MEASURE_##constant,
enum measure {
	MEASURES(X) measure_count
};
#undef X
#define X(constant, name) RHYTHM_##constant,
enum rhythm {
	RHYTHMS(X) rhythm_count
};
#undef X

enum {
	tick_feature_count = measure_count + lever_count,
	feature_count = tick_feature_count + rhythm_count,
	window_recent_ticks = 4,
	window_slices = 12,
	window_tokens_max = window_recent_ticks + window_slices,
	window_period_ticks_max = 240,
};

/* A zeroed one has seen nothing. */
struct window {
	float ring[window_period_ticks_max][tick_feature_count];
	uint32_t newest;
	uint32_t saves_seen;   /* 0, 1 or 2; 0 again when the last has left the ring */
	uint32_t since_onset;  /* ticks since the last save began */
	uint32_t period_ticks; /* from the onset before it */
	uint32_t save_ends_in; /* quiet ticks after which a write begins another save */
	/* Ticks that read and do not save. Unlike the period, they do not shrink with the saves. */
	uint32_t training_ticks, previous_training_ticks;
	double read_bytes, previous_read_bytes; /* like all these, counted from an onset */
	double save_bytes, previous_save_bytes, capacity_bytes;
};

/* Returns the tick's measures. An amount that is negative or no number counts as 0. */
const float *window_push(struct window *window, const struct reading *reading);

/* `count` is 1 or window_tokens_max. The newest comes first. */
void window_tokens(const struct window *window, size_t count, float tokens[][feature_count]);
