/* The headers that mean something to S3, sorted out in one pass. Pure functions. */
#pragma once

#include "codec/checksum.h"
#include "http/http.h"
#include "s3/query.h"

/* Searched in order, so the common ones come first. */
/* clang-format off */
#define S3_HTTP_HEADERS(X) \
	X(HOST, "host") \
	X(AUTHORIZATION, "authorization") \
	X(CONTENT_LENGTH, "content-length") \
	X(USER_AGENT, "user-agent") \
	X(RANGE, "range") \
	X(CONTENT_TYPE, "content-type") \
	X(CONTENT_ENCODING, "content-encoding") \
	X(CONTENT_MD5, "content-md5") \
	X(CONTENT_DISPOSITION, "content-disposition") \
	X(CONTENT_LANGUAGE, "content-language") \
	X(CONTENT_RANGE, "content-range") \
	X(CACHE_CONTROL, "cache-control") \
	X(EXPIRES, "expires") \
	X(DATE, "date") \
	X(IF_RANGE, "if-range") \
	X(LEASE, "x-stoker-lease") \
	S3_CONDITION_HEADERS(X, IF, "")

#define S3_AMZ_HEADERS(X) \
	X(AMZ_DATE, "x-amz-date") \
	X(CONTENT_SHA256, "x-amz-content-sha256") \
	X(CHECKSUM_MODE, "x-amz-checksum-mode") \
	X(SDK_CHECKSUM_ALGORITHM, "x-amz-sdk-checksum-algorithm") \
	X(DECODED_CONTENT_LENGTH, "x-amz-decoded-content-length") \
	X(TRAILER, "x-amz-trailer") \
	X(CHECKSUM_ALGORITHM, "x-amz-checksum-algorithm") \
	X(CHECKSUM_TYPE, "x-amz-checksum-type") \
	X(MP_OBJECT_SIZE, "x-amz-mp-object-size") \
	X(TAGGING, "x-amz-tagging") \
	X(METADATA_DIRECTIVE, "x-amz-metadata-directive") \
	X(TAGGING_DIRECTIVE, "x-amz-tagging-directive") \
	X(OBJECT_ATTRIBUTES, "x-amz-object-attributes") \
	X(MAX_PARTS, "x-amz-max-parts") \
	X(PART_NUMBER_MARKER, "x-amz-part-number-marker") \
	X(IF_MATCH_SIZE, "x-amz-if-match-size") \
	X(IF_MATCH_MODIFIED, "x-amz-if-match-last-modified-time") \
	X(IF_MATCH_INITIATED, "x-amz-if-match-initiated-time") \
	X(COPY_SOURCE, "x-amz-copy-source") \
	X(COPY_SOURCE_RANGE, "x-amz-copy-source-range") \
	S3_CONDITION_HEADERS(X, COPY_IF, "x-amz-copy-source-") \
	X(CLIENT_TOKEN, "x-amz-client-token") \
	X(RENAME_SOURCE, "x-amz-rename-source") \
	S3_CONDITION_HEADERS(X, RENAME_IF, "x-amz-rename-source-")

/* Always these four in this order, so that the first stands for the group. */
#define S3_CONDITION_HEADERS(X, group, prefix) \
	X(group##_MATCH, prefix "if-match") \
	X(group##_NONE_MATCH, prefix "if-none-match") \
	X(group##_MODIFIED_SINCE, prefix "if-modified-since") \
	X(group##_UNMODIFIED_SINCE, prefix "if-unmodified-since")
/* clang-format on */

#define X(constant, name) HEADER_##constant,
enum s3_header {
	S3_HTTP_HEADERS(X) S3_AMZ_HEADERS(X) s3_header_count
};
#undef X

#define S3_AMZ_PREFIX STR("x-amz-")
#define S3_METADATA_PREFIX STR("x-amz-meta-")

struct s3_headers {
	struct str known[s3_header_count]; /* STR_NONE if absent; repeats are joined by commas */
	const struct http_header *all;     /* those sent, then those that stand in the query */
	size_t count;
	struct str unsupported; /* the name of one that asks for what is not implemented */
	bool has_metadata;
	unsigned checksum_count; /* of x-amz-checksum-ALGORITHM headers */
	enum checksum_kind checksum_kind;
	struct str checksum;
};

/* Presigners move x-amz-* headers into the query, where they mean the same. */
void s3_headers_collect(const struct http_header *sent, size_t count, const struct s3_query *query,
                        struct arena *arena, struct s3_headers *headers);

struct str s3_header_name(enum s3_header header);

/* The values of all headers with this name, joined by commas. */
struct str s3_headers_join(const struct s3_headers *headers, struct str name, struct arena *arena);

struct str s3_lower_case(struct str string, struct arena *arena);
