/* What is known of an object, and the changes that move no data. A key holds no zero byte. */
#pragma once

#include "codec/checksum.h"
#include "store/store.h"

enum {
	etag_size = 16
};

/* Shown as 32 hex digits, followed by "-N" unless `parts` is 0, which promises that it is the MD5.
 */
struct etag {
	uint8_t bytes[etag_size];
	uint16_t parts;
};

/* What a client attaches to an object. The store keeps both as they are. */
struct attributes {
	struct str headers; /* pairs */
	struct str tags;    /* pairs */
};

struct object_info {
	uint64_t size;
	uint64_t modified_ms;
	struct etag etag;
	struct checksum checksum;
	uint32_t part_count; /* 0 unless it came from a multipart upload */
	struct attributes attributes;
};

struct part_info {
	uint32_t number;
	uint64_t offset; /* in the object; 0 while its upload is open */
	uint64_t size;
	uint64_t modified_ms;
	struct etag etag;
	struct checksum checksum;
};

/*
 * Decided on the commit thread, atomically with the change. `check` sees the object now under the
 * key, or NULL, and returns STATUS_OK to go ahead; any other status is the change's result. It must
 * not yield or allocate from an arena, and may run more than once. A NULL `check` always holds.
 */
struct condition {
	enum status (*check)(const struct object_info *current, const void *argument);
	const void *argument;
};

struct object_name {
	const struct bucket *bucket;
	struct str key;
};

enum status store_stat(struct store *store, struct object_name name, struct arena *arena,
                       struct object_info *info);

struct deletion {
	struct str key;
	struct condition condition;
	enum status status; /* the result: STATUS_OK also if there was no such key */
};

/* Deletes up to 1,000 keys in one commit. The deletions' own results count only on STATUS_OK. */
yields enum status store_delete(struct store *store, const struct bucket *bucket,
                                struct deletion *deletions, size_t count);

struct copy_request {
	struct object_name source, target;
	struct condition source_condition, target_condition;
	const struct str *headers, *tags; /* NULL keeps the source's */
	const struct etag *etag;          /* likewise */
	const struct checksum *checksum;  /* likewise */
	bool remove_source;               /* a rename, which keeps the modification time */
};

/* STATUS_NO_SOURCE. `info` comes without attributes. */
yields enum status store_copy(struct store *store, const struct copy_request *request,
                              struct object_info *info);

/* Replaces the tags and nothing else. */
yields enum status store_set_tags(struct store *store, struct object_name name, struct str tags);
