#pragma once

#include <jansson.h>

#include "base/base.h"

/* As json_sprintf, but never NULL: if the text is not UTF-8, bytes above ASCII become '?'. */
json_t *words_format(const char *format, ...) PRINTF_LIKE(1, 2);
