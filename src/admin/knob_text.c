#include "admin/knob_text.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/spelling.h"
#include "base/units.h"

enum {
	shown_size_max = 64
};

#define X(constant, name, least, initial, most) {least, most},
static const struct {
	uint64_t least, most;
} ranges[] = {KNOBS(X)};
#undef X

static bool has_unit(enum knob which, const char *unit)
{
	return str_ends_with(str_from(knob_name(which)), str_from(unit));
}

static bool is_size(enum knob which)
{
	return has_unit(which, "_bytes") || has_unit(which, "_bytes_per_second");
}

static bool strip(struct str *text, struct str unit)
{
	bool present = text->size > unit.size &&
	               str_equal_nocase(str_skip(*text, text->size - unit.size), unit);
	if (present)
		*text = str_trim(str_head(*text, text->size - unit.size));
	return present;
}

/* A bare number is in the knob's own unit. */
static bool parse_value(enum knob which, struct str text, uint64_t *value)
{
	if (has_unit(which, "_per_second"))
		strip(&text, STR("/s"));
	if (is_size(which))
		return units_parse_size(text, value);
	if (has_unit(which, "_percent"))
		strip(&text, STR("%"));
	bool in_us = has_unit(which, "_us");
	if (!in_us && !has_unit(which, "_ms"))
		return units_parse_count(text, value);
	if (in_us && (strip(&text, STR("us")) || strip(&text, STR("\u00b5s"))))
		return units_parse_count(text, value);
	if (text.size && text.data[text.size - 1] >= '0' && text.data[text.size - 1] <= '9')
		return units_parse_count(text, value);
	/* Durations are read in whole milliseconds, which would round 1.5ms. */
	if (in_us && str_find(text, STR(".")) >= 0)
		return false;
	return units_parse_duration(text, value) &&
	       !(in_us && __builtin_mul_overflow(*value, 1000, value));
}

static struct units_text format_value(enum knob which, uint64_t value)
{
	if (is_size(which))
		return units_format_size(value);
	struct units_text text;
	snprintf(text.text, sizeof(text.text), "%" PRIu64 "%s", value,
	         has_unit(which, "_us")   ? " us"
	         : has_unit(which, "_ms") ? " ms"
	                                  : "");
	return text;
}

bool knob_text_parse(struct str name, struct str text, struct knob_values *knobs,
                     struct problem *problem)
{
	struct spelling_guess guess = {name};
	enum knob which = 0;
	for (; which < knob_count && !spelling_equal(name, str_from(knob_name(which))); which++)
		spelling_consider(&guess, knob_name(which));
	if (which == knob_count)
		return problem_set(problem, "there is no knob \"%.*s\"; the nearest one is %s",
		                   STR_ARG(str_head(str_trim(name), shown_size_max)),
		                   guess.nearest);
	uint64_t value;
	if (!parse_value(which, str_trim(text), &value) || value < ranges[which].least ||
	    value > ranges[which].most)
		return problem_set(problem, "%s takes %s from %s to %s", knob_name(which),
		                   is_size(which) ? "a size" : "a whole number",
		                   format_value(which, ranges[which].least).text,
		                   format_value(which, ranges[which].most).text);
	knobs->given |= UINT64_C(1) << which;
	knobs->values[which] = value;
	return true;
}
