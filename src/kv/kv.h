/*
 * Cache buckets: values in RAM that spill to the drives, under an index that only RAM has. This
 * header starts and administers them; objects.h, reader.h and writer.h have the rest, and
 * docs/cache.md is the manual.
 *
 * Any fiber or thread may call. Nothing is durable: only kv_stop keeps values for the next start.
 */
#pragma once

#include "store/object.h"

enum {
	kv_buckets_max = 1000,
	/* How long a writer waits while nothing can give way, before it gets STATUS_BUSY. */
	kv_patience_ms = 10 * 1000,
};

struct kv;

struct kv_options {
	/* Whether the drives can spare that much more. It may block. NULL leaves it to them. */
	bool (*may_grow)(void *context, uint64_t bytes);
	uint64_t (*now_ms)(void *context); /* NULL, except in tests */
	void *context;
};

struct kv *kv_create(struct store *store, const struct kv_options *options,
                     struct problem *problem);

/*
 * Takes up what the last clean stop kept, and durably disowns it, so that a crash leaves nothing.
 * Call it once, after kv_configure for every cache bucket and before serving.
 */
bool kv_restore(struct kv *kv, struct problem *problem);

/* After `grace_ms`, no writer waits any more. */
void kv_wind_down(struct kv *kv, uint64_t grace_ms);

/* Once nothing else uses it. Writes out values for up to `save_ms`, the last used first. */
void kv_stop(struct kv *kv, uint64_t save_ms);

/* A bucket's settings `cache` and `ttl`, which are stored in decimal. */
struct kv_limits {
	uint64_t size_bytes; /* 0: it is no cache bucket */
	uint64_t ttl_ms;     /* 0 for none */
};

struct kv_limits kv_limits_of(struct str settings);

/* Whether kv_configure could add a bucket. STATUS_TOO_MANY, STATUS_BUSY. */
enum status kv_prepare(struct kv *kv, struct problem *problem);

/*
 * Adds, changes or removes a bucket, and evicts what no longer fits, leased or not. One call of
 * this, kv_prepare and kv_remove_if_empty at a time.
 */
yields void kv_configure(struct kv *kv, const struct bucket *record, struct kv_limits limits);

yields bool kv_remove_if_empty(struct kv *kv, const struct bucket *record);

/* Takes no lock. If it changes before the next call, that gives STATUS_BUSY or STATUS_NO_BUCKET. */
bool kv_serves(struct kv *kv, const struct bucket *bucket);

struct kv_report {
	struct kv_limits limits;
	uint64_t values, bytes, leased_bytes;
	uint64_t ram_bytes, drive_bytes; /* a value may lie in both */
	uint64_t hits, misses, evictions, expirations;
};

/* False if it is no cache bucket. */
bool kv_report(struct kv *kv, const struct bucket *record, struct kv_report *report);

/* What the files take, holes included. */
uint64_t kv_drive_bytes(struct kv *kv);

/*
 * Gives back about that much of it, evicting if need be. False if it could give back nothing. If a
 * durable write waits and leases are in the way, they are not renewed while the calls keep coming.
 */
yields bool kv_shrink(struct kv *kv, uint64_t bytes, bool write_waits);
