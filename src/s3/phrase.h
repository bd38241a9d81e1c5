/* A short value, such as an ETag or a Content-Range, built on the stack without printf. */
#pragma once

#include "base/str.h"

struct phrase {
	size_t size;
	char data[72];
};

static inline char *phrase_extend(struct phrase *phrase, size_t size)
{
	assert(size <= sizeof(phrase->data) - phrase->size);
	phrase->size += size;
	return phrase->data + phrase->size - size;
}

static inline void phrase_append(struct phrase *phrase, struct str string)
{
	memcpy(phrase_extend(phrase, string.size), string.data, string.size);
}

static inline void phrase_append_u64(struct phrase *phrase, uint64_t value)
{
	size_t digits = 1;
	for (uint64_t rest = value / 10; rest; rest /= 10)
		digits++;
	char *room = phrase_extend(phrase, digits);
	for (; digits; value /= 10)
		room[--digits] = (char)('0' + value % 10);
}

static inline struct str phrase_str(const struct phrase *phrase)
{
	return (struct str){phrase->data, phrase->size};
}
