#include "admin/bucket_settings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "admin/call.h"
#include "base/pairs.h"
#include "base/spelling.h"
#include "base/units.h"
#include "s3client/endpoint.h"
#include "store/checkpoint_marker.h"
#include "tier/tier.h"

enum {
	value_size_max = 2048,
	shown_size_max = 64,
	checkpoints_kept_max = 10000,
	shown_name_size_max = 20, /* anything longer may be a secret that has lost its name */
};

#define DURATION_MAX_MS (UINT64_C(3650) * 24 * 3600 * 1000)

/* Turns `*value` into the form that is stored, which for the default is empty. */
typedef bool setting_parser(struct str *value, struct arena *arena, struct problem *problem);

struct bucket_setting {
	const char *name;
	setting_parser *parse;
	const char *default_value;
	struct str (*format)(struct str stored, struct arena *arena);
	bool needs_backing, secret;
};

static bool is_one_of(struct str word, const char *words)
{
	for (struct str rest = str_from(words); rest.data;)
		if (spelling_equal(word, str_cut(&rest, '|')))
			return true;
	return false;
}

static bool has(struct str text, const char *part)
{
	return str_find(text, str_from(part)) >= 0;
}

static bool take_prefix(struct str *text, struct str prefix)
{
	bool found = str_equal_nocase(str_head(*text, prefix.size), prefix);
	*text = str_skip(*text, found ? prefix.size : 0);
	return found;
}

static bool parse_etag(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)arena;
	if (!is_one_of(*value, "md5|fast"))
		return problem_set(problem, "expected md5 or fast");
	*value = is_one_of(*value, "md5") ? STR("md5") : STR("");
	return true;
}

static struct str folder_address(struct str path, struct arena *arena)
{
	struct text clean = {0};
	while (path.data) {
		struct str segment = str_cut(&path, '/');
		if (segment.size && !str_equal(segment, STR(".")))
			text_printf(&clean, "/%.*s", STR_ARG(segment));
	}
	struct str address = arena_printf(arena, "file://%s", clean.size ? clean.data : "/");
	text_free(&clean);
	return address;
}

/* One store has one spelling, or setting it again would look like a move to another. */
static bool parse_backing(struct str *value, struct arena *arena, struct problem *problem)
{
	struct str rest = *value;
	if (take_prefix(&rest, STR("s3://"))) {
		while (str_ends_with(rest, STR("/")))
			rest.size--;
		*value = arena_printf(arena, "s3://%.*s", STR_ARG(rest));
		struct str bucket = str_cut(&rest, '/');
		return (!has(bucket, ":") && !has(bucket, "@")) ||
		       problem_set(problem,
		                   "expected s3://BUCKET[/PREFIX]; the server and its keys "
		                   "go in endpoint, access-key and secret-key");
	}
	if (take_prefix(&rest, STR("http://")) || take_prefix(&rest, STR("https://")))
		return problem_set(problem, "write backing=s3://BUCKET endpoint=URL");
	if (take_prefix(&rest, STR("file:")) && take_prefix(&rest, STR("//")))
		take_prefix(&rest, STR("localhost"));
	if (!str_starts_with(rest, STR("/")))
		return problem_set(problem, "expected s3://BUCKET[/PREFIX], or file:///FOLDER with "
		                            "the folder's whole path on the server");
	*value = folder_address(rest, arena);
	return true;
}

static bool parse_endpoint(struct str *value, struct arena *arena, struct problem *problem)
{
	char *endpoint = endpoint_normalize(*value, "the address", problem);
	*value = arena_copy(arena, str_from(endpoint));
	free(endpoint);
	return value->data;
}

/* These stand between the slashes of a signature's credential. */
static bool parse_word(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)arena;
	for (size_t i = 0; i < value->size; i++)
		if ((unsigned char)value->data[i] >= 0x80 || strchr(" /,", value->data[i]))
			return problem_set(problem, "expected ASCII with no space, slash or comma");
	return true;
}

static bool parse_secret(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)value, (void)arena, (void)problem;
	return true;
}

static bool parse_file(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)arena;
	return str_starts_with(*value, STR("/")) ||
	       problem_set(problem, "expected the file's whole path on the server");
}

static bool parse_write(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)arena;
	if (is_one_of(*value, "back|write-back"))
		*value = STR("");
	else if (is_one_of(*value, "through|write-through"))
		*value = STR("through");
	else if (is_one_of(*value, "off|read-only"))
		*value = STR("off");
	else
		return problem_set(problem, "expected back, through or off");
	return true;
}

static bool parse_revalidate(struct str *value, struct arena *arena, struct problem *problem)
{
	uint64_t duration_ms = 0;
	if (is_one_of(*value, "never|off")) {
		*value = STR("never");
		return true;
	}
	if (!is_one_of(*value, "always") &&
	    (!units_parse_duration(*value, &duration_ms) || duration_ms > DURATION_MAX_MS))
		return problem_set(problem, "expected a time such as 30s, up to 3650d, or never");
	*value = duration_ms == TIER_REVALIDATE_DEFAULT_MS
	                 ? STR("")
	                 : arena_printf(arena, "%" PRIu64, duration_ms);
	return true;
}

static struct str format_revalidate(struct str stored, struct arena *arena)
{
	uint64_t duration_ms = TIER_REVALIDATE_DEFAULT_MS;
	if (stored.size && !str_to_u64(stored, &duration_ms))
		return stored;
	return duration_ms % 1000 ? arena_printf(arena, "%" PRIu64 "ms", duration_ms)
	                          : arena_printf(arena, "%" PRIu64 "s", duration_ms / 1000);
}

static bool parse_quota(struct str *value, struct arena *arena, struct problem *problem)
{
	uint64_t bytes = 0;
	bool none = is_one_of(*value, "none|off");
	if (!none && (!units_parse_size(*value, &bytes) || bytes > INT64_MAX))
		return problem_set(problem, "expected a size such as 500GiB, or none");
	*value = none ? STR("") : arena_printf(arena, "%" PRIu64, bytes);
	return true;
}

static struct str format_size(struct str stored, struct arena *arena)
{
	uint64_t bytes;
	return str_to_u64(stored, &bytes)
	               ? arena_copy(arena, str_from(units_format_size(bytes).text))
	               : stored;
}

static bool parse_cache(struct str *value, struct arena *arena, struct problem *problem)
{
	uint64_t bytes = 0;
	bool none = is_one_of(*value, "none|off");
	if (!none && (!units_parse_size(*value, &bytes) || bytes < 64 * KIB || bytes > INT64_MAX))
		return problem_set(problem,
		                   "expected a size from 64KiB up, such as 100GiB, or off");
	*value = none ? STR("") : arena_printf(arena, "%" PRIu64, bytes);
	return true;
}

static bool parse_ttl(struct str *value, struct arena *arena, struct problem *problem)
{
	uint64_t duration_ms = 0;
	bool none = is_one_of(*value, "none|never|off");
	if (!none && (!units_parse_duration(*value, &duration_ms) || !duration_ms ||
	              duration_ms > DURATION_MAX_MS))
		return problem_set(problem, "expected a time such as 2h, up to 3650d, or off");
	*value = none ? STR("") : arena_printf(arena, "%" PRIu64, duration_ms);
	return true;
}

static struct str format_ttl(struct str stored, struct arena *arena)
{
	return stored.size ? format_revalidate(stored, arena) : stored;
}

static bool parse_switch(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)arena;
	bool on = is_one_of(*value, "on|true|yes|1");
	if (!on && !is_one_of(*value, "off|false|no|0"))
		return problem_set(problem, "expected on or off");
	*value = on ? STR("on") : STR("");
	return true;
}

static bool parse_keep(struct str *value, struct arena *arena, struct problem *problem)
{
	uint64_t count;
	if (is_one_of(*value, "all|off"))
		*value = is_one_of(*value, "all") ? STR("all") : STR("");
	else if (str_to_u64(*value, &count) && count && count <= checkpoints_kept_max)
		*value = arena_printf(arena, "%" PRIu64, count);
	else
		return problem_set(problem, "expected a number from 1 to %d, all or off",
		                   checkpoints_kept_max);
	return true;
}

static bool parse_marker(struct str *value, struct arena *arena, struct problem *problem)
{
	(void)arena;
	if (value->size > checkpoint_marker_size_max || has(*value, "/") || has(*value, "*") ||
	    str_ends_with(*value, STR(".tmp")))
		return problem_set(problem, "expected the name of one file, such as DONE, with no "
		                            "slash or star and not ending in .tmp");
	return true;
}

static bool parse_grace(struct str *value, struct arena *arena, struct problem *problem)
{
	uint64_t duration_ms;
	if (!units_parse_duration(*value, &duration_ms) || duration_ms > DURATION_MAX_MS)
		return problem_set(problem, "expected a time such as 30s, up to 3650d");
	*value = arena_printf(arena, "%" PRIu64, duration_ms);
	return true;
}

static bool parse_quiet(struct str *value, struct arena *arena, struct problem *problem)
{
	return parse_grace(value, arena, problem) &&
	       (!str_equal(*value, STR("0")) || problem_set(problem, "it must be more than 0"));
}

static const struct bucket_setting settings[] = {
	{"etag", parse_etag, "fast"},
	{"backing", parse_backing},
	{"endpoint", parse_endpoint},
	{"region", parse_word},
	{"access-key", parse_word},
	{"secret-key", parse_secret, .secret = true},
	{"ca-bundle", parse_file},
	{"write", parse_write, "back", .needs_backing = true},
	{"revalidate", parse_revalidate, .format = format_revalidate, .needs_backing = true},
	{"cache", parse_cache, .format = format_size},
	{"ttl", parse_ttl, .format = format_ttl},
	{"quota", parse_quota, .format = format_size},
	{"dedup", parse_switch},
	{"compress", parse_switch},
	{"keep-checkpoints", parse_keep},
	{"checkpoint-marker", parse_marker},
	{"checkpoint-quiet", parse_quiet, .format = format_ttl},
	{"checkpoint-grace", parse_grace, .format = format_ttl},
};

static const struct bucket_setting *find_setting(struct str name, struct problem *problem)
{
	struct spelling_guess guess = {name};
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (spelling_equal(name, str_from(settings[i].name)))
			return &settings[i];
		spelling_consider(&guess, settings[i].name);
	}
	if (name.size > shown_name_size_max)
		name = STR("...");
	problem_set(problem, "unknown bucket setting \"%.*s\"; the nearest known one is \"%s\"",
	            STR_ARG(name), guess.nearest);
	return NULL;
}

static bool check_text(struct str value, struct problem *problem)
{
	if (value.size > value_size_max)
		return problem_set(problem, "it is longer than %d bytes", value_size_max);
	for (size_t i = 0; i < value.size; i++)
		if ((unsigned char)value.data[i] < ' ' || value.data[i] == 0x7f)
			return problem_set(problem, "it holds a line break or control character");
	return true;
}

static bool add_change(struct text *changes, const struct bucket_setting *setting,
                       const json_t *value, struct arena *arena, struct problem *problem)
{
	struct str name = str_from(setting->name), typed = str_trim(admin_text(value));
	if (!json_is_string(value) && !json_is_null(value))
		return problem_set(problem, "%s must be a string or null", setting->name);
	if (pairs_find(text_str(changes), name).data)
		return problem_set(problem, "%s is given twice", setting->name);

	struct str stored = typed.size ? typed : STR("");
	struct problem cause;
	if (!typed.size || (check_text(typed, &cause) && setting->parse(&stored, arena, &cause))) {
		pairs_append(changes, name, stored);
		return true;
	}
	/* A secret may also have been put in the access key's place, or inside an address. */
	if (str_ends_with(name, STR("-key")) || has(typed, "@"))
		return problem_set(problem, "%s is not valid: %s", setting->name, cause.text);
	return problem_set(problem, "%s cannot be \"%.*s\": %s", setting->name,
	                   STR_ARG(str_head(typed, shown_size_max)), cause.text);
}

enum status bucket_settings_parse(json_t *typed, struct arena *arena, struct text *changes,
                                  struct problem *problem)
{
	for (void *at = json_object_iter(typed); at; at = json_object_iter_next(typed, at)) {
		const struct bucket_setting *setting =
			find_setting(str_from(json_object_iter_key(at)), problem);
		if (!setting ||
		    !add_change(changes, setting, json_object_iter_value(at), arena, problem))
			return STATUS_INVALID;
	}
	return STATUS_OK;
}

json_t *bucket_settings_describe(struct str stored, struct arena *arena)
{
	json_t *description = json_object();
	bool backed = pairs_find(stored, STR("backing")).size;
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		const struct bucket_setting *setting = &settings[i];
		if (setting->secret || (setting->needs_backing && !backed))
			continue;
		struct str value = pairs_find(stored, str_from(setting->name));
		if (setting->format)
			value = setting->format(value, arena);
		if (!value.size)
			value = str_from(setting->default_value);
		if (value.size)
			json_object_set_new(description, setting->name, admin_string(value));
	}
	return description;
}
