/* Bytes as text and back. Encoders append to `out`; decoders refuse anything malformed. */
#pragma once

#include "base/text.h"

/* Writes 2 * size lower-case digits and no zero byte. */
void hex_encode(char *out, const void *bytes, size_t size);
void hex_append(struct text *out, const void *bytes, size_t size);
/* True if `text` is exactly `size` bytes in digits of either case. */
bool hex_decode(struct str text, void *out, size_t size);

void base64_append(struct text *out, const void *bytes, size_t size);
/* Writes at most `capacity` bytes. */
bool base64_decode(struct str text, void *out, size_t capacity, size_t *size);

/* Escapes all but A-Z a-z 0-9 - . _ ~ and, with `keep_slash`, '/', in upper-case digits. */
void percent_append(struct text *out, struct str raw, bool keep_slash);
/* `out` has room for text.size bytes. */
bool percent_decode(struct str text, bool plus_is_space, char *out, size_t *size);

/* As the content of an XML element or attribute. */
void xml_append_escaped(struct text *out, struct str raw);
