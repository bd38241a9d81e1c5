/* What a call on the engine can come to. The doors translate these into their protocols. */
#pragma once

#include "base/base.h"

enum status {
	STATUS_OK = 0,
	STATUS_NOT_FOUND, /* no such key or record */
	STATUS_NO_BUCKET,
	STATUS_NO_UPLOAD,
	STATUS_NO_SOURCE, /* the object to copy or rename is gone */
	STATUS_EXISTS,
	STATUS_NOT_EMPTY,
	STATUS_CONDITION_FAILED,
	STATUS_INVALID,        /* an argument that no caller should pass */
	STATUS_INVALID_PART,   /* a listed part is missing, or has another ETag or checksum */
	STATUS_PART_TOO_SMALL, /* a part other than the last is under the minimum */
	STATUS_TOO_LARGE,
	STATUS_TOO_MANY,
	STATUS_NO_SPACE,
	STATUS_BUSY,    /* out of descriptors or memory for now: try again */
	STATUS_DAMAGED, /* stored bytes fail their checksum */
	STATUS_IO_ERROR,
	STATUS_UNAVAILABLE, /* the backing store does not work */
	STATUS_REFUSED,     /* it works, and has turned this down */
	STATUS_CHANGED,     /* it no longer has the version that was being read */
	STATUS_BAD_KEY,     /* it could not hold this key */
	STATUS_READ_ONLY,
	STATUS_OVER_QUOTA,
	STATUS_STALE, /* the file is of an earlier save than its checkpoint's marker */
};

const char *status_text(enum status status);
enum status status_from_errno(int number);

/* Why something could not start or be parsed, as one line for a person. */
struct problem {
	char text[768];
};

/* Returns false, so that a caller can `return problem_set(...)`. */
bool problem_set(struct problem *problem, const char *format, ...) PRINTF_LIKE(2, 3);
