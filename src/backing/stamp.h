/*
 * What a backing store would forget of an object: the ETag, time, checksum and tags that its client
 * saw. The stamp is stored beside the bytes, so every later Stoker must read it. It is printable
 * ASCII without spaces:
 *
 *   1;SIZE;TIME;ETAG;CHECKSUM;TAGS
 *
 *   SIZE, TIME  decimal: bytes, and milliseconds since 1970
 *   ETAG        32 hex digits, and "-N" unless they are the MD5
 *   CHECKSUM    empty, or crc32, crc32c, crc64nvme, sha1, sha256 or md5, a colon, and hex digits
 *   TAGS        empty, or percent-encoded KEY=VALUE joined by "&"
 *
 * A reader skips further fields; the seventh is the back end's own. Only a change that a reader
 * must not skip takes a new first number.
 */
#pragma once

#include "backing/backing.h"
#include "base/text.h"

enum {
	stamp_tags_size_max = 32 * 1024 /* as pairs */
};

/* Appends to `out`. */
void stamp_encode(struct text *out, const struct backing_object *object);

/*
 * Sets `stamped`, `etag`, `modified_ms`, `checksum` and `tags`, which live in the arena. False,
 * with the object unchanged, if the stamp is malformed or is for another size than object->size.
 */
bool stamp_decode(struct str stamp, struct arena *arena, struct backing_object *object);
