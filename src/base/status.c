#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

const char *status_text(enum status status)
{
	static const char *const texts[] = {
		[STATUS_OK] = "done",
		[STATUS_NOT_FOUND] = "not found",
		[STATUS_NO_BUCKET] = "no such bucket",
		[STATUS_NO_UPLOAD] = "no such upload",
		[STATUS_NO_SOURCE] = "the source is gone",
		[STATUS_EXISTS] = "it exists already",
		[STATUS_NOT_EMPTY] = "it is not empty",
		[STATUS_CONDITION_FAILED] = "a condition does not hold",
		[STATUS_INVALID] = "invalid argument",
		[STATUS_INVALID_PART] = "a part is missing or differs",
		[STATUS_PART_TOO_SMALL] = "a part is too small",
		[STATUS_TOO_LARGE] = "too large",
		[STATUS_TOO_MANY] = "too many",
		[STATUS_NO_SPACE] = "no space left on the drives",
		[STATUS_BUSY] = "out of descriptors or memory",
		[STATUS_DAMAGED] = "stored bytes are damaged",
		[STATUS_IO_ERROR] = "input/output error",
		[STATUS_UNAVAILABLE] = "the backing store is unavailable",
		[STATUS_REFUSED] = "the backing store refused it",
		[STATUS_CHANGED] = "it was changed in the backing store",
		[STATUS_BAD_KEY] = "the backing store cannot hold this key",
		[STATUS_READ_ONLY] = "the bucket is read-only",
		[STATUS_OVER_QUOTA] = "the bucket's quota is used up",
		[STATUS_STALE] = "the file is of an earlier save than its checkpoint's marker",
	};
	assert(status < COUNT_OF(texts) && texts[status]);
	return texts[status];
}

enum status status_from_errno(int number)
{
	switch (number) {
	case 0:
		return STATUS_OK;
	case ENOENT:
		return STATUS_NOT_FOUND;
	case ENOSPC:
	case EDQUOT:
		return STATUS_NO_SPACE;
	case EMFILE:
	case ENFILE:
	case ENOMEM:
		return STATUS_BUSY;
	default:
		return STATUS_IO_ERROR;
	}
}

bool problem_set(struct problem *problem, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem->text, sizeof(problem->text), format, arguments);
	va_end(arguments);
	return false;
}
