/* A string that grows on the heap. A zeroed one is empty; after any append it ends in a zero byte.
 */
#pragma once

#include "base/str.h"

struct text {
	char *data;
	size_t size, capacity;
};

/* Grows by `size` bytes and returns them, to be filled. */
char *text_extend(struct text *text, size_t size) __attribute__((returns_nonnull));

void text_append(struct text *text, struct str string);
void text_set(struct text *text, struct str string); /* which must lie elsewhere */
void text_append_char(struct text *text, char byte);
void text_append_u64(struct text *text, uint64_t value);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_free(struct text *text);

static inline struct str text_str(const struct text *text)
{
	return (struct str){text->data ? text->data : "", text->size};
}
