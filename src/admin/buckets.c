/* GET and PATCH /_stoker/buckets/NAME. */
#include "admin/bucket_settings.h"
#include "admin/call.h"
#include "base/log.h"
#include "base/pairs.h"
#include "codec/date.h"
#include "kv/kv.h"
#include "s3/address.h"
#include "store/checkpoint_marker.h"
#include "tier/tier.h"

enum {
	shown_size_max = 64
};

static json_t *describe_cache(const struct kv_report *report)
{
	return json_pack(
		"{sI sI sI sI sI sI sI sI}", "size_bytes", (json_int_t)report->limits.size_bytes,
		"ram_bytes", (json_int_t)report->ram_bytes, "drive_bytes",
		(json_int_t)report->drive_bytes, "leased_bytes", (json_int_t)report->leased_bytes,
		"hits", (json_int_t)report->hits, "misses", (json_int_t)report->misses, "evictions",
		(json_int_t)report->evictions, "expirations", (json_int_t)report->expirations);
}

enum status admin_describe_bucket(struct admin_call *call, const struct bucket *bucket,
                                  json_t **description)
{
	struct bucket_usage usage;
	json_t *tier = NULL;
	enum status status = store_bucket_usage(call->admin->store, bucket, &usage);
	if (!status)
		status = admin_describe_tier(call, bucket, &tier);
	struct kv_report cache;
	bool is_cache = kv_report(tier_kv(call->admin->tier), bucket, &cache);
	if (is_cache)
		usage = (struct bucket_usage){cache.values, cache.bytes};
	bool keeps = checkpoint_rules_of(bucket->settings, &(struct checkpoint_rules){0});
	if (!status)
		*description = json_pack(
			"{so sI sI ss so* so* so*}", "name", admin_string(bucket->name), "objects",
			(json_int_t)usage.objects, "bytes", (json_int_t)usage.bytes, "created",
			date_format_iso(bucket->created_ms).text, "tier", tier, "cache",
			is_cache ? describe_cache(&cache) : NULL, "checkpoints",
			keeps ? json_true() : NULL);
	return status;
}

enum status admin_find_bucket(struct admin_call *call, struct bucket *bucket)
{
	if (call->name.size > store_bucket_name_size_max)
		return STATUS_NO_BUCKET;
	enum status status = store_bucket_find(call->admin->store, call->name, call->arena, bucket);
	return status == STATUS_NOT_FOUND ? STATUS_NO_BUCKET : status;
}

static yields void show(struct admin_call *call, bool with_space)
{
	struct bucket bucket;
	struct savings savings;
	json_t *answer = NULL;
	enum status status = admin_find_bucket(call, &bucket);
	if (!status && with_space)
		status = savings_of_bucket(call->admin->store, &bucket, &savings);
	if (!status)
		status = admin_describe_bucket(call, &bucket, &answer);
	if (status) {
		admin_fail(call, status);
		return;
	}
	if (with_space && !json_object_get(answer, "cache"))
		json_object_set_new(answer, "space", admin_describe_savings(&savings));
	json_object_set_new(answer, "settings",
	                    bucket_settings_describe(bucket.settings, call->arena));
	admin_reply(call, 200, answer);
}

yields void admin_show_bucket(struct admin_call *call)
{
	show(call, true);
}

static yields enum status configure(struct admin_call *call, struct str changes, bool force,
                                    struct problem *problem)
{
	struct bucket bucket;
	enum status status = admin_find_bucket(call, &bucket);
	return status ? status
	              : tier_configure(call->admin->tier, &bucket, changes, force, problem);
}

/* A bucket that was made in vain goes again, unless someone has put it to use meanwhile. */
static yields enum status create(struct admin_call *call, struct str changes,
                                 struct problem *problem)
{
	if (!s3_bucket_name_is_valid(call->name)) {
		problem_set(
			problem,
			"\"%.*s\" cannot name a bucket: use 3 to 63 lower-case letters, digits, "
			"dots and dashes",
			STR_ARG(str_head(call->name, shown_size_max)));
		return STATUS_INVALID;
	}
	enum status created = store_bucket_create(call->admin->store, call->name);
	if (created == STATUS_TOO_MANY)
		problem_set(problem, "a store holds at most %d buckets", store_buckets_max);
	if (created && created != STATUS_EXISTS)
		return created;

	struct bucket bucket;
	enum status status = configure(call, changes, false, problem);
	if (status && !created && !admin_find_bucket(call, &bucket) && !bucket.settings.size)
		store_bucket_delete(call->admin->store, call->name);
	return status;
}

static yields void refuse_change(struct admin_call *call, enum status status, const char *words)
{
	if (status == STATUS_NO_BUCKET)
		admin_refuse(
			call, 404, "NoSuchBucket",
			"there is no bucket \"%.*s\": make it with any S3 client, or give it a "
			"backing store with backing= or a size with cache=",
			STR_ARG(str_head(call->name, shown_size_max)));
	else if (status == STATUS_INVALID)
		admin_refuse(call, 400, "InvalidArgument", "%s", words);
	else if (status == STATUS_UNAVAILABLE || status == STATUS_REFUSED)
		admin_refuse(call, 400, "BackingStoreFailed", "%s", words);
	else if (status == STATUS_NOT_EMPTY)
		admin_refuse(call, 409, "NotDrained", "%s", words);
	else if (status == STATUS_TOO_MANY)
		admin_refuse(call, 409, "TooManyBuckets", "%s", words);
	else
		admin_fail(call, status);
}

static yields void change(struct admin_call *call, struct str changes, bool force)
{
	struct problem problem = {""};
	enum status status = configure(call, changes, force, &problem);
	if (status == STATUS_NO_BUCKET &&
	    (pairs_find(changes, STR("backing")).size || pairs_find(changes, STR("cache")).size))
		status = create(call, changes, &problem);
	if (status) {
		refuse_change(call, status, problem.text[0] ? problem.text : status_text(status));
		return;
	}
	log_info("changed the settings of bucket %.*s", STR_ARG(call->name));
	show(call, false); /* measuring its space takes a while */
}

yields void admin_change_bucket(struct admin_call *call)
{
	int force = false;
	if (json_unpack(call->body, "{s?b}", "force", &force)) {
		admin_refuse(call, 400, "InvalidArgument",
		             "force is true or false, and no setting: the command takes --force");
		return;
	}
	json_object_del(call->body, "force");

	struct text changes = {0};
	struct problem problem;
	enum status status = bucket_settings_parse(call->body, call->arena, &changes, &problem);
	if (status)
		admin_refuse(call, 400, "InvalidArgument", "%s", problem.text);
	else
		change(call, text_str(&changes), force);
	text_free(&changes);
}
