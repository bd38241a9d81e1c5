/* Byte ranges. Pure functions. */
#pragma once

#include "base/str.h"
#include "s3/error.h"

struct s3_range {
	uint64_t offset, size;
};

enum s3_range_result {
	RANGE_IGNORED, /* absent, malformed or several: S3 then sends the whole object */
	RANGE_SELECTED,
	RANGE_UNSATISFIABLE,
};

/* A Range header. `range` is the whole object unless a part of it was selected. */
enum s3_range_result s3_range_parse(struct str header, uint64_t object_size,
                                    struct s3_range *range);

/* x-amz-copy-source-range, which must be "bytes=FIRST-LAST" and lie within the object. */
enum s3_error s3_range_parse_exact(struct str header, uint64_t object_size, struct s3_range *range);
