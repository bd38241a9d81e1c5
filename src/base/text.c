#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char *text_extend(struct text *text, size_t size)
{
	if (!text->data || text->capacity - text->size <= size) {
		text->capacity = max_u64(max_u64(text->capacity * 2, 256), text->size + size + 1);
		text->data = must_realloc(text->data, text->capacity);
	}
	text->size += size;
	text->data[text->size] = 0;
	return text->data + text->size - size;
}

void text_append(struct text *text, struct str string)
{
	char *room = text_extend(text, string.size);
	if (string.size)
		memcpy(room, string.data, string.size);
}

void text_set(struct text *text, struct str string)
{
	text->size = 0;
	text_append(text, string);
}

void text_append_char(struct text *text, char byte)
{
	*text_extend(text, 1) = byte;
}

void text_append_u64(struct text *text, uint64_t value)
{
	char digits[20];
	size_t first = sizeof(digits);
	do
		digits[--first] = (char)('0' + value % 10);
	while (value /= 10);
	text_append(text, (struct str){digits + first, sizeof(digits) - first});
}

void text_printf(struct text *text, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int size = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	assert(size >= 0);

	char *room = text_extend(text, (size_t)size);
	va_start(arguments, format);
	vsnprintf(room, (size_t)size + 1, format, arguments);
	va_end(arguments);
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){0};
}
