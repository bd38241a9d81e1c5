/* Starting and stopping, the table of buckets, and the thread that keeps order. */
#include "kv/internal.h"

#include <stdlib.h>

#include "base/pairs.h"
#include "base/wait.h"
#include "kv/drives.h"
#include "kv/entry.h"
#include "kv/ram.h"
#include "kv/saved.h"
#include "kv/spill.h"
#include "runtime/runtime.h"

enum {
	keeper_interval_ms = 100,
	sweep_slices_per_round = 8,
	spillers_min = 4,
};

void kv_unlock(struct kv *kv)
{
	ram_serve_waiters(kv);
	bool wants_spill = ram_wants_spill(kv);
	pthread_mutex_unlock(&kv->lock);
	if (wants_spill)
		pthread_cond_signal(&kv->spill_wanted);
}

yields void kv_pause(struct kv *kv, uint64_t duration_ms)
{
	kv_unlock(kv);
	if (duration_ms)
		fiber_sleep_for(duration_ms, WAIT_MEMORY);
	else
		fiber_be_fair();
	kv_lock(kv);
}

static size_t slot_of(struct kv *kv, uint64_t id)
{
	size_t count = kv->slot_count;
	for (size_t slot = 0; slot < count; slot++)
		if (kv->bucket_ids[slot] == id)
			return slot;
	return kv_buckets_max;
}

struct kv_bucket *kv_bucket_find(struct kv *kv, uint64_t id)
{
	size_t slot = id ? slot_of(kv, id) : kv_buckets_max;
	return slot < kv_buckets_max ? kv->buckets[slot] : NULL;
}

bool kv_serves(struct kv *kv, const struct bucket *bucket)
{
	return kv_bucket_find(kv, bucket->id);
}

enum status kv_bucket_gone(struct kv *kv, const struct bucket *bucket)
{
	struct bucket_usage usage;
	enum status status = store_bucket_usage(kv->store, bucket, &usage);
	return status ? status : STATUS_BUSY;
}

/* It goes on for as long as it finds much, so that a wave of expiry is cleared in one round. */
static yields void sweep(struct kv *kv, struct kv_bucket *bucket)
{
	for (uint64_t idle = 0; idle < sweep_slices_per_round && !kv->stopping &&
	                        idle * entries_per_slice < bucket->values;
	     kv_pause(kv, 0))
		idle += entries_sweep(kv, bucket) < entries_per_slice / 4;
}

static void *keep_order(void *argument)
{
	struct kv *kv = argument;
	kv_lock(kv);
	while (!kv->stopping) {
		for (size_t slot = 0; slot < kv->slot_count; slot++)
			sweep(kv, kv->buckets[slot]);
		while (ram_has_too_many_entries(kv) && entries_evict_oldest(kv))
			kv_pause(kv, 0);
		ram_keep(kv);
		if (kv->restored)
			drives_keep(kv);
		kv_pause(kv, 0);
		if (!kv->stopping)
			wait_until_ms(&kv->stop_wanted, &kv->lock,
			              clock_steady_ms() + keeper_interval_ms);
	}
	kv_unlock(kv);
	return NULL;
}

struct kv *kv_create(struct store *store, const struct kv_options *options, struct problem *problem)
{
	struct kv *kv = must_allocate_aligned(alignof(struct kv), sizeof(*kv));
	memset(kv, 0, sizeof(*kv));
	kv->store = store;
	kv->options = *options;
	kv->clock_offset_ms = clock_wall_ms() - clock_steady_ms();
	random_bytes(&kv->seed, sizeof(kv->seed));
	if (!ram_open(kv, problem)) {
		free(kv);
		return NULL;
	}
	for (size_t i = 0; i < kv_shard_count; i++)
		pthread_mutex_init(&kv->shards[i].lock, NULL);
	/* It is held so briefly that spinning for a moment beats sleeping. */
	kv->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	mutex_init(&kv->resizing);
	pthread_cond_init(&kv->stop_wanted, NULL);
	pthread_cond_init(&kv->spill_wanted, NULL);
	/* A thread would inherit the one core of the request thread that starts it. */
	sched_getaffinity(0, sizeof(kv->cores), &kv->cores);
	drives_open(kv);
	return kv;
}

bool kv_restore(struct kv *kv, struct problem *problem)
{
	if (!saved_restore(kv, problem))
		return false;
	drives_fit_files(kv);
	kv_lock(kv);
	kv->restored = true;
	kv_unlock(kv);
	return true;
}

void kv_wind_down(struct kv *kv, uint64_t grace_ms)
{
	kv->stop_at_ms = kv_now_ms(kv) + grace_ms;
}

void kv_stop(struct kv *kv, uint64_t save_ms)
{
	kv_wind_down(kv, save_ms);
	kv_lock(kv);
	kv->stopping = true;
	kv->save_until_ms = clock_steady_ms() + save_ms;
	pthread_cond_broadcast(&kv->spill_wanted);
	pthread_cond_broadcast(&kv->stop_wanted);
	kv_unlock(kv);
	for (size_t i = 0; i < kv->thread_count; i++)
		pthread_join(kv->threads[i], NULL);
	kv->stop_at_ms = 0;
	if (kv->restored)
		saved_write(kv);
	for (size_t slot = 0; slot < kv->slot_count; slot++) {
		kv->buckets[slot]->size_bytes = 0;
		while (entries_cut_down(kv, kv->buckets[slot]))
			;
		free(kv->buckets[slot]);
	}
	drives_close(kv);
	ram_close(kv);
	free(kv);
}

struct kv_limits kv_limits_of(struct str settings)
{
	struct kv_limits limits;
	if (!str_to_u64(pairs_find(settings, STR("cache")), &limits.size_bytes))
		limits.size_bytes = 0;
	if (!str_to_u64(pairs_find(settings, STR("ttl")), &limits.ttl_ms))
		limits.ttl_ms = 0;
	return limits;
}

/* A server without cache buckets has none of these threads. */
static int start_threads(struct kv *kv)
{
	size_t count = min_u64(1 + max_u64(spillers_min, 2 * kv->drive_count), kv_threads_max);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(kv->cores), &kv->cores);
	int error = 0;
	while (!error && kv->thread_count < count) {
		pthread_t *thread = &kv->threads[kv->thread_count];
		bool is_keeper = !kv->thread_count;
		error = pthread_create(thread, &attributes, is_keeper ? keep_order : spill_run, kv);
		if (!error) {
			pthread_setname_np(*thread, is_keeper ? "cache-keep" : "cache-spill");
			kv->thread_count++;
		}
	}
	pthread_attr_destroy(&attributes);
	return error;
}

enum status kv_prepare(struct kv *kv, struct problem *problem)
{
	if (kv->slot_count == kv_buckets_max && slot_of(kv, 0) == kv_buckets_max) {
		problem_set(problem, "at most %d buckets can be cache buckets", kv_buckets_max);
		return STATUS_TOO_MANY;
	}
	int error = start_threads(kv);
	if (error)
		problem_set(problem, "cannot start a thread: %s", strerror(error));
	return error ? STATUS_BUSY : STATUS_OK;
}

static struct kv_bucket *add_bucket(struct kv *kv, const struct bucket *record)
{
	size_t slot = min_u64(slot_of(kv, 0), kv->slot_count);
	assert(slot < kv_buckets_max);
	if (slot == kv->slot_count) {
		struct kv_bucket *fresh = kv->buckets[slot] = must_calloc(1, sizeof(*fresh));
		list_init(&fresh->unleased);
		list_init(&fresh->leased);
		list_init(&fresh->sweep);
		kv->slot_count++;
	}
	struct kv_bucket *bucket = kv->buckets[slot];
	bucket->id = record->id;
	bucket->created_ms = record->created_ms;
	bucket->ttl_ms = 0;
	bucket->expired_until_ms = 0;
	bucket->misses = bucket->hits = bucket->evictions = bucket->expirations = 0;
	kv->bucket_ids[slot] = record->id;
	return bucket;
}

yields void kv_configure(struct kv *kv, const struct bucket *record, struct kv_limits limits)
{
	kv_lock(kv);
	struct kv_bucket *bucket = kv_bucket_find(kv, record->id);
	if (bucket && !limits.size_bytes)
		kv->bucket_ids[slot_of(kv, record->id)] = 0;
	else if (!bucket && limits.size_bytes)
		bucket = add_bucket(kv, record);
	if (bucket) {
		uint64_t now_ms = kv_now_ms(kv);
		if (bucket->ttl_ms && bucket->ttl_ms < now_ms)
			bucket->expired_until_ms =
				max_u64(bucket->expired_until_ms, now_ms - bucket->ttl_ms);
		bucket->ttl_ms = limits.ttl_ms;
		bucket->size_bytes = limits.size_bytes;
		while (entries_cut_down(kv, bucket))
			kv_pause(kv, 0);
	}
	kv_unlock(kv);
}

/* What has expired is in no listing, so it cannot be in the way, leased or not. */
yields bool kv_remove_if_empty(struct kv *kv, const struct bucket *record)
{
	kv_lock(kv);
	struct kv_bucket *bucket = kv_bucket_find(kv, record->id);
	while (bucket && bucket->values) {
		struct entry *entry = CONTAINER_OF(bucket->sweep.next, struct entry, in_sweep);
		if (!entry_is_expired(entry, kv_now_ms(kv)))
			break;
		entry_evict(kv, entry);
		kv_pause(kv, 0);
	}
	bool is_empty = !bucket || !bucket->values;
	if (bucket && is_empty)
		kv->bucket_ids[slot_of(kv, record->id)] = 0;
	kv_unlock(kv);
	return is_empty;
}

bool kv_report(struct kv *kv, const struct bucket *record, struct kv_report *report)
{
	kv_lock(kv);
	const struct kv_bucket *bucket = kv_bucket_find(kv, record->id);
	if (bucket)
		*report = (struct kv_report){.limits = {bucket->size_bytes, bucket->ttl_ms},
		                             .values = bucket->values,
		                             .bytes = bucket->bytes,
		                             .leased_bytes = bucket->leased_bytes,
		                             .ram_bytes = bucket->ram_bytes,
		                             .drive_bytes = bucket->drive_bytes,
		                             .hits = bucket->hits,
		                             .misses = bucket->misses,
		                             .evictions = bucket->evictions,
		                             .expirations = bucket->expirations};
	kv_unlock(kv);
	return bucket;
}
