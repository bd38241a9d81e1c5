#include "s3/error.h"

const struct s3_error_info *s3_error_info(enum s3_error error)
{
#define X(constant, status, code, text) [S3_##constant] = {status, code, text},
	static const struct s3_error_info table[] = {S3_ERRORS(X)};
#undef X
	assert(error != S3_OK && error < COUNT_OF(table));
	return &table[error];
}

enum s3_error s3_error_from(enum status status)
{
	switch (status) {
	case STATUS_OK:
		return S3_OK;
	case STATUS_NOT_FOUND:
	case STATUS_NO_SOURCE:
		return S3_NO_KEY;
	case STATUS_NO_BUCKET:
		return S3_NO_BUCKET;
	case STATUS_NO_UPLOAD:
		return S3_NO_UPLOAD;
	case STATUS_EXISTS:
		return S3_BUCKET_EXISTS;
	case STATUS_NOT_EMPTY:
		return S3_BUCKET_NOT_EMPTY;
	case STATUS_CONDITION_FAILED:
		return S3_PRECONDITION_FAILED;
	case STATUS_INVALID_PART:
		return S3_INVALID_PART;
	case STATUS_PART_TOO_SMALL:
		return S3_PART_TOO_SMALL;
	case STATUS_TOO_LARGE:
		return S3_TOO_LARGE;
	case STATUS_NO_SPACE:
		return S3_NO_SPACE;
	case STATUS_BUSY:
		return S3_BUSY;
	case STATUS_DAMAGED:
		return S3_DAMAGED;
	case STATUS_IO_ERROR:
		return S3_IO_ERROR;
	case STATUS_UNAVAILABLE:
		return S3_BACKING_UNAVAILABLE;
	case STATUS_REFUSED:
		return S3_BACKING_REFUSED;
	case STATUS_CHANGED:
		return S3_BACKING_CHANGED;
	case STATUS_BAD_KEY:
		return S3_UNBACKABLE_KEY;
	case STATUS_READ_ONLY:
		return S3_READ_ONLY;
	case STATUS_OVER_QUOTA:
		return S3_OVER_QUOTA;
	case STATUS_STALE:
		return S3_STALE;
	default:
		return S3_INTERNAL;
	}
}
