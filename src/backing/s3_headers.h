/*
 * An object's attributes as S3 headers, and back. Pure functions. Two names are Stoker's, and what
 * they hold is stored data:
 *
 *   x-amz-meta-stoker          The stamp. Its seventh field is random, and tells one put from all
 *                              others.
 *   x-amz-meta-stoker-headers  Percent-encoded NAME=VALUE joined by "&", for the headers that
 * stores refuse or alter. Each is also sent in the nearest form that they take, unless it has one
 * of these two names or there are too many.
 */
#pragma once

#include "backing/backing.h"
#include "s3client/s3client.h"

#define REMOTE_STAMP_HEADER STR("x-amz-meta-stoker")

enum {
	/* Garage takes 100 in a request, of which the protocol needs some. */
	remote_plain_headers_max = 80,
	remote_headers_size_max = 32 * 1024, /* as pairs; further ones are not read */
};

struct remote_headers {
	struct sigv4_field fields[s3client_headers_max];
	size_t count;
	struct str stamp; /* or STR_NONE */
};

/* Without `stamped`, false if that would lose tags or a whole header. */
bool remote_headers_write(struct remote_headers *out, const struct backing_object *object,
                          bool stamped, struct arena *arena);

/* Fills in an object that has its size, from an answer's headers as pairs. False without an ETag.
 */
bool remote_headers_read(struct str answer, struct arena *arena, struct backing_object *object);

/* An ETag as a version; STR_NONE if it is empty, too long or unprintable. */
struct str remote_version(struct str etag, struct arena *arena);
