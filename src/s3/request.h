/* One S3 request, on the stack of its connection's fiber, and what all handlers do with it. */
#pragma once

#include "s3/address.h"
#include "s3/budget.h"
#include "s3/headers.h"
#include "s3/s3.h"
#include "store/object.h"

#define S3_DEFAULT_REGION STR("us-east-1")

/* What a verified signature leaves for the payload's. */
struct s3_signing {
	struct sigv4_key key;
	struct sigv4_scope scope;
	struct sigv4_signature signature;
};

struct s3_request {
	const struct s3_service *service;
	struct store *store;
	struct tier *tier;
	struct http_request *http;
	struct arena *arena;
	uint64_t id;

	struct s3_query query;
	struct s3_headers headers;
	struct s3_address address;
	struct identity identity;
	struct s3_signing signing;
	struct bucket bucket;
	struct object_name name; /* `bucket` and the address's key */

	struct str culprit;   /* what an error's message goes on to name */
	uint64_t object_size; /* for S3_BAD_RANGE */

	/* Freed when the request ends. */
	struct text answer, entries;
	struct s3_holdings holdings;
};

/* For an answer that the bucket's backing store may have a part in. */
enum s3_budget s3_answer_budget(const struct s3_request *request);

/* Whether the request's key can be written, as far as its bucket's backing store is concerned. */
yields enum s3_error s3_check_target(struct s3_request *request);

static inline struct str s3_header(const struct s3_request *request, enum s3_header header)
{
	return request->headers.known[header];
}

static inline struct str s3_parameter(const struct s3_request *request, enum s3_parameter parameter)
{
	return request->query.known[parameter];
}

/* Returns `error`, and has its message name `culprit`, which must last as long as the request. */
static inline enum s3_error s3_blame(struct s3_request *request, enum s3_error error,
                                     struct str culprit)
{
	if (error)
		request->culprit = culprit;
	return error;
}

static inline enum s3_error s3_bad_header(struct s3_request *request, enum s3_header header)
{
	return s3_blame(request, S3_BAD_ARGUMENT, s3_header_name(header));
}

static inline enum s3_error s3_bad_parameter(struct s3_request *request,
                                             enum s3_parameter parameter)
{
	return s3_blame(request, S3_BAD_ARGUMENT, s3_parameter_name(parameter));
}

/* Each leaves `number` alone if the request does not have it. */
enum s3_error s3_header_number(struct s3_request *request, enum s3_header header, uint64_t *number);
enum s3_error s3_parameter_number(struct s3_request *request, enum s3_parameter parameter,
                                  uint64_t *number);

enum s3_error s3_part_number(const struct s3_request *request, uint32_t *number);
enum s3_error s3_upload_id(const struct s3_request *request, uint64_t *id);

/* x-amz-checksum-algorithm, or CHECKSUM_NONE. */
enum s3_error s3_checksum_wanted(struct s3_request *request, enum checksum_kind *kind);

enum s3_error s3_find_bucket(struct s3_request *request, struct str name, struct bucket *bucket);
bool s3_bucket_wants_md5(const struct bucket *bucket);

/* A bucket is in whichever region the client signed for. */
struct str s3_region(const struct s3_request *request);

/* Waits for room in a budget, which the request then holds until it ends. */
yields enum s3_error s3_reserve(struct s3_request *request, enum s3_budget budget, size_t bytes);

/* Verifies the signature and fills in `identity` and `signing`. */
enum s3_error s3_authenticate(struct s3_request *request);

/* Checks the grants, finds the bucket and runs the call's handler. */
yields enum s3_error s3_route(struct s3_request *request);
bool s3_route_exists(const struct s3_request *request);
