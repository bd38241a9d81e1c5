/*
 * Cache buckets as their own files see them. An entry names a value, a value is cut into pieces,
 * and a piece has a run in RAM, a run on a drive, or both.
 *
 * One lock guards the books, and no I/O is done under it. A shard's tree changes under that lock
 * and then its own, so either will do to read it: a miss and a listing take only the shard's.
 */
#pragma once

#include <pthread.h>
#include <stdalign.h>

#include "base/clock.h"
#include "kv/kv.h"
#include "kv/space.h"
#include "kv/treap.h"
#include "runtime/mutex.h"
#include "store/internal.h"
#include "telemetry/telemetry.h"

enum {
	kv_shard_count = 16,
	kv_threads_max = 17,
	piece_size_max = run_size_max,
	piece_block_size = 64 * 1024,
	/* Bounds one hold of the lock. */
	entries_per_slice = 256,
};

enum piece_state {
	PIECE_UNLISTED, /* it is being filled, or is not in RAM */
	PIECE_WARM,     /* in RAM, in order of use */
	PIECE_SPILLING,
	PIECE_COLD, /* in RAM and on a drive, and the next to give up its RAM */
};

struct piece {
	struct list link;
	struct value *value;
	struct run *ram, *drive;
	uint64_t used_tick;
	uint32_t size;
	uint8_t rereads; /* from its drive, in a row, each sooner than RAM's coldest was used */
	enum piece_state state;
	uint32_t checksums[piece_size_max / piece_block_size]; /* CRC32C; set with `drive` */
};

struct value {
	struct entry *entry; /* NULL before the commit, and once it is gone from its bucket */
	unsigned holds;
	uint32_t piece_count, part_count;
	struct piece **pieces;
	struct part_info *parts;
	uint64_t upload_id;
};

/* Its name, info and times of writing and expiry never change. */
struct entry {
	struct treap_node node;
	struct list by_use; /* in `unleased` or `leased` */
	struct list in_sweep;
	struct kv_bucket *bucket;
	struct value *value;
	uint64_t written_ms, expires_ms; /* the second is 0 if the bucket's ttl applies */
	uint64_t used_ms, leased_until_ms;
	struct object_info info;
	char strings[];
};

struct kv_bucket {
	uint64_t id, created_ms;
	uint64_t size_bytes;
	_Atomic uint64_t ttl_ms;
	_Atomic uint64_t expired_until_ms; /* by an earlier ttl: a longer one brings nothing back */
	struct list unleased, leased;      /* the first to go, or to be free to, comes first */
	struct list sweep;
	uint64_t values, bytes, leased_bytes, values_with_ttl;
	uint64_t ram_bytes, drive_bytes;
	uint64_t hits, evictions, expirations;
	_Atomic uint64_t misses;
};

struct kv_shard {
	alignas(64) pthread_mutex_t lock;
	struct treap_node *root;
};

struct kv_drive {
	struct space space;
	struct new_file file; /* changes under `resizing` */
};

struct kv_ram {
	struct space space;
	char *mapping, *base;
	uint64_t bytes_max; /* all that the block cache can lend */
	struct list warm, cold, waiters;
	uint64_t leaving_bytes; /* cold or spilling */
	uint64_t tick, served_ms;
	uint64_t index_bytes, index_peak_bytes;
	uint64_t block_reads, block_read_ms; /* as last seen, and when that number last moved */
};

struct kv {
	struct kv_shard shards[kv_shard_count];
	struct store *store;
	struct kv_options options;
	uint64_t clock_offset_ms;
	_Atomic uint64_t stop_at_ms; /* 0 while serving */
	uint64_t seed;

	/* A slot's id is 0 while it is free. Its bucket stays allocated. */
	_Atomic uint64_t bucket_ids[kv_buckets_max];
	struct kv_bucket *buckets[kv_buckets_max];
	atomic_size_t slot_count;

	pthread_mutex_t lock;
	uint64_t serial;
	struct kv_ram ram;

	struct kv_drive *drives;
	size_t drive_count, next_drive;
	struct mutex resizing;
	uint64_t refused_ms;               /* when the files last could not grow */
	uint64_t leases_withheld_until_ms; /* from values on the drives */
	_Atomic uint64_t drive_bytes;

	pthread_cond_t spill_wanted, stop_wanted;
	pthread_t threads[kv_threads_max];
	size_t thread_count;
	cpu_set_t cores;
	bool restored, stopping;
	uint64_t save_until_ms;
};

/* Since 1970, as ttls must be over a restart, but it never steps. */
static inline uint64_t kv_now_ms(const struct kv *kv)
{
	return kv->options.now_ms ? kv->options.now_ms(kv->options.context)
	                          : clock_steady_ms() + kv->clock_offset_ms;
}

static inline bool kv_is_out_of_time(const struct kv *kv)
{
	uint64_t stop_at_ms = kv->stop_at_ms;
	return stop_at_ms && kv_now_ms(kv) >= stop_at_ms;
}

static inline void kv_lock(struct kv *kv)
{
	pthread_mutex_lock(&kv->lock);
}

/* Hands RAM that has come free to those who wait, and calls for a spill if one is due. */
void kv_unlock(struct kv *kv);

/* Lets others have the lock and the thread for a moment. */
yields void kv_pause(struct kv *kv, uint64_t duration_ms);

/* Needs no lock, but only the lock keeps the answer true. */
struct kv_bucket *kv_bucket_find(struct kv *kv, uint64_t id);

/* The status for a bucket that is a cache bucket no more. Not under the lock. */
enum status kv_bucket_gone(struct kv *kv, const struct bucket *bucket);

/* A hit is counted under the lock. */
static inline void kv_count_lookup(struct kv_bucket *bucket, bool found)
{
	if (found)
		bucket->hits++;
	else
		bucket->misses++;
	telemetry_add(found ? COUNTER_KV_FOUND : COUNTER_KV_MISSED, 1);
}
