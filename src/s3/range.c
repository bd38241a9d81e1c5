#include "s3/range.h"

static bool split(struct str header, struct str *first, struct str *last)
{
	if (!str_equal_nocase(str_trim(str_cut(&header, '=')), STR("bytes")))
		return false;
	*first = str_trim(str_cut(&header, '-'));
	*last = str_trim(header);
	return header.data != NULL;
}

/* A position too large to count lies past the end of any object. */
static bool parse_position(struct str digits, uint64_t *position)
{
	for (size_t i = 0; i < digits.size; i++)
		if (digits.data[i] < '0' || digits.data[i] > '9')
			return false;
	if (!str_to_u64(digits, position))
		*position = UINT64_MAX;
	return digits.size > 0;
}

static enum s3_range_result select_suffix(struct str digits, struct s3_range *range)
{
	uint64_t size;
	if (!parse_position(digits, &size))
		return RANGE_IGNORED;
	if (!size)
		return RANGE_UNSATISFIABLE;
	if (!range->size)
		return RANGE_IGNORED; /* no Content-Range can describe nothing */
	size = min_u64(size, range->size);
	*range = (struct s3_range){range->size - size, size};
	return RANGE_SELECTED;
}

enum s3_range_result s3_range_parse(struct str header, uint64_t object_size, struct s3_range *range)
{
	*range = (struct s3_range){0, object_size};
	struct str first_text, last_text;
	if (!header.size || !split(header, &first_text, &last_text))
		return RANGE_IGNORED;
	if (!first_text.size)
		return select_suffix(last_text, range);

	uint64_t first, last = UINT64_MAX;
	if (!parse_position(first_text, &first) ||
	    (last_text.size && !parse_position(last_text, &last)) || last < first)
		return RANGE_IGNORED;
	if (first >= object_size)
		return RANGE_UNSATISFIABLE;
	*range = (struct s3_range){first, min_u64(last, object_size - 1) - first + 1};
	return RANGE_SELECTED;
}

enum s3_error s3_range_parse_exact(struct str header, uint64_t object_size, struct s3_range *range)
{
	struct str first_text, last_text;
	uint64_t first, last;
	if (!split(header, &first_text, &last_text) || !parse_position(first_text, &first) ||
	    !parse_position(last_text, &last) || last < first)
		return S3_BAD_ARGUMENT;
	if (last >= object_size)
		return S3_BAD_COPY_RANGE;
	*range = (struct s3_range){first, last - first + 1};
	return S3_OK;
}
