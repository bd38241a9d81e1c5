/* A string is a pointer and a length. It owns nothing and need not end in a zero byte. */
#pragma once

#include <string.h>

#include "base/base.h"

struct str {
	const char *data; /* NULL for "absent", which differs from empty */
	size_t size;
};

#define STR(literal) ((struct str){"" literal, sizeof(literal) - 1})
#define STR_INIT(literal)                                                                          \
	{                                                                                          \
		"" literal, sizeof(literal) - 1                                                    \
	}
#define STR_NONE ((struct str){NULL, 0})
/* The two arguments of "%.*s". */
#define STR_ARG(string) (int)(string).size, (string).data ? (string).data : ""

static inline struct str str_from(const char *terminated)
{
	return (struct str){terminated, terminated ? strlen(terminated) : 0};
}

static inline bool str_equal(struct str a, struct str b)
{
	return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

static inline bool str_starts_with(struct str string, struct str prefix)
{
	return string.size >= prefix.size &&
	       (!prefix.size || !memcmp(string.data, prefix.data, prefix.size));
}

/* At most the first `count` bytes, and all but the first `count` bytes. */
static inline struct str str_head(struct str string, size_t count)
{
	return (struct str){string.data, min_u64(count, string.size)};
}

static inline struct str str_skip(struct str string, size_t count)
{
	count = min_u64(count, string.size);
	return (struct str){count ? string.data + count : string.data, string.size - count};
}

bool str_ends_with(struct str string, struct str suffix);
bool str_equal_nocase(struct str a, struct str b); /* ASCII only */
int str_compare(struct str a, struct str b);       /* in byte order */
struct str str_trim(struct str string);            /* of spaces, tabs, CR and LF */

/* The position of the first `needle`, or -1. */
ptrdiff_t str_find(struct str string, struct str needle);

/* Returns what precedes the first `separator` and leaves what follows it, or STR_NONE, in `rest`.
 */
struct str str_cut(struct str *rest, char separator);

/* Decimal digits and nothing else. False on overflow. */
bool str_to_u64(struct str string, uint64_t *value);

bool str_is_utf8(struct str string);

/* A terminated copy on the heap. */
char *str_duplicate(struct str string);
