/* Preconditions, after RFC 9110. Pure functions, so the commit thread may call them. */
#pragma once

#include "s3/headers.h"
#include "store/object.h"

#define S3_UNSET UINT64_MAX

struct s3_conditions {
	struct str match, none_match; /* lists of ETags, or "*"; STR_NONE if unset */
	uint64_t modified_since_s, unmodified_since_s; /* this and all below may be S3_UNSET */
	uint64_t modified_at_s, size;
};

#define S3_NO_CONDITIONS                                                                           \
	((struct s3_conditions){STR_NONE, STR_NONE, S3_UNSET, S3_UNSET, S3_UNSET, S3_UNSET})

enum s3_verdict {
	VERDICT_HOLDS,
	VERDICT_FAILS,
	VERDICT_NOT_MODIFIED, /* a failure that a GET or HEAD answers with 304 */
	VERDICT_MISSING,      /* If-Match, and there is no object */
};

/* `group` is HEADER_IF_MATCH, HEADER_COPY_IF_MATCH or HEADER_RENAME_IF_MATCH. */
struct s3_conditions s3_conditions_from(const struct s3_headers *headers, enum s3_header group);

/* Without If-Modified-Since, which HTTP defines only for reads. */
struct s3_conditions s3_conditions_for_write(const struct s3_headers *headers);

/* `object` is NULL if there is none. */
enum s3_verdict s3_conditions_judge(const struct s3_conditions *conditions,
                                    const struct object_info *object);

/* For the store to decide at the commit. `conditions` must outlive the result. */
struct condition s3_condition(const struct s3_conditions *conditions);
/* The same, but a missing object is as good as deleted. */
struct condition s3_delete_condition(const struct s3_conditions *conditions);

/* Whether an If-Range header, if there is one, still describes the object. */
bool s3_if_range_holds(struct str header, const struct object_info *object);

/* A date in HTTP's form or ISO 8601. */
bool s3_time_parse(struct str text, uint64_t *time_s);
