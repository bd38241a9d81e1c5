/* One page of a bucket's objects or open uploads, in byte order, from one snapshot. */
#pragma once

#include "store/upload.h"

struct list_request {
	const struct bucket *bucket;
	struct str prefix;
	struct str delimiter; /* empty for none */
	/* Only what sorts after this. A common prefix that `after` starts with is left out. */
	struct str after;
	uint64_t after_upload_id; /* if not 0, also the later uploads of the key `after` itself */
	size_t limit;             /* entries and common prefixes together */
};

struct list_entry {
	struct str key;                   /* or the common prefix */
	const struct object_info *object; /* in a listing of objects; NULL for a common prefix */
	const struct upload_info *upload; /* in a listing of uploads; likewise */
	bool deleted; /* in a listing of changes: this key, or the first under this prefix */
};

/* Runs inside the snapshot, so it must not yield or call the store. `entry` lasts for the call. */
typedef void list_visitor(const struct list_entry *entry, void *context);

/* The cost is that of the entries returned: a common prefix is skipped in one step. */
enum status store_list_objects(struct store *store, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated);
enum status store_list_uploads(struct store *store, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated);

/* The objects and deletes that wait for the bucket's backing store. */
enum status store_list_changes(struct store *store, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated);

/* The common prefix that `key` is rolled up into, or STR_NONE. */
struct str list_common_prefix(const struct list_request *request, struct str key);
