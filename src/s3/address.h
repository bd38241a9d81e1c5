/* Which bucket and key a request names. Pure functions; strings point into the input or arena. */
#pragma once

#include "base/arena.h"
#include "s3/error.h"

/* No key names a bucket, and no bucket names the service. */
struct s3_address {
	struct str bucket, key;
	bool hosted; /* the bucket came from the Host header */
};

/* The path is never normalised: "a//b" and "a/../b" are keys like any other. */
enum s3_error s3_address_parse(struct str host, struct str path, struct str domain,
                               struct arena *arena, struct s3_address *address);

/* x-amz-copy-source: [/]BUCKET/KEY[?versionId=null] */
enum s3_error s3_address_parse_copy_source(struct str value, struct arena *arena,
                                           struct s3_address *address);

/* x-amz-rename-source: [/][BUCKET/]KEY, always within `bucket`. */
enum s3_error s3_address_parse_rename_source(struct str value, struct str bucket,
                                             struct arena *arena, struct str *key);

enum s3_error s3_key_check(struct str key);
bool s3_bucket_name_is_valid(struct str name);

/* Accepts no version at all, and "null". */
enum s3_error s3_version_check(struct str version);
