/* What is known of an object, and the changes that move no data. A key holds no zero byte. */
#pragma once

#include "codec/checksum.h"
#include "codec/etag.h"
#include "store/store.h"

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
	/* The backing store's ETag, which a listing may have shown. Conditions accept either. */
	bool has_alias;
	struct etag alias;
};

/* How an object stands to its bucket's backing store. Zeroed in a local bucket. */
struct tier_mark {
	bool pinned;
	bool clean;        /* the backing store has it, and the fields below are set */
	bool fetched;      /* from there, and not written here */
	uint64_t epoch;    /* which of the backing stores that the bucket has had */
	uint64_t sequence; /* tells this copy from any other */
	struct str version;
};

/* For a change that the backing store already has, with the time that it was given there. */
struct written_through {
	struct tier_mark mark;
	uint64_t modified_ms;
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
	bool heeds_pins;    /* STATUS_CONDITION_FAILED within a pinned checkpoint */
};

/* Deletes up to 1,000 keys in one commit. The deletions' own results count only on STATUS_OK. */
yields enum status store_delete(struct store *store, const struct bucket *bucket,
                                struct deletion *deletions, size_t count);

struct copy_request {
	struct object_name source, target;
	struct condition source_condition, target_condition;
	const struct str *headers, *tags;      /* NULL keeps the source's */
	const struct etag *etag;               /* likewise */
	const struct checksum *checksum;       /* likewise */
	bool remove_source;                    /* a rename, which keeps the modification time */
	const struct written_through *through; /* or NULL */
	bool with_its_run;                     /* see clone_item */
};

/* Turns the source's info into the target's. */
void copy_request_apply(const struct copy_request *request, struct object_info *info);

/* STATUS_NO_SOURCE. `info` comes without attributes. */
yields enum status store_copy(struct store *store, const struct copy_request *request,
                              struct object_info *info);

/* Replaces the tags and nothing else. */
yields enum status store_set_tags(struct store *store, struct object_name name, struct str tags);
