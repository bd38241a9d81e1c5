/*
 * A bucket's tiers: their state, and the calls behind flush, evict and prefetch. Each call does a
 * slice of the work and keeps nothing, so the caller drives the loop and may stop at any point.
 */
#include "admin/bucket_settings.h"
#include "admin/call.h"
#include "base/clock.h"
#include "runtime/runtime.h"
#include "s3/address.h"
#include "tier/tier.h"

enum {
	stuck_shown_max = 1000, /* in one answer, over all buckets */
	slice_ms = 250,
	step_size = 8 << 20, /* of a prefetch, between two looks at the clock */
	ranges_max = 1000,
};

static json_t *describe_stuck(struct admin_call *call, const struct tier_report *report)
{
	json_t *list = json_array();
	for (size_t i = 0; i < report->stuck_count && call->stuck_shown < stuck_shown_max; i++) {
		json_array_append_new(list, json_pack("{so so}", "key",
		                                      admin_string(report->stuck[i].key), "reason",
		                                      admin_string(report->stuck[i].reason)));
		call->stuck_shown++;
	}
	return list;
}

enum status admin_describe_tier(struct admin_call *call, const struct bucket *bucket,
                                json_t **description)
{
	struct arena arena = {0};
	struct tier_report report;
	enum status status = tier_report(call->admin->tier, bucket, &arena, &report);
	*description = NULL;
	if (!status) {
		json_t *settings = bucket_settings_describe(bucket->settings, &arena);
		*description =
			json_pack("{sO? sO? sI sI sI sI sI so so}", "backing",
		                  json_object_get(settings, "backing"), "write",
		                  json_object_get(settings, "write"), "dirty_keys",
		                  (json_int_t)report.dirty_keys, "dirty_bytes",
		                  (json_int_t)report.dirty_bytes, "oldest_dirty_seconds",
		                  (json_int_t)(report.oldest_dirty_ms / 1000), "cached_bytes",
		                  (json_int_t)report.cached_bytes, "pinned_bytes",
		                  (json_int_t)report.pinned_bytes, "outage",
		                  report.outage.size ? admin_string(report.outage) : json_null(),
		                  "stuck", describe_stuck(call, &report));
		json_decref(settings);
	}
	arena_clear(&arena);
	return status == STATUS_INVALID ? STATUS_OK : status;
}

static yields void fail(struct admin_call *call, const struct bucket *bucket, enum status status)
{
	struct tier_report report;
	if (status == STATUS_INVALID)
		admin_refuse(call, 409, "NoBackingStore",
		             "the bucket \"%.*s\" has no backing store", STR_ARG(call->name));
	else if (status == STATUS_UNAVAILABLE && call->root &&
	         !tier_report(call->admin->tier, bucket, call->arena, &report) &&
	         report.outage.size)
		admin_refuse(call, 503, "BackingStoreUnavailable", "%s: %.*s", status_text(status),
		             STR_ARG(report.outage));
	else
		admin_fail(call, status);
}

yields void admin_flush(struct admin_call *call)
{
	const char *prefix = "";
	json_int_t barrier = 0, began_ms = 0;
	if (!admin_unpack(call, call->body, "{s?s s?{sI sI}}", "prefix", &prefix, "barrier",
	                  "sequence", &barrier, "began", &began_ms) ||
	    !admin_require_prefix(call, prefix) ||
	    !admin_require(call, barrier >= 0 && began_ms >= 0,
	                   "barrier must be that of an answer"))
		return;

	struct tier_flush flush = {str_from(prefix), (uint64_t)barrier,
	                           .began_ms = (uint64_t)began_ms};
	struct bucket bucket;
	json_t *tier = NULL;
	enum status status = admin_find_bucket(call, &bucket);
	/* The first answer comes at once, and so tells how much there is to do. */
	if (!status)
		status = tier_flush(call->admin->tier, &bucket, &flush, barrier ? slice_ms : 0);
	if (!status)
		status = admin_describe_tier(call, &bucket, &tier);
	/* Removing the backing store by force also leaves no keys, but not by draining them. */
	if (!status && !tier)
		status = STATUS_INVALID;
	if (status) {
		fail(call, &bucket, status);
		return;
	}
	admin_reply(call, 200,
	            json_pack("{sI sI sI sb s{sI sI} so}", "keys", (json_int_t)flush.keys, "bytes",
	                      (json_int_t)flush.bytes, "sent_bytes", (json_int_t)flush.sent_bytes,
	                      "stuck", flush.stuck, "barrier", "sequence",
	                      (json_int_t)flush.barrier, "began", (json_int_t)flush.began_ms,
	                      "tier", tier));
}

yields void admin_evict(struct admin_call *call)
{
	const char *prefix = "", *after = "";
	if (!admin_unpack(call, call->body, "{s?s s?s}", "prefix", &prefix, "after", &after) ||
	    !admin_require_prefix(call, prefix) || !admin_require_prefix(call, after))
		return;

	struct tier_eviction eviction = {str_from(prefix), str_from(after)};
	struct bucket bucket;
	enum status status = admin_find_bucket(call, &bucket);
	if (!status)
		status = tier_evict(call->admin->tier, &bucket, call->arena, &eviction);
	if (status) {
		fail(call, &bucket, status);
		return;
	}
	admin_reply(call, 200,
	            json_pack("{sI sI sI so}", "objects", (json_int_t)eviction.objects, "bytes",
	                      (json_int_t)eviction.bytes, "dirty_objects",
	                      (json_int_t)eviction.dirty_objects, "after",
	                      eviction.more ? admin_string(eviction.after) : json_null()));
}

struct range {
	struct str key;
	uint64_t offset, end;
};

static yields struct range *read_ranges(struct admin_call *call, json_t *list)
{
	size_t count = json_array_size(list);
	if (!admin_require(call, count && count <= ranges_max,
	                   "ranges must be a list of 1 to 1,000"))
		return NULL;
	struct range *ranges = arena_allocate(call->arena, count * sizeof(*ranges));
	for (size_t i = 0; i < count; i++) {
		const char *key = "";
		json_int_t offset = 0, size = INT64_MAX;
		if (!admin_unpack(call, json_array_get(list, i), "{ss s?I s?I}", "key", &key,
		                  "offset", &offset, "size", &size) ||
		    !admin_require(call, !s3_key_check(str_from(key)),
		                   "a key has 1 to 1,024 bytes") ||
		    !admin_require(call, offset >= 0 && size > 0,
		                   "a range has an offset from 0 and a size from 1"))
			return NULL;
		ranges[i] = (struct range){str_from(key), (uint64_t)offset,
		                           (uint64_t)offset + (uint64_t)size};
	}
	return ranges;
}

struct slice {
	struct tier *tier;
	struct bucket bucket;
	bool pin;
	uint64_t until_ms;
	json_t *results;
};

/* Takes at least one step, and appends how far it came. What ails only this key is a result. */
static yields enum status prefetch_range(struct slice *slice, struct range range)
{
	uint64_t at = range.offset, fetched_bytes = 0, object_size = 0;
	enum status status;
	bool stepped = false;
	do {
		struct tier_prefetch step = {at, min_u64(step_size, range.end - at), slice->pin};
		status = tier_prefetch(slice->tier, (struct object_name){&slice->bucket, range.key},
		                       &step);
		if (status)
			break;
		fetched_bytes += step.fetched_bytes;
		stepped = true;
		object_size = step.object_size;
		range.end = min_u64(range.end, max_u64(object_size, at));
		at = min_u64(at + step.size, range.end);
	} while (at < range.end && clock_steady_ms() < slice->until_ms);

	json_t *result = NULL;
	if (status == STATUS_NOT_FOUND || status == STATUS_REFUSED || status == STATUS_CHANGED ||
	    status == STATUS_BAD_KEY) {
		result = json_pack("{ss sb}", "error", status_text(status), "missing",
		                   status == STATUS_NOT_FOUND);
		status = STATUS_OK;
	} else if (stepped) {
		result = json_pack("{sI sI sI}", "object_bytes", (json_int_t)object_size, "bytes",
		                   (json_int_t)(at - range.offset), "fetched_bytes",
		                   (json_int_t)fetched_bytes);
	}
	if (result)
		json_array_append_new(slice->results, result);
	return status;
}

/* A key may have fetched what it may read, as one of its requests. Pinning takes everyone's room.
 */
static yields bool admit_prefetch(struct admin_call *call, const struct range *ranges, size_t count,
                                  bool pin)
{
	if (call->root)
		return true;
	size_t allowed = 0;
	while (allowed < count &&
	       auth_allows(call->identity, call->name, ranges[allowed].key, PERMISSION_READ))
		allowed++;
	if (pin)
		admin_refuse(call, 403, "AccessDenied", "only the root key pins");
	else if (allowed < count)
		admin_refuse(call, 403, "AccessDenied", "the key may not read \"%.*s\"",
		             STR_ARG(ranges[allowed].key));
	else if (!http_admit(call->http, call->identity->ticket))
		admin_refuse(call, 503, "SlowDown", "the key is over its limits");
	else
		return true;
	return false;
}

yields void admin_prefetch(struct admin_call *call)
{
	json_t *list = NULL;
	int pin = false;
	if (!admin_unpack(call, call->body, "{so s?b}", "ranges", &list, "pin", &pin))
		return;
	const struct range *ranges = read_ranges(call, list);
	if (!ranges || !admit_prefetch(call, ranges, json_array_size(list), pin))
		return;

	struct slice slice = {call->admin->tier, .pin = pin,
	                      .until_ms = clock_steady_ms() + slice_ms, .results = json_array()};
	enum status status = admin_find_bucket(call, &slice.bucket);
	for (size_t i = 0; !status && i < json_array_size(list); i++) {
		if (i && clock_steady_ms() >= slice.until_ms)
			break;
		status = prefetch_range(&slice, ranges[i]);
		fiber_be_fair();
	}
	/* What was done is told first; a failure that lasts is the answer to the next call. */
	if (json_array_size(slice.results)) {
		admin_reply(call, 200, json_pack("{so}", "ranges", slice.results));
		return;
	}
	json_decref(slice.results);
	fail(call, &slice.bucket, status);
}
