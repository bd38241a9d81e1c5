/*
 * A bucket's tie to its backing store. Its settings never change: new ones make a new link, and
 * those who hold the old one finish with it.
 */
#pragma once

#include <pthread.h>

#include "runtime/mutex.h"
#include "store/tier_rows.h"
#include "tier/drain.h"
#include "tier/errand.h"
#include "tier/tier.h"

#define REVALIDATE_NEVER UINT64_MAX

enum write_mode {
	WRITE_BACK,
	WRITE_THROUGH,
	WRITE_OFF,
};

struct link {
	struct tier *tier;
	atomic_uint references;
	struct bucket bucket; /* without settings */
	char name[store_bucket_name_size_max];
	uint64_t epoch;
	struct backing *backing;
	enum write_mode write;
	uint64_t revalidate_ms;

	atomic_bool retired, reworking;
	atomic_bool down; /* the last call found the backing store unavailable */
	pthread_mutex_t lock;
	struct problem outage;
	struct list searches; /* of clash.c, for which writers wait */
	unsigned overdue_searches;

	atomic_uint scan_count;       /* of ahead.c */
	_Atomic uint64_t lacked_ms;   /* when a reader in key order last needed a fetch */
	_Atomic uint64_t unlisted_ms; /* when a scan's listing last failed */

	struct mutex guarding; /* while a checkpoint is copied, before it is overwritten */
	struct errand_share errands;
	struct link_drain drain;
};

struct links {
	pthread_rwlock_t lock;
	struct link *by_id[tier_buckets_max];
	atomic_size_t count;
};

/* NULL if the settings are malformed. Does no I/O. */
struct link *link_create(struct tier *tier, const struct bucket *bucket, struct str settings,
                         struct problem *problem);
struct link *link_hold(struct link *link);
void link_release(struct link *link); /* may be NULL */

/* Takes the reference to `link`, which is NULL to leave the bucket with none. */
void links_replace(struct tier *tier, uint64_t bucket_id, struct link *link);

/* A new reference, or NULL for a local bucket. */
struct link *links_find(struct tier *tier, uint64_t bucket_id);
/* Likewise, for the first bucket whose id is above `after`. */
struct link *links_next(struct tier *tier, uint64_t after);

/* As links_find, and waits while the bucket changes its backing store. */
yields enum status links_await(struct tier *tier, const struct bucket *bucket, struct link **link);

static inline struct object_name link_name(struct link *link, struct str key)
{
	return (struct object_name){&link->bucket, key};
}

/* A patient call is the drain's: it ends as soon as the link is retired or the server stops. */
struct backing_call link_begin_call(struct link *link, bool patient);

/* Notes what the outcome says of the backing store, and returns it. The arena is left. */
enum status link_end_call(struct link *link, const struct backing_call *call, enum status status);

/* Blocks. For the drain. */
enum status link_ping(struct link *link);

/* Lets the writers go on whose search of a folder has taken too long. */
void link_end_overdue_searches(struct link *link);

/* Within a commit. STATUS_CHANGED if the bucket has left this backing store. */
enum status link_get_backlog(const struct link *link, struct index_txn *txn,
                             struct backlog *backlog);
