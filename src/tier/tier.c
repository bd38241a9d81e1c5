/* Starting and stopping. */
#include "tier/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pairs.h"
#include "tier/cache_buckets.h"

bool tier_is_out_of_time(const struct tier *tier)
{
	uint64_t stop_at_ms = tier->stop_at_ms;
	return stop_at_ms && clock_steady_ms() >= stop_at_ms;
}

static enum status load_epoch(struct index_txn *txn, void *argument)
{
	struct link *link = argument;
	struct backlog backlog;
	enum status status = must_exist(tier_rows_get_backlog(txn, link->bucket.id, &backlog));
	link->epoch = status ? 0 : backlog.epoch;
	return status || link->epoch ? status : STATUS_DAMAGED;
}

/* A bucket that cannot be taken up answers 503: as a local one it would deny what it has. */
static bool take_up(struct tier *tier, const struct bucket *bucket, struct problem *problem)
{
	struct kv_limits limits = kv_limits_of(bucket->settings);
	if (limits.size_bytes && kv_prepare(tier->kv, problem))
		return false;
	kv_configure(tier->kv, bucket, limits);
	enum status status = tier_rework(tier, bucket);
	struct link *link = NULL;
	struct problem cause;
	if (pairs_find(bucket->settings, STR("backing")).size) {
		if (!(link = link_create(tier, bucket, bucket->settings, &cause)))
			return problem_set(problem,
			                   "cannot use the backing store of bucket %.*s: %.600s",
			                   STR_ARG(bucket->name), cause.text);
		if (!status)
			status = store_read(tier->store, load_epoch, link);
		link->reworking = status != STATUS_OK;
		links_replace(tier, bucket->id, link);
	}
	if (status)
		log_error("cannot take up the tiers of bucket %.*s: %s; run `stoker check`",
		          STR_ARG(bucket->name), status_text(status));
	return true;
}

struct bucket_search {
	struct arena arena;
	struct bucket bucket; /* the last that was found */
};

/* A damaged record takes its own bucket out of service, and no other. */
static enum status next_bucket(struct index_txn *txn, void *argument)
{
	struct bucket_search *search = argument;
	struct bucket *bucket = &search->bucket;
	struct index_row row;
	for (index_seek(txn, TABLE_BUCKETS, bucket->name, &row); row.key.size;
	     index_next(txn, TABLE_BUCKETS, &row)) {
		if (str_compare(row.key, bucket->name) <= 0 ||
		    row.key.size > store_bucket_name_size_max || bucket_decode(row.value, bucket))
			continue;
		arena_clear(&search->arena);
		bucket->name = arena_copy(&search->arena, row.key);
		bucket->settings = arena_copy(&search->arena, bucket->settings);
		return STATUS_OK;
	}
	return STATUS_NOT_FOUND;
}

static bool take_up_buckets(struct tier *tier, struct problem *problem)
{
	struct bucket_search search = {.bucket.name = STR("")};
	bool done = true;
	while (done && !store_read(tier->store, next_bucket, &search))
		done = take_up(tier, &search.bucket, problem);
	arena_clear(&search.arena);
	return done;
}

struct tier *tier_start(struct store *store, const struct tier_options *options,
                        struct problem *problem)
{
	struct tier *tier = must_allocate_aligned(alignof(struct tier), sizeof(*tier));
	memset(tier, 0, sizeof(*tier));
	tier->store = store;
	tier->options.open_backing =
		options && options->open_backing ? options->open_backing : backing_open;
	mutex_init(&tier->configuring);
	pthread_rwlock_init(&tier->links.lock, NULL);
	watches_init(&tier->watches);
	tier->freshness = freshness_create();
	tier->heat = heat_create();
	ahead_init(&tier->ahead);
	room_init(tier);
	pthread_mutex_init(&tier->drain.lock, NULL);
	pthread_mutex_init(&tier->drain.bell, NULL);
	pthread_cond_init(&tier->drain.changed, NULL);
	if (errands_start(&tier->errands, problem) && cache_buckets_start(tier, problem) &&
	    take_up_buckets(tier, problem) && kv_restore(tier->kv, problem) &&
	    drain_start(tier, problem))
		return tier;
	tier_stop(tier);
	return NULL;
}

struct kv *tier_kv(struct tier *tier)
{
	return tier->kv;
}

uint64_t tier_node(const struct tier *tier)
{
	return wire_load(tier->store->record.id.bytes, 8);
}

void tier_wind_down(struct tier *tier, uint64_t grace_ms)
{
	tier->stop_at_ms = clock_steady_ms() + grace_ms;
	tier->save_ms = max_u64(tier->save_ms, grace_ms);
	if (tier->kv)
		kv_wind_down(tier->kv, grace_ms);
}

void tier_stop(struct tier *tier)
{
	tier_wind_down(tier, 0);
	ahead_stop(&tier->ahead);
	drain_stop(tier);
	errands_stop(&tier->errands);
	if (tier->kv)
		kv_stop(tier->kv, tier->save_ms);
	while (tier->links.count)
		links_replace(tier, tier->links.by_id[0]->bucket.id, NULL);
	tier->store->await_room = NULL;
	heat_destroy(tier->heat);
	freshness_destroy(tier->freshness);
	free(tier);
}
