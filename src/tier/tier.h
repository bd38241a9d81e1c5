/*
 * The tiers: which of the drives and a backing store serves a key. The doors reach objects through
 * tier/objects.h, tier/reader.h and tier/writer.h, which hand a local bucket's calls straight to
 * the store. This header starts the tiers and administers them; docs/tiers.md is the manual.
 *
 * Any fiber or thread may call. What needs a backing store gives STATUS_UNAVAILABLE while that
 * does not work, and STATUS_REFUSED if it turns the request down.
 */
#pragma once

#include <stdatomic.h>

#include "backing/backing.h"
#include "store/object.h"

enum {
	tier_buckets_max = 1000,   /* with a backing store */
	tier_stuck_keys_max = 100, /* that are named in a bucket's report */
};

#define TIER_REVALIDATE_DEFAULT_MS UINT64_C(60000)

struct tier;

struct tier_options {
	/* In place of backing_open. NULL, except in tests. */
	struct backing *(*open_backing)(const struct backing_config *config,
	                                struct problem *problem);
};

/* Starts draining what the last run left. Opens no connection before it returns. */
struct tier *tier_start(struct store *store, const struct tier_options *options,
                        struct problem *problem);

/* For kv_report. Settings change through tier_configure. */
struct kv *tier_kv(struct tier *tier);

/* As in struct backing_config. */
uint64_t tier_node(const struct tier *tier);

/* Ends the drain now, and after `grace_ms` whatever waits for a backing store or for room. */
void tier_wind_down(struct tier *tier, uint64_t grace_ms);

/*
 * Once no fiber or job uses the tiers. What is dirty stays so until the next start. The cache
 * buckets are written out for as long as the longest grace that tier_wind_down was given.
 */
void tier_stop(struct tier *tier);

/*
 * Evicts one batch if the drives are short of room, and returns whether it did. The thread that
 * reclaims space calls it when it has freed all that it can.
 */
yields bool tier_make_room(struct tier *tier);

/*
 * The same thread calls this in the midst of compaction, which may take long. While a write waits,
 * it evicts only large copies that nobody has read, such as a save that was drained meanwhile.
 */
yields bool tier_make_room_at_once(struct tier *tier);

/* Set while someone waits for that. The store's waker is called as well. */
const atomic_bool *tier_room_is_wanted(const struct tier *tier);

/*
 * Sets the settings in `changes` (pairs) at once. An empty value removes its setting. The tiers'
 * own are stored in these forms:
 *
 *   backing, endpoint, region, access-key, secret-key, ca-bundle   as in struct backing_config
 *   write        "through" or "off" (read-only); none for write-back
 *   revalidate   milliseconds in decimal, or "never"; none for the default
 *   cache, ttl   as in kv/kv.h. Only an empty bucket can get `cache`; removing it drops all values
 *   traits       set here, from backing_probe, and never by an administrator
 *
 * It tries a new address or new keys first. Removing `backing` removes the rest too. A new backing
 * store gets the objects that the bucket holds. Leaving one is refused with STATUS_NOT_EMPTY while
 * changes wait for it, unless `force` takes them along: then every object that is whole on the
 * drives stays, and deletes that were not drained are dropped.
 *
 * Every failure has words for the administrator. STATUS_INVALID: the settings do not fit together.
 */
yields enum status tier_configure(struct tier *tier, const struct bucket *bucket,
                                  struct str changes, bool force, struct problem *problem);

/* As store_bucket_delete. It must be empty in the backing store too, which is left in place. */
yields enum status tier_delete_bucket(struct tier *tier, const struct bucket *bucket);

struct tier_stuck_key {
	struct str key, reason;
};

struct tier_report {
	uint64_t dirty_keys; /* objects and deletes that wait to be drained */
	uint64_t dirty_bytes;
	uint64_t oldest_dirty_ms;            /* its age; 0 if there is none */
	uint64_t cached_bytes, pinned_bytes; /* clean copies, and the pinned among them */
	struct str outage;                   /* why the backing store does not work, or empty */
	struct tier_stuck_key *stuck;        /* those whose last drain was refused */
	size_t stuck_count;
};

/* This and all below give STATUS_INVALID for a bucket with no backing store. */
enum status tier_report(struct tier *tier, const struct bucket *bucket, struct arena *arena,
                        struct tier_report *report);

struct tier_flush {
	struct str prefix;
	uint64_t barrier; /* 0 in the first call, which sets it: later writes are not waited for */
	uint64_t keys, bytes; /* that are left */
	uint64_t sent_bytes;  /* of those, the ones that uploads under way have sent */
	bool stuck;           /* each of those has been refused twice since the first call */
	uint64_t began_ms;    /* goes with `barrier` */
};

/* Hurries the drain, and waits up to `wait_ms` for it. Call it again until no keys are left. */
yields enum status tier_flush(struct tier *tier, const struct bucket *bucket,
                              struct tier_flush *flush, uint64_t wait_ms);

struct tier_prefetch {
	uint64_t offset, size; /* cut off at the object's end */
	bool pin;              /* the object is not evicted until tier_evict names it */
	uint64_t object_size, fetched_bytes; /* results; what was here already is not fetched */
};

/*
 * Brings a range onto the drives. STATUS_NOT_FOUND. STATUS_NO_SPACE if that would evict what was
 * prefetched and not yet read, or pin more than three quarters of the drives.
 */
yields enum status tier_prefetch(struct tier *tier, struct object_name name,
                                 struct tier_prefetch *prefetch);

struct tier_eviction {
	struct str prefix;
	struct str after; /* empty at first; the next call's is set here, in the arena */
	bool more;
	uint64_t objects, bytes, dirty_objects; /* of this call; dirty objects are left alone */
};

/* Drops a slice of the clean copies under a prefix, pinned or not. */
yields enum status tier_evict(struct tier *tier, const struct bucket *bucket, struct arena *arena,
                              struct tier_eviction *eviction);
