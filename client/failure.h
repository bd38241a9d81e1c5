/* How a failure travels: in a struct, between threads, and at last to the caller's `stoker_error`.
 */
#pragma once

#include "base/status.h"
#include "s3client/s3client.h"
#include "stoker.h"

struct failure {
	enum stoker_code code;
	struct problem problem;
};

/* Returns false, so that a caller can `return failure_set(...)`. */
bool failure_set(struct failure *failure, enum stoker_code code, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* These return false too. The first is for the last call of `s3`. */
bool failure_from_s3(struct failure *failure, const struct s3client *s3);
bool failure_no_memory(struct failure *failure);

/* For a result of device/device.h, whose words are in `failure` already. True for STATUS_OK. */
bool failure_check_device(struct failure *failure, enum status status);

/* For a call's `flags`, and for a struct that begins with its size. */
bool failure_check_flags(struct failure *failure, uint32_t flags, uint32_t allowed);
bool failure_check_struct(struct failure *failure, const char *name, const void *given,
                          size_t size);

/* What a public call returns. Keeps the words for this thread. */
int failure_publish(const struct failure *failure);

/* Says that one of these arguments is NULL, and publishes that. */
int failure_publish_null(const char *names);
