/* What a request claims about its signature. Pure functions; strings point into the input. */
#pragma once

#include "s3/query.h"

enum {
	s3_clock_skew_max_s = 15 * 60,
	s3_presigned_lifetime_max_s = 7 * 24 * 60 * 60,
	s3_region_size_max = 64,
};

struct s3_credential {
	struct str access_key;
	struct str day, region; /* of the scope */
	struct str signed_headers, signature;
	uint64_t lifetime_s; /* of a presigned address; 0 for a header */
};

enum s3_error s3_credential_from_header(struct str authorization, struct s3_credential *credential);
enum s3_error s3_credential_from_query(const struct s3_query *query,
                                       struct s3_credential *credential);

enum s3_error s3_credential_check_time(const struct s3_credential *credential, uint64_t signed_ms,
                                       uint64_t now_ms);
