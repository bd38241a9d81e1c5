/* Giving a bucket a backing store, changing it, and taking it away. */
#include "tier/internal.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/pairs.h"
#include "base/units.h"
#include "tier/cache_buckets.h"
#include "tier/leftovers.h"
#include "tier/listing.h"

#define FOLDER_SCHEME STR("file://")

enum {
	delete_flush_ms = 20 * 1000
};

/* Those up to `ca-bundle` say how to reach an S3 store. */
static const struct str dependents[] = {
	STR_INIT("endpoint"),  STR_INIT("region"), STR_INIT("access-key"), STR_INIT("secret-key"),
	STR_INIT("ca-bundle"), STR_INIT("write"),  STR_INIT("revalidate"), STR_INIT("traits"),
};

enum {
	s3_setting_count = 5
};

struct plan {
	struct tier *tier;
	struct bucket bucket; /* as it is now */
	bool force;
	struct problem *problem;
	struct text changes, settings;
	struct link *link; /* the new one, or NULL */
	bool moves;        /* to another backing store, or to or from none */
	struct backing_traits traits;
	struct backlog backlog;
};

static struct str setting(const struct plan *plan, struct str name)
{
	return pairs_find(text_str(&plan->settings), name);
}

static void merge(struct plan *plan)
{
	plan->settings.size = 0;
	store_merge_settings(&plan->settings, plan->bucket.settings, text_str(&plan->changes));
}

/* What belonged to the last backing store goes with it, and what was given must apply. */
static enum status drop_dependents(struct plan *plan, struct str given)
{
	struct str url = setting(plan, STR("backing"));
	size_t count = !url.size                             ? COUNT_OF(dependents)
	               : str_starts_with(url, FOLDER_SCHEME) ? s3_setting_count
	                                                     : 0;
	for (size_t i = 0; i < count; i++) {
		if (pairs_find(given, dependents[i]).size) {
			problem_set(plan->problem, "%s applies only with %s", dependents[i].data,
			            i < s3_setting_count ? "backing=s3://BUCKET"
			                                 : "a backing store");
			return STATUS_INVALID;
		}
		pairs_append(&plan->changes, dependents[i], STR(""));
	}
	merge(plan);
	return STATUS_OK;
}

static bool needs_probe(const struct plan *plan, struct str given)
{
	bool was_read_only = str_equal(pairs_find(plan->bucket.settings, STR("write")), STR("off"));
	bool needed = pairs_find(given, STR("backing")).data ||
	              (was_read_only && !str_equal(setting(plan, STR("write")), STR("off")));
	for (size_t i = 0; i < s3_setting_count; i++)
		needed |= pairs_find(given, dependents[i]).data != NULL;
	return needed;
}

static bool contains(const char *outer, const char *inner)
{
	size_t size = strlen(outer);
	return !strncmp(outer, inner, size) && (size == 1 || !inner[size] || inner[size] == '/');
}

/* Clients could otherwise read and overwrite the store's own files, the root key among them. */
static bool keeps_clear_of_drives(struct plan *plan)
{
	struct str url = setting(plan, STR("backing"));
	if (!str_starts_with(url, FOLDER_SCHEME))
		return true;
	struct store *store = plan->tier->store;
	char *path = str_duplicate(str_skip(url, FOLDER_SCHEME.size)),
	     *folder = realpath(path, NULL);
	bool clear = true;
	for (size_t i = 0; folder && clear && i < store->present_count; i++) {
		char *drive = realpath(store->drives[store->present[i]].drive->folder.path, NULL);
		if (drive && (contains(folder, drive) || contains(drive, folder)))
			clear = problem_set(plan->problem,
			                    "the backing folder %s overlaps the drive %s", folder,
			                    drive);
		free(drive);
	}
	free(folder);
	free(path);
	return clear;
}

static enum status run_probe(void *argument)
{
	struct plan *plan = argument;
	if (!keeps_clear_of_drives(plan))
		return STATUS_INVALID;
	struct backing_call call = link_begin_call(plan->link, false);
	enum status status = backing_probe(plan->link->backing, &call,
	                                   plan->link->write != WRITE_OFF, &plan->traits);
	*plan->problem = call.problem;
	arena_clear(&call.arena);
	return status;
}

static enum status make_link(struct plan *plan)
{
	link_release(plan->link);
	plan->link =
		link_create(plan->tier, &plan->bucket, text_str(&plan->settings), plan->problem);
	return plan->link ? STATUS_OK : STATUS_INVALID;
}

static yields enum status probe(struct plan *plan)
{
	if (plan->moves || plan->force) {
		pairs_append(&plan->changes, STR("traits"), STR(""));
		merge(plan);
	}
	enum status status = make_link(plan);
	if (status || (status = errand_call(plan->link, run_probe, plan)))
		return status;
	pairs_append(&plan->changes, STR("traits"), str_from(plan->traits.text));
	merge(plan);
	return STATUS_OK;
}

/* The objects that a bucket takes along would replace those of a store that is only to be read. */
static enum status check_may_send(struct index_txn *txn, const struct plan *plan)
{
	if (!plan->link || plan->link->write != WRITE_OFF ||
	    plan->backlog.rework != REWORK_KEEP_ALL)
		return STATUS_OK;
	struct names_cursor objects = {txn, objects_space(&plan->bucket)};
	enum status status = names_seek(&objects, STR(""));
	return status ? end_of_rows(status) : STATUS_READ_ONLY;
}

/* Objects that are durable must not turn into values that may be evicted. */
static enum status check_empty(struct index_txn *txn, const struct plan *plan)
{
	if (!setting(plan, STR("cache")).size || kv_limits_of(plan->bucket.settings).size_bytes)
		return STATUS_OK;
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, plan->bucket.id, &usage);
	return status ? status : usage.objects ? STATUS_EXISTS : STATUS_OK;
}

static enum status apply(struct index_txn *txn, void *argument)
{
	struct plan *plan = argument;
	struct backlog *backlog = &plan->backlog;
	enum status status = check_empty(txn, plan);
	if (status ||
	    (status = store_change_settings(txn, &plan->bucket, text_str(&plan->changes))))
		return status;
	status = tier_rows_get_backlog(txn, plan->bucket.id, backlog);
	if (status == STATUS_NOT_FOUND)
		*backlog = (struct backlog){0};
	if (end_of_rows(status) || !plan->moves)
		return end_of_rows(status);
	if (backlog->epoch && backlog->pending_keys && !plan->force)
		return STATUS_NOT_EMPTY;
	backlog->rework = plan->force || !backlog->epoch ? REWORK_KEEP_ALL
	                  : plan->link                   ? REWORK_DROP_CLEAN
	                                                 : REWORK_KEEP_WRITTEN;
	if ((status = check_may_send(txn, plan)))
		return status;
	backlog->epoch = 0;
	status = plan->link ? tier_rows_next_sequence(txn, &backlog->epoch) : STATUS_OK;
	return status ? status : tier_rows_put_backlog(txn, plan->bucket.id, backlog);
}

static enum status explain(struct plan *plan, enum status status)
{
	if (status == STATUS_EXISTS) {
		problem_set(plan->problem, "only an empty bucket can become a cache bucket, whose "
		                           "values may be evicted: delete its objects first");
		return STATUS_INVALID;
	}
	if (status == STATUS_NOT_EMPTY)
		problem_set(
			plan->problem,
			"%" PRIu64 " changes (%s) have not reached the present backing store. Run "
			"`stoker flush s3://%.*s` first, or add --force to take the objects along "
			"and drop the deletes",
			plan->backlog.pending_keys,
			units_format_size(plan->backlog.dirty_bytes).text,
			STR_ARG(plan->bucket.name));
	else if (status == STATUS_READ_ONLY)
		problem_set(plan->problem,
		            "the bucket's objects would be written to the new backing store, which "
		            "write=off forbids. Use an empty bucket, or another write setting");
	else if (status)
		problem_set(plan->problem, "%s", status_text(status));
	return status == STATUS_READ_ONLY ? STATUS_INVALID : status;
}

static yields enum status carry_out(struct plan *plan)
{
	struct tier *tier = plan->tier;
	/* One that a crash or an error cut short goes first. */
	enum status status = tier_rework(tier, &plan->bucket);
	if (status || (status = index_commit(tier->store->index, apply, plan)))
		return explain(plan, status);
	kv_configure(tier->kv, &plan->bucket, kv_limits_of(text_str(&plan->settings)));
	if (plan->link) {
		plan->link->epoch = plan->backlog.epoch;
		plan->link->reworking = plan->moves;
		link_hold(plan->link);
	}
	links_replace(tier, plan->bucket.id, plan->link);
	if ((status = tier_rework(tier, &plan->bucket)))
		return explain(plan, status);
	if (plan->link)
		plan->link->reworking = false;
	drain_wake(tier);
	return STATUS_OK;
}

static yields enum status configure(struct plan *plan, struct str given)
{
	text_append(&plan->changes, given);
	merge(plan);
	struct str old = pairs_find(plan->bucket.settings, STR("backing"));
	plan->moves = !str_equal(old, setting(plan, STR("backing")));
	if (!setting(plan, STR("cache")).size && !pairs_find(given, STR("ttl")).size) {
		pairs_append(&plan->changes, STR("ttl"), STR(""));
		merge(plan);
	}
	enum status status = cache_buckets_check(plan->tier, &plan->bucket,
	                                         text_str(&plan->settings), plan->problem);
	if (!status)
		status = drop_dependents(plan, given);
	if (status || !setting(plan, STR("backing")).size)
		return status ? status : carry_out(plan);
	if (setting(plan, STR("quota")).size) {
		problem_set(plan->problem, "a quota cannot count what only a backing store has: "
		                           "set it in the backing store");
		return STATUS_INVALID;
	}
	if (!old.size && plan->tier->links.count == tier_buckets_max) {
		problem_set(plan->problem, "at most %d buckets can have a backing store",
		            tier_buckets_max);
		return STATUS_TOO_MANY;
	}
	if ((needs_probe(plan, given) && (status = probe(plan))) || (status = make_link(plan)))
		return status;
	return carry_out(plan);
}

static enum status refresh(struct tier *tier, const struct bucket *known, struct arena *arena,
                           struct bucket *bucket)
{
	enum status status = store_bucket_find(tier->store, known->name, arena, bucket);
	return status || bucket->id == known->id ? status : STATUS_NO_BUCKET;
}

yields enum status tier_configure(struct tier *tier, const struct bucket *bucket,
                                  struct str changes, bool force, struct problem *problem)
{
	struct plan plan = {tier, .force = force, .problem = problem};
	struct arena arena = {0};
	mutex_lock(&tier->configuring);
	enum status status = explain(&plan, refresh(tier, bucket, &arena, &plan.bucket));
	if (!status)
		status = configure(&plan, changes);
	mutex_unlock(&tier->configuring);
	link_release(plan.link);
	text_free(&plan.changes);
	text_free(&plan.settings);
	arena_clear(&arena);
	return status;
}

/* Whoever has emptied a bucket deletes it at once, while the deletes still wait to be drained. */
static yields enum status empty_out(struct tier *tier, struct link *link)
{
	bool any;
	struct tier_flush flush = {STR("")};
	enum status status = listing_has_any(link, STR(""), &any);
	if (status || any)
		return status ? status : STATUS_NOT_EMPTY;
	if ((status = tier_flush(tier, &link->bucket, &flush, delete_flush_ms)) || flush.keys)
		return status ? status : STATUS_UNAVAILABLE;
	struct arena arena = {0};
	struct tier_eviction eviction = {STR(""), STR(""), .more = true};
	while (!status && eviction.more)
		status = tier_evict(tier, &link->bucket, &arena, &eviction);
	arena_clear(&arena);
	return status;
}

static yields enum status delete_empty(struct tier *tier, const struct bucket *bucket)
{
	if (!kv_remove_if_empty(tier->kv, bucket))
		return STATUS_NOT_EMPTY;
	enum status status = store_bucket_delete(tier->store, bucket->name);
	if (status)
		kv_configure(tier->kv, bucket, kv_limits_of(bucket->settings));
	return status;
}

yields enum status tier_delete_bucket(struct tier *tier, const struct bucket *bucket)
{
	struct link *link;
	enum status status = links_await(tier, bucket, &link);
	if (!status && link)
		status = empty_out(tier, link);
	link_release(link);
	if (status)
		return status;
	struct arena arena = {0};
	struct bucket now;
	mutex_lock(&tier->configuring);
	if (!(status = refresh(tier, bucket, &arena, &now)) &&
	    !(status = delete_empty(tier, &now))) {
		links_replace(tier, bucket->id, NULL);
		leftovers_forget(tier, bucket->id);
	}
	mutex_unlock(&tier->configuring);
	arena_clear(&arena);
	return status;
}
