/* What a controller is told of one tick. A recording holds the same, under these names. */
#pragma once

#include "control/choice.h"

enum {
	control_tick_ms = 250
};

/* Of the tick, so those of several ticks add up. X(constant, name) */
#define FLOWS(X)                                                                                   \
	X(SECONDS, "seconds")                                                                      \
	/* Of the classes below serving. Bytes and times count as they pass. */                    \
	X(READS, "reads")                                                                          \
	X(READ_BYTES, "read_bytes")                                                                \
	X(WRITTEN_BYTES, "written_bytes")                                                          \
	X(BACKING_WAIT_S, "backing_wait_s")                                                        \
	X(ROOM_WAIT_S, "room_wait_s")                                                              \
	X(DRIVE_WAIT_S, "drive_wait_s") /* at a drive, in its queue, or for the commit */          \
	/* Of the whole server. */                                                                 \
	X(SEQUENTIAL_READS, "sequential_reads") /* ranges in order, and objects in key order */    \
	X(HIT_BYTES, "hit_bytes")                                                                  \
	X(MISS_BYTES, "miss_bytes")                                                                \
	X(FETCHED_BYTES, "fetched_bytes")                                                          \
	X(DRAINED_BYTES, "drained_bytes")                                                          \
	X(SERVING_REQUESTS, "serving_requests")

/* At the tick's end. */
#define STOCKS(X)                                                                                  \
	X(DIRTY_BYTES, "dirty_bytes")                                                              \
	X(CACHED_BYTES, "cached_bytes")                                                            \
	X(FREE_BYTES, "free_bytes")                                                                \
	X(CAPACITY_BYTES, "capacity_bytes")                                                        \
	X(SERVING_P99_S, "serving_p99_s")

#define X(constant, name) FLOW_##constant,
enum flow {
	FLOWS(X) flow_count
};
#undef X
#define X(constant, name) STOCK_##constant,
enum stock {
	STOCKS(X) stock_count
};
#undef X

struct reading {
	double flows[flow_count];
	double stocks[stock_count];
	struct choice in_force; /* during the tick */
};

/* Clients write 4 MiB/s or more, or a write waits for room half of the time. */
static inline bool reading_shows_a_save(const struct reading *reading)
{
	double seconds = reading->flows[FLOW_SECONDS];
	return reading->flows[FLOW_WRITTEN_BYTES] >= (double)(4 * MIB) * seconds ||
	       reading->flows[FLOW_ROOM_WAIT_S] >= seconds / 2;
}
