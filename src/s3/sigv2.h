/*
 * Signature Version 2 in a presigned address, which boto3 makes by default. It covers only some of
 * a query, and joins what it covers without escapes, so whatever it would leave open is refused.
 * Pure functions; strings point into the input or the arena.
 */
#pragma once

#include "s3/address.h"
#include "s3/headers.h"

struct s3_sigv2 {
	struct str access_key, signature;
	uint64_t expires_s; /* since 1970 */
	struct str signed_text;
	/* The call as signed: without the credential, and with a header and its copy as one. */
	struct s3_query query;
	struct s3_headers headers;
	struct str culprit; /* what an error names, if anything */
};

enum s3_error s3_sigv2_read(const struct http_request *http, const struct s3_query *query,
                            const struct s3_address *address, struct s3_sigv2 *claim);

enum s3_error s3_sigv2_check_time(const struct s3_sigv2 *claim, uint64_t now_ms);

/* In constant time. */
bool s3_sigv2_matches(const struct s3_sigv2 *claim, struct str secret);
