/* A bucket's settings. Every one that is stored has passed the table here. */
#include "admin/call.h"
#include "admin/spelling.h"
#include "base/log.h"
#include "base/pairs.h"
#include "codec/date.h"

enum {
	shown_size_max = 64
};

struct bucket_setting {
	const char *name;
	/* Gives the form that is stored, or says what was expected. NULL if it is not built yet. */
	bool (*parse)(struct str value, struct str *stored, struct problem *problem);
	const char *default_value;
};

static bool parse_etag(struct str value, struct str *stored, struct problem *problem)
{
	*stored = str_equal_nocase(value, STR("md5")) ? STR("md5") : STR("fast");
	return str_equal_nocase(value, *stored) || problem_set(problem, "expected md5 or fast");
}

static const struct bucket_setting settings[] = {
	{"etag", parse_etag, "fast"},
	{"backing"},
	{"endpoint"},
	{"region"},
	{"access-key"},
	{"secret-key"},
	{"write"},
	{"revalidate"},
	{"cache"},
	{"ttl"},
	{"quota"},
	{"dedup"},
	{"compress"},
	{"keep-checkpoints"},
	{"checkpoint-marker"},
};

static const struct bucket_setting *find_setting(struct str name, struct problem *problem)
{
	struct spelling_guess guess = {name};
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (spelling_equal(name, str_from(settings[i].name)))
			return &settings[i];
		spelling_consider(&guess, settings[i].name);
	}
	problem_set(problem, "unknown bucket setting \"%.*s\"; the nearest known one is \"%s\"",
	            STR_ARG(str_head(name, shown_size_max)), guess.nearest);
	return NULL;
}

/* Null or an empty string restores the default, which is stored as no setting at all. */
static bool add_change(struct text *changes, const struct bucket_setting *setting,
                       const json_t *value, struct problem *problem)
{
	struct str name = str_from(setting->name), typed = str_trim(admin_text(value));
	if (!json_is_string(value) && !json_is_null(value))
		return problem_set(problem, "%s must be a string or null", setting->name);
	if (pairs_find(text_str(changes), name).data)
		return problem_set(problem, "%s is given twice", setting->name);

	struct str stored = STR("");
	struct problem cause;
	if (typed.size && !setting->parse(typed, &stored, &cause))
		return problem_set(problem, "%s cannot be \"%.*s\": %s", setting->name,
		                   STR_ARG(str_head(typed, shown_size_max)), cause.text);
	pairs_append(changes, name,
	             str_equal(stored, str_from(setting->default_value)) ? STR("") : stored);
	return true;
}

/* Answers if it returns false. */
static yields bool collect_changes(struct admin_call *call, struct text *changes)
{
	for (void *at = json_object_iter(call->body); at;
	     at = json_object_iter_next(call->body, at)) {
		struct problem problem;
		const struct bucket_setting *setting =
			find_setting(str_from(json_object_iter_key(at)), &problem);
		if (setting && !setting->parse) {
			admin_refuse(call, 501, "NotImplemented",
			             "the bucket setting \"%s\" is not available in this version",
			             setting->name);
			return false;
		}
		if (!setting ||
		    !add_change(changes, setting, json_object_iter_value(at), &problem)) {
			admin_refuse(call, 400, "InvalidArgument", "%s", problem.text);
			return false;
		}
	}
	return true;
}

enum status admin_describe_bucket(struct store *store, const struct bucket *bucket,
                                  json_t **description)
{
	struct bucket_usage usage;
	enum status status = store_bucket_usage(store, bucket, &usage);
	if (!status)
		*description =
			json_pack("{so sI sI ss}", "name", admin_string(bucket->name), "objects",
		                  (json_int_t)usage.objects, "bytes", (json_int_t)usage.bytes,
		                  "created", date_format_iso(bucket->created_ms).text);
	return status;
}

static json_t *describe_settings(struct str stored)
{
	json_t *description = json_object();
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		struct str value = pairs_find(stored, str_from(settings[i].name));
		if (!value.size)
			value = str_from(settings[i].default_value);
		if (settings[i].parse && value.size)
			json_object_set_new(description, settings[i].name, admin_string(value));
	}
	return description;
}

static enum status find_bucket(struct admin_call *call, struct bucket *bucket)
{
	if (call->name.size > store_bucket_name_size_max)
		return STATUS_NO_BUCKET;
	return store_bucket_find(call->admin->store, call->name, call->arena, bucket);
}

static yields void fail(struct admin_call *call, enum status status)
{
	if (status == STATUS_NO_BUCKET || status == STATUS_NOT_FOUND)
		admin_refuse(call, 404, "NoSuchBucket", "there is no bucket \"%.*s\"",
		             STR_ARG(str_head(call->name, shown_size_max)));
	else
		admin_fail(call, status);
}

yields void admin_show_bucket(struct admin_call *call)
{
	struct bucket bucket;
	json_t *answer = NULL;
	enum status status = find_bucket(call, &bucket);
	if (!status)
		status = admin_describe_bucket(call->admin->store, &bucket, &answer);
	if (status) {
		fail(call, status);
		return;
	}
	json_object_set_new(answer, "settings", describe_settings(bucket.settings));
	admin_reply(call, 200, answer);
}

yields void admin_change_bucket(struct admin_call *call)
{
	struct text changes = {0};
	if (collect_changes(call, &changes)) {
		struct bucket bucket;
		enum status status = find_bucket(call, &bucket);
		if (!status)
			status = store_bucket_configure(call->admin->store, &bucket,
			                                text_str(&changes));
		if (status) {
			fail(call, status);
		} else {
			log_info("changed the settings of bucket %.*s", STR_ARG(bucket.name));
			admin_show_bucket(call);
		}
	}
	text_free(&changes);
}
