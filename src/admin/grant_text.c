#include "admin/grant_text.h"

#include <ctype.h>

#include "store/store.h"

enum {
	shown_size_max = 200,
	bucket_name_size_min = 3,
};

static bool could_name_bucket(struct str name)
{
	for (size_t i = 0; i < name.size; i++) {
		unsigned char byte = (unsigned char)name.data[i];
		if (!islower(byte) && !isdigit(byte) && byte != '.' && byte != '-')
			return false;
	}
	return name.size >= bucket_name_size_min && name.size <= store_bucket_name_size_max;
}

static bool parse_access(struct str text, bool *write)
{
	*write = str_equal_nocase(text, STR("rw"));
	return *write || str_equal_nocase(text, STR("r")) || str_equal_nocase(text, STR("ro"));
}

static bool holds_another_grant(struct str prefix)
{
	static const char *const joints[] = {":r,", ":rw,", ":r ", ":rw "};
	for (size_t i = 0; i < COUNT_OF(joints); i++)
		if (str_find(prefix, str_from(joints[i])) >= 0)
			return true;
	return false;
}

/* Returns what is wrong, or NULL. The last colon counts, since a prefix may hold others. */
static const char *parse(struct str text, struct grant *grant)
{
	if (str_equal_nocase(str_head(text, 5), STR("s3://")))
		text = str_skip(text, 5);
	const char *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
	struct str place = str_head(text, colon ? (size_t)(colon - text.data) : 0);
	if (!colon || !parse_access(str_trim(str_skip(text, place.size + 1)), &grant->write))
		return "expected BUCKET[/PREFIX]:r or BUCKET[/PREFIX]:rw";

	grant->bucket = str_trim(str_cut(&place, '/'));
	grant->prefix = place.data ? place : STR("");
	if (!str_equal(grant->bucket, STR("*")) && !could_name_bucket(grant->bucket))
		return "the bucket must be * or 3 to 63 lower-case letters, digits, dots and "
		       "dashes";
	if (str_ends_with(grant->prefix, STR("/*")) || str_equal(grant->prefix, STR("*")))
		grant->prefix.size--;
	if (str_find(grant->prefix, STR("*")) >= 0)
		return "a prefix covers every key that starts with it, and takes no *";
	if (holds_another_grant(grant->prefix))
		return "give each grant on its own";
	if (grant->prefix.size > store_key_size_max || !str_is_utf8(grant->prefix))
		return "a prefix is at most 1,024 bytes of UTF-8";
	return NULL;
}

bool grant_parse(struct str text, struct grant *grant, struct problem *problem)
{
	const char *fault = parse(str_trim(text), grant);
	return !fault || problem_set(problem, "bad grant \"%.*s\": %s",
	                             STR_ARG(str_head(text, shown_size_max)), fault);
}

struct str grant_format(const struct grant *grant, struct arena *arena)
{
	return arena_printf(arena, "%.*s%s%.*s:%s", STR_ARG(grant->bucket),
	                    grant->prefix.size ? "/" : "", STR_ARG(grant->prefix),
	                    grant->write ? "rw" : "r");
}

bool grant_parse_class(struct str text, enum sched_class *class, struct problem *problem)
{
	for (int known = 0; known < class_count; known++) {
		*class = (enum sched_class)known;
		if (str_equal_nocase(str_trim(text), str_from(sched_class_name(*class))))
			return true;
	}
	return problem_set(problem, "bad class \"%.*s\": expected serving, training or background",
	                   STR_ARG(str_head(text, shown_size_max)));
}
