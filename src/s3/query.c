#include "s3/query.h"

#include "codec/encoding.h"

#define X(constant, name) STR_INIT(name),
static const struct str parameter_names[] = {S3_PARAMETERS(X)};
#undef X

struct str s3_parameter_name(enum s3_parameter parameter)
{
	return parameter_names[parameter];
}

bool s3_decode(struct str raw, bool plus_is_space, struct arena *arena, struct str *decoded)
{
	if (!raw.size) {
		*decoded = STR("");
		return true;
	}
	if (!memchr(raw.data, '%', raw.size) &&
	    !(plus_is_space && memchr(raw.data, '+', raw.size))) {
		*decoded = raw;
		return true;
	}
	char *room = arena_allocate(arena, raw.size);
	decoded->data = room;
	return percent_decode(raw, plus_is_space, room, &decoded->size);
}

bool s3_query_next(struct str *rest, struct arena *arena, struct sigv4_field *field)
{
	struct str value = str_cut(rest, '&');
	struct str name = str_cut(&value, '=');
	return s3_decode(name, true, arena, &field->name) &&
	       s3_decode(value, true, arena, &field->value);
}

static enum s3_error classify(struct s3_query *query, struct sigv4_field field)
{
	for (size_t i = 0; i < s3_parameter_count; i++) {
		if (!str_equal(field.name, parameter_names[i]))
			continue;
		if (query->known[i].data && !str_equal(query->known[i], field.value))
			return S3_REPEATED_PARAMETER;
		query->known[i] = field.value;
		query->present |= UINT64_C(1) << i;
		return S3_OK;
	}
	if (!query->unknown.data && !str_equal_nocase(str_head(field.name, 2), STR("x-")))
		query->unknown = field.name;
	return S3_OK;
}

enum s3_error s3_query_parse(struct str raw, struct arena *arena, struct s3_query *query)
{
	*query = (struct s3_query){0};
	if (!raw.size)
		return S3_OK;

	size_t capacity = 1;
	for (size_t i = 0; i < raw.size; i++)
		capacity += raw.data[i] == '&';
	if (capacity > s3_query_fields_max)
		return S3_TOO_MANY_PARAMETERS;
	struct sigv4_field *fields = arena_allocate(arena, capacity * sizeof(*fields));
	query->fields = fields;

	while (raw.size) {
		struct sigv4_field field;
		if (!s3_query_next(&raw, arena, &field))
			return S3_BAD_URI;
		if (!field.name.size && !field.value.size)
			continue;
		enum s3_error error = classify(query, field);
		if (error)
			return error;
		if (!str_equal(field.name, parameter_names[PARAMETER_SIGNATURE]))
			fields[query->field_count++] = field;
	}
	return S3_OK;
}
