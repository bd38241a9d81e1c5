#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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
