#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	struct_size_max = 4096
};

static _Thread_local struct problem last_problem;

bool failure_set(struct failure *failure, enum stoker_code code, const char *format, ...)
{
	struct problem problem; /* an argument may be the failure's own words */
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem.text, sizeof(problem.text), format, arguments);
	va_end(arguments);
	for (char *at = problem.text; *at; at++)
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			*at = ' ';
	*failure = (struct failure){code, problem};
	return false;
}

static enum stoker_code code_of(const struct s3client_error *error)
{
	if (!strcmp(error->code, "QuotaExceeded") || error->status == 507)
		return STOKER_NO_SPACE;
	switch (error->status) {
	case 0:
	case 429:
	case 502:
	case 503:
	case 504:
		return STOKER_UNAVAILABLE;
	case 400:
		return STOKER_INVALID;
	case 401:
	case 403:
		return STOKER_DENIED;
	case 404:
		return STOKER_NOT_FOUND;
	case 412:
		return STOKER_CHANGED;
	case 501:
		return STOKER_UNSUPPORTED;
	default:
		return STOKER_FAILED;
	}
}

bool failure_from_s3(struct failure *failure, const struct s3client *s3)
{
	const struct s3client_error *error = s3client_error(s3);
	return failure_set(failure, code_of(error), "%s", error->problem.text);
}

bool failure_no_memory(struct failure *failure)
{
	return failure_set(failure, STOKER_NO_MEMORY, "out of memory");
}

bool failure_check_device(struct failure *failure, enum status status)
{
	enum stoker_code code = status == STATUS_INVALID   ? STOKER_INVALID
	                        : status == STATUS_DAMAGED ? STOKER_DAMAGED
	                        : status == STATUS_BUSY    ? STOKER_NO_MEMORY
	                                                   : STOKER_DEVICE;
	return !status || failure_set(failure, code, "%s", failure->problem.text);
}

bool failure_check_flags(struct failure *failure, uint32_t flags, uint32_t allowed)
{
	return !(flags & ~allowed) ||
	       failure_set(failure, STOKER_INVALID, "this call does not take the flags 0x%x",
	                   flags & ~allowed);
}

/* A program built for a later release may pass more, as long as it asks for nothing by it. */
bool failure_check_struct(struct failure *failure, const char *name, const void *given, size_t size)
{
	uint32_t given_size = given ? *(const uint32_t *)given : (uint32_t)size;
	if (given_size < size || given_size > struct_size_max)
		return failure_set(failure, STOKER_INVALID,
		                   "set struct_size to sizeof(struct %s): it is %u", name,
		                   given_size);
	for (size_t i = size; i < given_size; i++)
		if (((const char *)given)[i])
			return failure_set(failure, STOKER_INVALID,
			                   "struct %s sets a field that libstoker " STOKER_VERSION
			                   " lacks",
			                   name);
	return true;
}

int failure_publish_null(const char *names)
{
	struct failure failure;
	failure_set(&failure, STOKER_INVALID, "%s is NULL", names);
	return failure_publish(&failure);
}

int failure_publish(const struct failure *failure)
{
	if (failure->code)
		last_problem = failure->problem;
	return failure->code;
}

const char *stoker_error(void)
{
	return last_problem.text;
}

const char *stoker_version(void)
{
	return STOKER_VERSION;
}

void stoker_free(void *memory)
{
	free(memory);
}
