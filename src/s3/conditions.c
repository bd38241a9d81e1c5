#include "s3/conditions.h"

#include "codec/date.h"
#include "s3/checksums.h"

bool s3_time_parse(struct str text, uint64_t *time_s)
{
	uint64_t time_ms;
	if (!text.size || (!date_parse_http(text, &time_ms) && !date_parse_iso(text, &time_ms)))
		return false;
	*time_s = time_ms / 1000;
	return true;
}

/* HTTP says to ignore a date that cannot be read. */
static uint64_t optional_time_s(struct str text)
{
	uint64_t time_s;
	return s3_time_parse(text, &time_s) ? time_s : S3_UNSET;
}

struct s3_conditions s3_conditions_from(const struct s3_headers *headers, enum s3_header group)
{
	const struct str *values = &headers->known[group];
	struct s3_conditions conditions = S3_NO_CONDITIONS;
	conditions.match = values[0];
	conditions.none_match = values[1];
	conditions.modified_since_s = optional_time_s(values[2]);
	conditions.unmodified_since_s = optional_time_s(values[3]);
	return conditions;
}

struct s3_conditions s3_conditions_for_write(const struct s3_headers *headers)
{
	struct s3_conditions conditions = s3_conditions_from(headers, HEADER_IF_MATCH);
	conditions.modified_since_s = S3_UNSET;
	return conditions;
}

static bool names_etag(struct str text, const struct object_info *object)
{
	struct etag named;
	return etag_parse(text, &named) &&
	       (etag_equal(&named, &object->etag) ||
	        (object->has_alias && etag_equal(&named, &object->alias)));
}

static bool list_matches(struct str list, const struct object_info *object, bool weakly)
{
	while (list.size) {
		struct str item = str_trim(str_cut(&list, ','));
		if (weakly && str_starts_with(item, STR("W/")))
			item = str_skip(item, 2);
		if (str_equal(item, STR("*")) || str_equal(item, STR("\"*\"")) ||
		    names_etag(item, object))
			return true;
	}
	return false;
}

enum s3_verdict s3_conditions_judge(const struct s3_conditions *conditions,
                                    const struct object_info *object)
{
	if (!object) {
		if (conditions->match.data)
			return VERDICT_MISSING;
		return conditions->modified_since_s == S3_UNSET ? VERDICT_HOLDS : VERDICT_FAILS;
	}
	uint64_t modified_s = object->modified_ms / 1000;
	if ((conditions->size != S3_UNSET && conditions->size != object->size) ||
	    (conditions->modified_at_s != S3_UNSET && conditions->modified_at_s != modified_s))
		return VERDICT_FAILS;

	/* An ETag is more exact than a date, so it overrules the date beside it. */
	if (conditions->match.data ? !list_matches(conditions->match, object, false)
	                           : modified_s > conditions->unmodified_since_s)
		return VERDICT_FAILS;
	if (conditions->none_match.data ? list_matches(conditions->none_match, object, true)
	                                : conditions->modified_since_s != S3_UNSET &&
	                                          modified_s <= conditions->modified_since_s)
		return VERDICT_NOT_MODIFIED;
	return VERDICT_HOLDS;
}

static enum status check_write(const struct object_info *current, const void *conditions)
{
	enum s3_verdict verdict = s3_conditions_judge(conditions, current);
	if (verdict == VERDICT_HOLDS)
		return STATUS_OK;
	return verdict == VERDICT_MISSING ? STATUS_NOT_FOUND : STATUS_CONDITION_FAILED;
}

static enum status check_delete(const struct object_info *current, const void *conditions)
{
	return current ? check_write(current, conditions) : STATUS_OK;
}

static bool any_is_set(const struct s3_conditions *conditions)
{
	return conditions->match.data || conditions->none_match.data ||
	       (conditions->modified_since_s & conditions->unmodified_since_s &
	        conditions->modified_at_s & conditions->size) != S3_UNSET;
}

struct condition s3_condition(const struct s3_conditions *conditions)
{
	return (struct condition){any_is_set(conditions) ? check_write : NULL, conditions};
}

struct condition s3_delete_condition(const struct s3_conditions *conditions)
{
	return (struct condition){any_is_set(conditions) ? check_delete : NULL, conditions};
}

bool s3_if_range_holds(struct str header, const struct object_info *object)
{
	return !header.data || names_etag(header, object) ||
	       optional_time_s(header) == object->modified_ms / 1000;
}
