/* Text as people and their editors write it. Results point into the input or live in `arena`. */
#pragma once

#include "base/arena.h"

/* Up to one byte more than `size_max`. "-" is the standard input. Returns an errno, or 0. */
int typed_read_file(const char *path, size_t size_max, struct arena *arena, struct str *content);

/*
 * As UTF-8 with plain line ends, spaces and quotes, and no byte order mark. Takes UTF-16 with a
 * mark too. False if it is no text.
 */
bool typed_normalize(struct str raw, struct arena *arena, struct str *text);

/* The position of the first of `wanted` outside quotes, or the size. Quotes open only a word. */
size_t typed_find(struct str text, const char *wanted);

/* Without a comment that starts with '#' or ';' at the start or after a space. */
struct str typed_strip_comment(struct str text);

/* Without the spaces and one pair of quotes around it. False if the quotes do not pair up. */
bool typed_unquote(struct str text, struct str *bare);
