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
	/* Over how many drives one object or upload is spread. */                                 \
	X(STRIPE_COUNT, "stripe_count", 1, 64, 64)                                                 \
	/* The largest blob that goes into a pack, and the size at which a pack is sealed. */      \
	X(PACKED_BLOB_BYTES, "packed_blob_bytes", 0, 960 * KIB, 960 * KIB)                         \
	X(PACK_BYTES, "pack_bytes", MIB, 32 * MIB, 32 * MIB)                                       \
	/* A sealed pack is compacted once less than this share of it is live. */                  \
	X(COMPACT_BELOW_PERCENT, "compact_below_percent", 1, 50, 90)                               \
	/* How far ahead of sequential ranges the cache is filled. */                              \
	X(READAHEAD_BYTES, "readahead_bytes", 0, 2 * MIB, 64 * MIB)                                \
	/* What may be in flight at one drive, over all threads. */                                \
	X(DRIVE_READ_BYTES, "drive_read_bytes", 64 * KIB, 32 * MIB, GIB)                           \
	X(DRIVE_WRITE_BYTES, "drive_write_bytes", 64 * KIB, 32 * MIB, GIB)                         \
	/* The pace of the scrub; 0 stops it. */                                                   \
	X(SCRUB_BYTES_PER_SECOND, "scrub_bytes_per_second", 0, 16 * MIB, TIB)                      \
	/* What is on its way to one backing store at once: objects, and parts of large ones. */   \
	X(UPLOAD_CONCURRENCY, "upload_concurrency", 1, 8, 32)                                      \
	X(UPLOAD_PART_BYTES, "upload_part_bytes", 5 * MIB, 16 * MIB, GIB)                          \
	/* The drain's pace while clients write and the drives have room, against theirs. */       \
	X(BUSY_DRAIN_PERCENT, "busy_drain_percent", 1, 2, 1000)                                    \
	/* Dirty data pushes out copies that are being read until it has this share of the drives. \
	 */                                                                                        \
	X(DIRTY_SHARE_PERCENT, "dirty_share_percent", 1, 25, 100)                                  \
	/* The share of the drives that is kept free of clean copies, for the next save. */        \
	X(SAVE_ROOM_PERCENT, "save_room_percent", 0, 0, 50)                                        \
	/* The most that one request fetches, and how many of them run ahead of a reader. */       \
	X(FETCH_BYTES, "fetch_bytes", MIB, 8 * MIB, 64 * MIB)                                      \
	X(FETCH_DEPTH, "fetch_depth", 1, 8, 32)                                                    \
	/* The layout of a new file in a folder on Lustre. A count of 0 leaves it to the folder.   \
	 */                                                                                        \
	X(LUSTRE_STRIPE_COUNT, "lustre_stripe_count", 0, 8, 2000)                                  \
	X(LUSTRE_STRIPE_BYTES, "lustre_stripe_bytes", 64 * KIB, 4 * MIB, GIB)                      \
	/* The part of the RAM cache that cache buckets may take while blocks are read too. */     \
	X(CACHE_BUCKET_PERCENT, "cache_bucket_percent", 10, 75, 100)                               \
	/* How long a key of a cache bucket stays after HEAD or EXISTS has found it. */            \
	X(CACHE_LEASE_MS, "cache_lease_ms", 2000, 5000, 8000)                                      \
	/* How long a fiber may keep its thread. */                                                \
	X(TIME_SLICE_US, "time_slice_us", 20, 500, 10000)                                          \
	/* While anyone is serving: the same, and what the others send or receive at once. */      \
	X(SERVING_SLICE_US, "serving_slice_us", 20, 50, 10000)                                     \
	X(STEP_BYTES, "step_bytes", 16 * KIB, 64 * KIB, MIB)                                       \
	/* What other I/O may add to a serving read, beyond doubling it. */                        \
	X(SERVING_SLACK_US, "serving_slack_us", 0, 500, 1000000)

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
