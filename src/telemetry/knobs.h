/*
 * Every tunable of the data path. Any thread may read or set one at any time, and each value is
 * held within a range in which all promises hold.
 */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

/* X(constant, name, least, default, most) */
#define KNOBS(X)                                                                                   \
	/* The size of one read or write in a stream. */                                           \
	X(IO_BYTES, "io_bytes", 64 * KIB, MIB, MIB)                                                \
	/* How many of those one stream keeps in flight. */                                        \
	X(WRITE_DEPTH, "write_depth", 1, 3, 8)                                                     \
	X(READ_DEPTH, "read_depth", 1, 3, 8)                                                       \
	/* Where a stream is cut into blobs, with one drive and with several. */                   \
	X(BLOB_BYTES, "blob_bytes", MIB, 64 * MIB, 64 * MIB)                                       \
	X(STRIPE_BYTES, "stripe_bytes", MIB, 8 * MIB, 64 * MIB)                                    \
	/* The largest blob that goes into a pack, and the size at which a pack is sealed. */      \
	X(PACKED_BLOB_BYTES, "packed_blob_bytes", 0, 960 * KIB, 960 * KIB)                         \
	X(PACK_BYTES, "pack_bytes", MIB, 32 * MIB, 32 * MIB)                                       \
	/* A sealed pack is compacted once less than this share of it is live. */                  \
	X(COMPACT_BELOW_PERCENT, "compact_below_percent", 1, 50, 90)                               \
	/* How far ahead of sequential ranges the cache is filled. */                              \
	X(READAHEAD_BYTES, "readahead_bytes", 0, 2 * MIB, 16 * MIB)                                \
	/* What may be in flight at one drive, over all threads. */                                \
	X(DRIVE_READ_BYTES, "drive_read_bytes", 64 * KIB, 32 * MIB, GIB)                           \
	X(DRIVE_WRITE_BYTES, "drive_write_bytes", 64 * KIB, 32 * MIB, GIB)                         \
	/* The pace of the scrub; 0 stops it. */                                                   \
	X(SCRUB_BYTES_PER_SECOND, "scrub_bytes_per_second", 0, 16 * MIB, TIB)                      \
	/* How long a fiber may keep its thread. */                                                \
	X(TIME_SLICE_US, "time_slice_us", 20, 500, 10000)

#define X(constant, name, least, initial, most) KNOB_##constant,
enum knob {
	KNOBS(X) knob_count
};
#undef X

struct knobs {
	_Atomic uint64_t values[knob_count];
};

extern struct knobs knobs_in_force;

static inline uint64_t knob(enum knob which)
{
	return atomic_load_explicit(&knobs_in_force.values[which], memory_order_relaxed);
}

/* Sets the nearest value in the knob's range. */
void knob_set(enum knob which, uint64_t value);
void knobs_reset(void);
const char *knob_name(enum knob which);
