/* How a failure travels: in a struct, between threads, and at last to the caller's `stoker_error`.
 */
#pragma once

#include "base/status.h"
#include "stoker.h"

struct failure {
	enum stoker_code code;
	struct problem problem;
};

/* Returns false, so that a caller can `return failure_set(...)`. */
bool failure_set(struct failure *failure, enum stoker_code code, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* What a public call returns. Keeps the words for this thread. */
int failure_publish(const struct failure *failure);
