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

/* Whether percent-encoding leaves this byte as it is. */
static inline bool percent_is_unreserved(char byte)
{
	return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
	       (byte >= '0' && byte <= '9') || byte == '-' || byte == '.' || byte == '_' ||
	       byte == '~';
}

/* Escapes all but A-Z a-z 0-9 - . _ ~ and, with `keep_slash`, '/', in upper-case digits. */
void percent_append(struct text *out, struct str raw, bool keep_slash);
/* `out` has room for text.size bytes. */
bool percent_decode(struct str text, bool plus_is_space, char *out, size_t *size);

/* Whether it is UTF-8, with only the characters that XML 1.0 allows. */
bool xml_can_hold(struct str raw);

/*
 * As the content of an XML element or attribute. Bytes that are not UTF-8 become U+FFFD. Control
 * characters become references, as in S3: an XML 1.0 parser refuses most of those, which tells a
 * client to ask for encoding-type=url, where a substitute would name another key.
 */
void xml_append_escaped(struct text *out, struct str raw);

/* The same for messages, which must always parse: what XML 1.0 cannot hold becomes U+FFFD. */
void xml_append_readable(struct text *out, struct str raw);
