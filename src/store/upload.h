/* Multipart uploads. An upload is named by its bucket, key and id together; parts use writer.h. */
#pragma once

#include "store/reader.h"

struct upload_info {
	uint64_t id; /* never 0, and larger for a later upload */
	uint64_t created_ms;
	enum checksum_kind checksum_kind; /* as declared at the start, or CHECKSUM_NONE */
	bool checksum_composite;
	struct attributes attributes;
};

/* Fills in the id and the time. */
yields enum status store_upload_create(struct store *store, struct object_name name,
                                       struct upload_info *upload);

/* This and all below give STATUS_NO_UPLOAD. */
enum status store_upload_find(struct store *store, struct object_name name, uint64_t id,
                              struct arena *arena, struct upload_info *upload);

yields enum status store_upload_abort(struct store *store, struct object_name name, uint64_t id);

/* Up to `capacity` parts whose numbers are above `after`, in order. */
enum status store_upload_parts(struct store *store, struct object_name name, uint64_t id,
                               uint32_t after, struct part_info *parts, size_t capacity,
                               size_t *count);

struct part_copy {
	struct object_name name;
	uint64_t upload_id;
	uint32_t part_number;
	struct store_reader *source;
	uint64_t offset, size;    /* within the source */
	const uint8_t *md5;       /* as in `struct write_commit` */
	struct checksum checksum; /* of the range, if the caller has read it to take one */
};

/* Makes a part of a range of another object. Moves no data. */
yields enum status store_upload_copy_part(struct store *store, const struct part_copy *copy,
                                          struct part_info *part);

struct part_choice {
	uint32_t number;
	uint8_t etag[etag_size];
	struct checksum checksum; /* must equal the part's own, unless it is CHECKSUM_NONE */
};

struct completion {
	struct object_name name;
	uint64_t upload_id;
	const struct part_choice *parts; /* at least one, in ascending order of number */
	size_t part_count;
	struct condition condition;
	/* Like a condition, but sees the object as it is about to be: its size and checksum. */
	struct condition result_condition;
	/* The kind of checksum to take if the upload declared none, and whether it is composite. */
	enum checksum_kind checksum_kind;
	bool checksum_composite;
	struct ticket ticket;
	const struct written_through *through; /* or NULL */
};

/*
 * Joins the parts and moves no data. The object gets a checksum if all parts have one of the
 * upload's kind. Repeating a completion succeeds for as long as the key holds its result.
 * STATUS_INVALID_PART, STATUS_PART_TOO_SMALL. `info` comes without attributes.
 */
yields enum status store_upload_complete(struct store *store, const struct completion *completion,
                                         struct object_info *info);
