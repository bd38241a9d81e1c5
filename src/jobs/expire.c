#include "jobs/expire.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/pairs.h"
#include "codec/crc.h"
#include "store/lifecycle.h"
#include "telemetry/telemetry.h"
#include "tier/objects.h"

#define HOUR_MS (UINT64_C(3600) * 1000)
#define DAY_MS (24 * HOUR_MS)

enum {
	/* Entries in one snapshot, and so at most in one commit, which clients' writes share. */
	slice_entries_max = 256
};

/* With these rules, the bucket needs no scan from `scanned_ms` until `due_ms`. */
struct expire_visit {
	uint64_t bucket_id, fingerprint, scanned_ms, due_ms;
};

struct rules {
	struct lifecycle_rule *items;
	size_t count;
	uint64_t fingerprint;
};

struct scan {
	struct store *store;
	struct tier *tier;
	const struct bucket *bucket;
	uint64_t now_ms;
	const atomic_bool *stopping;
	struct rules rules;
	uint64_t expired, aborted;
};

struct victim {
	const struct scan *scan;
	struct str key;
	uint64_t upload_id;
	struct object_info seen; /* without attributes */
};

struct slice {
	struct scan *scan;
	struct arena arena;
	struct victim victims[slice_entries_max];
	size_t victim_count;
	char last_key[store_key_size_max];
	size_t last_key_size;
	uint64_t last_upload_id;
};

/* What differs between expiring objects and aborting uploads. */
struct sweep {
	bool (*concerns)(const struct lifecycle_rule *rule);
	yields enum status (*list)(struct slice *slice, const struct list_request *request,
	                           bool *more);
	yields enum status (*remove)(struct slice *slice);
};

static enum status load_rules(const struct scan *scan, struct arena *arena, struct rules *rules)
{
	*rules = (struct rules){0};
	enum status status =
		store_lifecycle_get(scan->store, scan->bucket, arena, &rules->items, &rules->count);
	for (size_t i = 0; !status && i < rules->count; i++) {
		const struct lifecycle_rule *rule = &rules->items[i];
		uint64_t numbers[] = {rule->enabled,     rule->size_above,     rule->size_below,
		                      rule->expire_days, rule->expire_date_ms, rule->abort_days,
		                      rule->prefix.size, rule->tags.size};
		uint64_t crc = crc_update(CRC_64NVME, rules->fingerprint, numbers, sizeof(numbers));
		crc = crc_update(CRC_64NVME, crc, rule->prefix.data, rule->prefix.size);
		rules->fingerprint = crc_update(CRC_64NVME, crc, rule->tags.data, rule->tags.size);
	}
	return status;
}

/* A scan can take long, and a rule that was withdrawn meanwhile must stop deleting. */
static enum status confirm_rules(struct slice *slice)
{
	struct rules current;
	enum status status = load_rules(slice->scan, &slice->arena, &current);
	if (status == STATUS_NOT_FOUND ||
	    (!status && current.fingerprint != slice->scan->rules.fingerprint))
		return STATUS_CONDITION_FAILED;
	return status;
}

static bool is_due(const struct scan *scan, const struct list_entry *entry, bool knows_tags)
{
	for (size_t i = 0; i < scan->rules.count; i++) {
		struct lifecycle_rule rule = scan->rules.items[i];
		if (!knows_tags)
			rule.tags = STR("");
		uint64_t due_ms =
			entry->object
				? lifecycle_expiry_ms(&rule, entry->key, entry->object)
				: lifecycle_abort_ms(&rule, entry->key, entry->upload->created_ms);
		if (due_ms && due_ms <= scan->now_ms)
			return true;
	}
	return false;
}

static void visit_entry(const struct list_entry *entry, void *context)
{
	struct slice *slice = context;
	slice->last_key_size = min_u64(entry->key.size, sizeof(slice->last_key));
	memcpy(slice->last_key, entry->key.data, slice->last_key_size);
	slice->last_upload_id = entry->object ? 0 : entry->upload->id;
	/* A backing store lists no tags, so there the delete's condition has to look at them. */
	if (!is_due(slice->scan, entry,
	            !pairs_find(slice->scan->bucket->settings, STR("backing")).size))
		return;

	assert(slice->victim_count < slice_entries_max);
	struct victim *victim = &slice->victims[slice->victim_count++];
	*victim = (struct victim){slice->scan, arena_copy(&slice->arena, entry->key),
	                          slice->last_upload_id};
	if (entry->object) {
		victim->seen = *entry->object;
		victim->seen.attributes = (struct attributes){0};
	}
}

static yields enum status list_objects(struct slice *slice, const struct list_request *request,
                                       bool *more)
{
	return tier_list_objects(slice->scan->tier, request, visit_entry, slice, more);
}

static yields enum status list_uploads(struct slice *slice, const struct list_request *request,
                                       bool *more)
{
	return store_list_uploads(slice->scan->store, request, visit_entry, slice, more);
}

/* The object is the one that was seen, and its tags have not taken it out of the rule since. */
static enum status check_victim(const struct object_info *current, const void *argument)
{
	const struct victim *victim = argument;
	const struct object_info *seen = &victim->seen;
	bool same = current && current->size == seen->size &&
	            (((current->modified_ms == seen->modified_ms || current->has_alias) &&
	              etag_equal(&current->etag, &seen->etag)) ||
	             (current->has_alias && etag_equal(&current->alias, &seen->etag)));
	return same && is_due(victim->scan, &(struct list_entry){victim->key, current}, true)
	               ? STATUS_OK
	               : STATUS_CONDITION_FAILED;
}

static yields enum status delete_objects(struct slice *slice)
{
	struct scan *scan = slice->scan;
	size_t count = slice->victim_count;
	struct deletion *deletions = arena_allocate(&slice->arena, count * sizeof(*deletions));
	for (size_t i = 0; i < count; i++)
		deletions[i] = (struct deletion){slice->victims[i].key,
		                                 {check_victim, &slice->victims[i]},
		                                 .heeds_pins = true};
	enum status status = tier_delete(scan->tier, scan->bucket, deletions, count);
	if (status)
		return status;

	uint64_t deleted = 0;
	for (size_t i = 0; i < count; i++) {
		deleted += !deletions[i].status;
		if (deletions[i].status && deletions[i].status != STATUS_CONDITION_FAILED)
			log_warning("cannot expire %.*s/%.*s: %s", STR_ARG(scan->bucket->name),
			            STR_ARG(deletions[i].key), status_text(deletions[i].status));
	}
	scan->expired += deleted;
	telemetry_add(COUNTER_EXPIRED_OBJECTS, deleted);
	return STATUS_OK;
}

static yields enum status abort_uploads(struct slice *slice)
{
	struct scan *scan = slice->scan;
	for (size_t i = 0; i < slice->victim_count && !*scan->stopping; i++) {
		const struct victim *victim = &slice->victims[i];
		enum status status = tier_upload_abort(
			scan->tier, (struct object_name){scan->bucket, victim->key},
			victim->upload_id);
		if (status && status != STATUS_NO_UPLOAD)
			return status;
		scan->aborted += !status;
	}
	return STATUS_OK;
}

static yields enum status sweep_prefix(struct scan *scan, const struct sweep *sweep,
                                       struct str prefix)
{
	struct slice *slice = must_calloc(1, sizeof(*slice));
	slice->scan = scan;
	enum status status = STATUS_OK;
	for (bool more = true; more && !status && !*scan->stopping;) {
		struct list_request request = {
			.bucket = scan->bucket,
			.prefix = prefix,
			.after = arena_copy(&slice->arena,
		                            (struct str){slice->last_key, slice->last_key_size}),
			.after_upload_id = slice->last_upload_id,
			.limit = slice_entries_max,
		};
		slice->victim_count = 0;
		status = sweep->list(slice, &request, &more);
		if (!status && slice->victim_count)
			status = confirm_rules(slice);
		if (!status && slice->victim_count)
			status = sweep->remove(slice);
		arena_clear(&slice->arena);
	}
	free(slice);
	return status;
}

static int compare_prefixes(const void *a, const void *b)
{
	return str_compare(((const struct lifecycle_rule *)a)->prefix,
	                   ((const struct lifecycle_rule *)b)->prefix);
}

/* Lists only under the rules' prefixes, and each key once. The rules are in order of prefix. */
static yields enum status sweep_bucket(struct scan *scan, const struct sweep *sweep)
{
	const struct lifecycle_rule *covering = NULL;
	for (size_t i = 0; i < scan->rules.count; i++) {
		const struct lifecycle_rule *rule = &scan->rules.items[i];
		if (!rule->enabled || !sweep->concerns(rule) ||
		    (covering && str_starts_with(rule->prefix, covering->prefix)))
			continue;
		covering = rule;
		enum status status = sweep_prefix(scan, sweep, rule->prefix);
		if (status)
			return status;
	}
	return STATUS_OK;
}

static bool expires_objects(const struct lifecycle_rule *rule)
{
	return rule->expire_days || rule->expire_date_ms;
}

static bool aborts_uploads(const struct lifecycle_rule *rule)
{
	return rule->abort_days;
}

static yields enum status scan_bucket(struct scan *scan)
{
	static const struct sweep objects = {expires_objects, list_objects, delete_objects};
	static const struct sweep uploads = {aborts_uploads, list_uploads, abort_uploads};
	qsort(scan->rules.items, scan->rules.count, sizeof(*scan->rules.items), compare_prefixes);
	enum status objects_status = sweep_bucket(scan, &objects);
	enum status uploads_status = sweep_bucket(scan, &uploads);
	if (scan->expired || scan->aborted)
		log_info("lifecycle rules of bucket %.*s expired %" PRIu64
		         " objects and aborted %" PRIu64 " uploads",
		         STR_ARG(scan->bucket->name), scan->expired, scan->aborted);
	return objects_status ? objects_status : uploads_status;
}

static int compare_visits(const void *a, const void *b)
{
	uint64_t first = ((const struct expire_visit *)a)->bucket_id;
	uint64_t second = ((const struct expire_visit *)b)->bucket_id;
	return (first > second) - (first < second);
}

/* False if there is nothing to remember of the bucket. */
static yields bool visit_bucket(const struct expire_state *state, struct scan *scan,
                                struct arena *arena, struct expire_visit *visit)
{
	enum status status = load_rules(scan, arena, &scan->rules);
	if (status == STATUS_NOT_FOUND)
		return false;
	uint64_t now_ms = scan->now_ms;
	*visit = (struct expire_visit){scan->bucket->id, scan->rules.fingerprint, now_ms,
	                               (now_ms / DAY_MS + 1) * DAY_MS};
	const struct expire_visit *last =
		state->visit_count ? bsearch(visit, state->visits, state->visit_count,
	                                     sizeof(*visit), compare_visits)
				   : NULL;
	if (last && last->fingerprint == visit->fingerprint && last->scanned_ms <= now_ms &&
	    now_ms < last->due_ms) {
		*visit = *last;
		return true;
	}

	if (!status && scan->rules.count)
		status = scan_bucket(scan);
	if (*scan->stopping || status == STATUS_NO_BUCKET || status == STATUS_CONDITION_FAILED)
		return false;
	if (status) {
		log_warning("cannot apply the lifecycle rules of bucket %.*s: %s",
		            STR_ARG(scan->bucket->name), status_text(status));
		visit->due_ms = min_u64(visit->due_ms, now_ms + HOUR_MS);
	}
	return true;
}

yields void expire_pass(struct expire_state *state, struct store *store, struct tier *tier,
                        uint64_t now_ms, const atomic_bool *stopping)
{
	struct arena arena = {0};
	struct bucket *buckets;
	size_t count;
	enum status status = store_bucket_list(store, &arena, &buckets, &count);
	if (status) {
		log_warning("cannot list the buckets for lifecycle rules: %s", status_text(status));
		arena_clear(&arena);
		return;
	}

	struct expire_state next = {must_calloc(count, sizeof(*next.visits))};
	for (size_t i = 0; i < count && !*stopping; i++) {
		struct arena rules_arena = {0};
		struct scan scan = {store, tier, &buckets[i], now_ms, stopping};
		next.visit_count +=
			visit_bucket(state, &scan, &rules_arena, &next.visits[next.visit_count]);
		arena_clear(&rules_arena);
	}
	qsort(next.visits, next.visit_count, sizeof(*next.visits), compare_visits);
	expire_state_free(state);
	*state = next;
	arena_clear(&arena);
}

void expire_state_free(struct expire_state *state)
{
	free(state->visits);
	*state = (struct expire_state){0};
}
