#include "bench/option_values.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/units.h"
#include "bench/options.h"

bool option_count(void *field, const struct option_value *value, struct problem *problem)
{
	const struct number_terms *terms = value->terms;
	if (units_parse_count(value->text, field) && number_is_in_range(terms, *(uint64_t *)field))
		return true;
	return problem_set(problem, "expected a number from %" PRIu64 " to %" PRIu64, terms->least,
	                   terms->most);
}

bool option_size(void *field, const struct option_value *value, struct problem *problem)
{
	const struct number_terms *terms = value->terms;
	if (units_parse_size(value->text, field) && number_is_in_range(terms, *(uint64_t *)field))
		return true;
	return problem_set(problem, "expected a size from %s to %s",
	                   units_format_size(terms->least).text,
	                   units_format_size(terms->most).text);
}

bool option_duration(void *field, const struct option_value *value, struct problem *problem)
{
	if (units_parse_duration(value->text, field) &&
	    number_is_in_range(value->terms, *(uint64_t *)field))
		return true;
	return problem_set(problem, "expected a time such as 500ms or 30s, of at most a week");
}

static bool read_fraction(const char *text, uint64_t *value)
{
	char *end;
	double number = strtod(text, &end);
	end += strspn(end, " ");
	if (*end == '/') {
		number /= strtod(end + 1, &end);
	} else if (*end == '%') {
		number /= 100;
		end++;
	}
	if (str_trim(str_from(end)).size || !(number >= 0 && number < 1e9))
		return false;
	*value = (uint64_t)llround(number * scale_one);
	return true;
}

bool option_fraction(void *field, const struct option_value *value, struct problem *problem)
{
	if (read_fraction(arena_copy(value->arena, value->text).data, field) &&
	    number_is_in_range(value->terms, *(uint64_t *)field))
		return true;
	return problem_set(
		problem, "expected a fraction such as 0.02, 2%% or 1/50, above 0 and at most 100");
}

static bool add_choice(const struct number_terms *terms, struct str word, uint64_t *chosen,
                       struct problem *problem)
{
	for (const struct choice *choice = terms->choices; choice->name; choice++)
		if (str_equal_nocase(str_trim(word), str_from(choice->name))) {
			*chosen |= choice->value;
			return true;
		}
	struct text names = {0};
	for (const struct choice *choice = terms->choices; choice->name; choice++) {
		if (names.size)
			text_append(&names, choice[1].name ? STR(", ") : STR(" or "));
		text_append(&names, str_from(choice->name));
	}
	problem_set(problem, "expected %s", text_str(&names).data);
	text_free(&names);
	return false;
}

bool option_choice(void *field, const struct option_value *value, struct problem *problem)
{
	*(uint64_t *)field = 0;
	return add_choice(value->terms, value->text, field, problem);
}

bool option_choices(void *field, const struct option_value *value, struct problem *problem)
{
	*(uint64_t *)field = 0;
	for (struct str rest = value->text; rest.data;)
		if (!add_choice(value->terms, str_cut(&rest, ','), field, problem))
			return false;
	return true;
}
