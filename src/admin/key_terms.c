#include "admin/key_terms.h"

#include "base/units.h"
#include "sched/tenant.h"

static const struct {
	uint64_t least, most;
	const char *expected;
} ranges[key_term_count] = {
	[KEY_WEIGHT] = {1, tenant_weight_max, "a whole number from 1 to 1,000"},
	[KEY_BYTES_PER_SECOND] = {tenant_bytes_per_second_min, TIB,
                                  "a size from 1KiB to 1TiB, such as 200MB, or none"},
	[KEY_REQUESTS_PER_SECOND] = {1, 1000000000,
                                     "a whole number from 1 to 1,000,000,000, or none"},
};

static bool parse(enum key_term term, struct str text, uint64_t *number)
{
	static const char *const no_limit[] = {"none", "off", "unlimited"};
	text = str_trim(text);
	for (size_t i = 0; i < COUNT_OF(no_limit); i++)
		if (str_equal_nocase(text, str_from(no_limit[i])))
			text = STR("0");
	if (term != KEY_WEIGHT && text.size > 2 &&
	    str_equal_nocase(str_skip(text, text.size - 2), STR("/s")))
		text.size -= 2;
	return term == KEY_BYTES_PER_SECOND ? units_parse_size(text, number)
	                                    : units_parse_count(text, number);
}

bool key_term_read(enum key_term term, const json_t *value, uint64_t *number,
                   struct problem *problem)
{
	*number = (uint64_t)json_integer_value(value);
	struct str text = {json_string_value(value), json_string_length(value)};
	bool read = text.data ? parse(term, text, number)
	                      : json_is_integer(value) || json_is_null(value);
	if (read && *number <= ranges[term].most &&
	    (*number >= ranges[term].least || (!*number && term != KEY_WEIGHT)))
		return true;
	return problem_set(problem, "%s must be %s", key_term_name(term), ranges[term].expected);
}
