/* A request's query, decoded. Pure functions; strings point into the query or the arena. */
#pragma once

#include "base/arena.h"
#include "s3/error.h"
#include "sigv4/sigv4.h"

enum {
	s3_query_fields_max = 64
};

/* clang-format off */
#define S3_PARAMETERS(X) \
	X(UPLOAD_ID, "uploadId") \
	X(PART_NUMBER, "partNumber") \
	X(LIST_TYPE, "list-type") \
	X(PREFIX, "prefix") \
	X(DELIMITER, "delimiter") \
	X(ENCODING_TYPE, "encoding-type") \
	X(MAX_KEYS, "max-keys") \
	X(CONTINUATION_TOKEN, "continuation-token") \
	X(START_AFTER, "start-after") \
	X(FETCH_OWNER, "fetch-owner") \
	X(MARKER, "marker") \
	X(KEY_MARKER, "key-marker") \
	X(VERSION_ID_MARKER, "version-id-marker") \
	X(UPLOAD_ID_MARKER, "upload-id-marker") \
	X(MAX_UPLOADS, "max-uploads") \
	X(PART_NUMBER_MARKER, "part-number-marker") \
	X(MAX_PARTS, "max-parts") \
	X(MAX_BUCKETS, "max-buckets") \
	X(BUCKET_REGION, "bucket-region") \
	X(VERSION_ID, "versionId") \
	X(UPLOADS, "uploads") \
	X(DELETE, "delete") \
	X(BATCH, "batch") \
	X(TAGGING, "tagging") \
	X(ATTRIBUTES, "attributes") \
	X(RENAME_OBJECT, "renameObject") \
	X(LOCATION, "location") \
	X(VERSIONING, "versioning") \
	X(VERSIONS, "versions") \
	X(ACL, "acl") \
	X(LIFECYCLE, "lifecycle") \
	X(RESPONSE_CACHE_CONTROL, "response-cache-control") \
	X(RESPONSE_CONTENT_DISPOSITION, "response-content-disposition") \
	X(RESPONSE_CONTENT_ENCODING, "response-content-encoding") \
	X(RESPONSE_CONTENT_LANGUAGE, "response-content-language") \
	X(RESPONSE_CONTENT_TYPE, "response-content-type") \
	X(RESPONSE_EXPIRES, "response-expires") \
	X(ALGORITHM, "X-Amz-Algorithm") \
	X(CREDENTIAL, "X-Amz-Credential") \
	X(DATE, "X-Amz-Date") \
	X(EXPIRES, "X-Amz-Expires") \
	X(SIGNED_HEADERS, "X-Amz-SignedHeaders") \
	X(SIGNATURE, "X-Amz-Signature") \
	X(OLD_ACCESS_KEY, "AWSAccessKeyId") \
	X(OLD_EXPIRES, "Expires") \
	X(OLD_SIGNATURE, "Signature")
/* clang-format on */

#define X(constant, name) PARAMETER_##constant,
enum s3_parameter {
	S3_PARAMETERS(X) s3_parameter_count
};
#undef X

#define PARAMETER_BIT(constant) (UINT64_C(1) << PARAMETER_##constant)

struct s3_query {
	struct str known[s3_parameter_count]; /* STR_NONE if absent */
	uint64_t present;                     /* a bit for each of those */
	struct str unknown; /* the first other name, apart from "x-..." which S3 sets aside */
	const struct sigv4_field *fields; /* what is signed: all but X-Amz-Signature */
	size_t field_count;
};

enum s3_error s3_query_parse(struct str raw, struct arena *arena, struct s3_query *query);

struct str s3_parameter_name(enum s3_parameter parameter);

/* Undoes percent-encoding, and copies only if there is any. */
bool s3_decode(struct str raw, bool plus_is_space, struct arena *arena, struct str *decoded);

/* Takes the first NAME[=VALUE] off `rest`, which is not empty, and decodes it. */
bool s3_query_next(struct str *rest, struct arena *arena, struct sigv4_field *field);
