/* A query: nothing is acted on that the signature does not cover, and escaping changes nothing. */
#include "codec/encoding.h"
#include "fuzz.h"
#include "s3/query.h"

static bool is_signed(const struct s3_query *query, struct str name, struct str value)
{
	for (size_t i = 0; i < query->field_count; i++)
		if (str_equal(query->fields[i].name, name) &&
		    str_equal(query->fields[i].value, value))
			return true;
	return false;
}

static struct str write_fields(const struct s3_query *query)
{
	struct text *out = fuzz_text();
	for (size_t i = 0; i < query->field_count; i++) {
		text_append(out, i ? STR("&") : STR(""));
		percent_append(out, query->fields[i].name, false);
		text_append_char(out, '=');
		percent_append(out, query->fields[i].value, false);
	}
	return text_str(out);
}

void fuzz_one(struct str input, struct arena *arena)
{
	struct text *escaped = fuzz_text();
	struct str decoded;
	percent_append(escaped, input, input.size % 2);
	assert(s3_decode(text_str(escaped), true, arena, &decoded) && str_equal(decoded, input));

	struct s3_query query, again;
	if (s3_query_parse(input, arena, &query))
		return;
	assert(query.field_count <= s3_query_fields_max);
	for (enum s3_parameter which = 0; which < s3_parameter_count; which++) {
		bool present = query.present >> which & 1;
		assert(present == (query.known[which].data != NULL));
		assert(is_signed(&query, s3_parameter_name(which), query.known[which]) ==
		       (present && which != PARAMETER_SIGNATURE));
	}
	struct str written = write_fields(&query);
	assert(!s3_query_parse(fuzz_isolate(written), arena, &again));
	assert(again.present == (query.present & ~PARAMETER_BIT(SIGNATURE)));
	assert(str_equal(again.unknown, query.unknown) && str_equal(write_fields(&again), written));
}
