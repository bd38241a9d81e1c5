#include "monitor/words.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/str.h"

json_t *words_format(const char *format, ...)
{
	char text[2 * PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (char *at = str_is_utf8(str_from(text)) ? NULL : text; at && *at; at++)
		if ((unsigned char)*at >= 0x80)
			*at = '?';
	return json_string(text);
}
