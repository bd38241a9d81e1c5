/*
 * The store's records in a tree that may be damaged. STATUS_NOT_FOUND is certain, as in tree.h.
 * Decoded strings point into the `bytes` that were passed.
 */
#pragma once

#include "repair/tree.h"
#include "store/keys.h"
#include "store/tier_rows.h"

/* An extent with this blob stands for bytes that a repair could not find. Reading them fails. */
#define LOST_BLOB UINT64_C(0)

#define TIER_PREFIX(kind) ((struct str){&(const char){kind}, 1})

enum status catalog_store(struct tree *tree, struct store_record *store);
/* False for the index of a later release, whose rows a repair would drop as damaged. */
bool catalog_check_format(struct tree *tree, const char *path, struct problem *problem);
enum status catalog_number(struct tree *tree, struct str name, uint64_t *number);
enum status catalog_name(struct tree *tree, uint64_t space, struct str name, struct text *bytes);
enum status catalog_blob(struct tree *tree, uint64_t id, struct text *bytes,
                         struct blob_record *blob);
enum status catalog_manifest(struct tree *tree, uint64_t id, struct text *bytes,
                             struct manifest_record *manifest);
enum status catalog_part(struct tree *tree, uint64_t id, uint32_t number, struct text *bytes,
                         struct part_record *part);

/* The address of the bucket's backing store, or empty. */
struct str catalog_backing(const struct bucket *bucket);

/* Zeroes the backlog if it fails. */
enum status catalog_backlog(struct tree *tree, const struct bucket *bucket,
                            struct backlog *backlog);
uint64_t catalog_next_sequence(struct tree *tree);

/* Whether a backing store has the object, and the bucket is not to keep it on leaving that. */
bool catalog_is_copy(const struct backlog *backlog, const struct tier_mark *mark);

/* A row of TABLE_CONTENT: 'B', 'M' or 'P', or 0 if its key is none of these. */
char catalog_kind_of(struct str key);

/* Over the parts' rows of a manifest or an open upload. */
void catalog_scan_parts(struct tree_cursor *cursor, struct tree *tree, uint64_t id);

/*
 * Calls `visit` with each of an object's extents, in order, until it returns other than STATUS_OK.
 * STATUS_DAMAGED if they cannot all be found, or do not add up to the object.
 */
enum status catalog_visit_extents(struct tree *tree, const struct object_record *object,
                                  enum status (*visit)(struct extent extent, void *context),
                                  void *context);

/* Over the readable names of a space, in order. */
struct catalog_cursor {
	struct str name, record;
	uint64_t rows; /* so far, with the links that lead to long names */

	size_t depth;
	struct tree_cursor levels[name_depth_max];
	char bytes[name_depth_max * name_segment_size];
};

void catalog_scan(struct catalog_cursor *cursor, struct tree *tree, uint64_t space);

/* False at the end, and the cursor is then released. Call catalog_stop to leave before that. */
bool catalog_next(struct catalog_cursor *cursor);
void catalog_stop(struct catalog_cursor *cursor);

static inline struct str catalog_upload_key(struct str name)
{
	return str_head(name, name.size - min_u64(name.size, upload_suffix_size));
}
