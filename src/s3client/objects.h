/*
 * S3's calls on buckets, objects and multipart uploads, over s3client_send and with its rules. The
 * strings of a listing may be passed to the very next call.
 */
#pragma once

#include "s3client/s3client.h"

enum {
	s3client_page_size_max = 1000, /* of a listing, and of a batch of deletes */
	s3client_parts_max = 10000,
	s3client_etag_size_max = 127,
};

struct s3client_name {
	struct str bucket, key;
};

struct s3client_etag {
	char text[s3client_etag_size_max + 1]; /* with its quotes; empty if the server sent none */
};

struct s3client_object {
	struct str key;
	uint64_t size, modified_ms;
	struct str etag;
};

/* Sends `request` with the path of `name`, whose key is STR_NONE for a call on the bucket. */
bool s3client_send_to(struct s3client *client, struct s3client_name name,
                      struct s3client_request *request);

bool s3client_create_bucket(struct s3client *client, struct str bucket);
bool s3client_delete_bucket(struct s3client *client, struct str bucket);

/* `etag` may be NULL, here and below. */
bool s3client_put(struct s3client *client, struct s3client_name name,
                  const struct s3client_body *body, struct s3client_etag *etag);
bool s3client_copy(struct s3client *client, struct s3client_name from, struct s3client_name to,
                   struct s3client_etag *etag);
bool s3client_head(struct s3client *client, struct s3client_name name,
                   struct s3client_object *object);

struct s3client_range {
	uint64_t offset, size; /* a size of 0 is the whole object */
	struct str if_match;   /* an ETag, or STR_NONE */
	struct str lease;      /* from Stoker's local door, or STR_NONE */
};

/* Gets exactly the range, or fails. Offsets count from its start. A zeroed sink keeps the bytes in
 * memory, for s3client_answer. */
bool s3client_get(struct s3client *client, struct s3client_name name, struct s3client_range range,
                  struct s3client_sink sink);

bool s3client_delete(struct s3client *client, struct s3client_name name);
/* Fails, and names the first, if any key was not deleted. */
bool s3client_delete_many(struct s3client *client, struct str bucket, const struct str *keys,
                          size_t count);

struct s3client_listing {
	struct str bucket;
	struct str prefix, delimiter, start_after, token; /* each may be STR_NONE */
	unsigned keys_max;                                /* 0 for a full page */
};

struct s3client_page {
	const struct s3client_object *objects;
	size_t object_count;
	const struct str *prefixes;
	size_t prefix_count;
	struct str next_token; /* STR_NONE on the last page */
};

bool s3client_list(struct s3client *client, const struct s3client_listing *listing,
                   struct s3client_page *page);

/* Several threads may send parts of one upload, each with its own client. */
struct s3client_upload {
	struct s3client_name name;        /* the caller's strings */
	enum checksum_kind checksum_kind; /* the CRC that every part has, or CHECKSUM_NONE */
	char *id;                         /* set by begin; the caller frees it */
	/* The object's own headers, sent by begin, and the conditions, sent by complete. */
	const struct sigv4_field *headers, *conditions;
	size_t header_count, condition_count;
};

struct s3client_part {
	struct s3client_etag etag;
	struct checksum checksum;
};

bool s3client_upload_begin(struct s3client *client, struct s3client_upload *upload);
bool s3client_upload_part(struct s3client *client, const struct s3client_upload *upload,
                          unsigned number, const struct s3client_body *body,
                          struct s3client_part *part);
/* parts[i] is part number i + 1. */
bool s3client_upload_complete(struct s3client *client, const struct s3client_upload *upload,
                              const struct s3client_part *parts, size_t count,
                              struct s3client_etag *etag);
bool s3client_upload_abort(struct s3client *client, const struct s3client_upload *upload);
