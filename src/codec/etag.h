/* An object's ETag, as it is kept. */
#pragma once

#include "base/str.h"

enum {
	etag_size = 16
};

/* Shown as 32 hex digits, and "-N" unless `parts` is 0, which promises that it is the MD5. */
struct etag {
	uint8_t bytes[etag_size];
	uint16_t parts;
};

static inline bool etag_equal(const struct etag *a, const struct etag *b)
{
	return a->parts == b->parts && !memcmp(a->bytes, b->bytes, etag_size);
}

/* With or without quotes. */
bool etag_parse(struct str text, struct etag *etag);

/* For another store's name of a version: the ETag that it spells, or else a hash of it and "-1". */
struct etag etag_of_version(struct str version);
