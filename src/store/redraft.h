/*
 * Builds a manifest with the bytes and the parts of another, from other extents, and has the batch
 * give it the bucket's keys. Each part gets a recipe on the drives, from which a salvage can join
 * it without the index. If no extent has moved, nothing is built.
 */
#pragma once

#include "store/layout.h"
#include "store/shrink_batch.h"

struct redraft {
	struct shrink_batch *batch;
	unsigned means; /* that this applies, or 0 if it only moves the bytes */
	struct arena arena;
	struct object_name name; /* the key that was written, or else the oldest */
	bool has_other_keys;
	struct object_record object;
	struct pin old_pin, new_pin;
	struct layout layout; /* of the old manifest */
	uint64_t new_id;      /* 0 while nothing has moved */

	uint64_t offset, part_end;
	uint32_t part, parts_built; /* the one part of an object that was put whole is 0 */
	struct text extents;
	bool part_has_moved;
	struct text part_list;
};

/* Pins the manifest. STATUS_NOT_FOUND if none of the bucket's keys holds it. Close it either way.
 */
enum status redraft_open(struct redraft *draft, struct shrink_batch *batch, uint64_t manifest_id,
                         unsigned means);

/* Replaces `extents` with those that the old manifest has for this range. */
enum status redraft_locate(struct redraft *draft, uint64_t offset, uint64_t size,
                           struct text *extents);

/* The object's next bytes. With the last of them the new manifest is complete. */
yields enum status redraft_append(struct redraft *draft, struct str extents, bool moved);

yields enum status redraft_close(struct redraft *draft);

/* As extent_append, but it lengthens the last extent where it can. */
void extent_join(struct text *extents, struct extent extent);

/*
 * Reads and verifies, past the cache, and holds no buffer afterwards. Unpinned blobs may be gone.
 * That, and bytes that a drive cannot read, are STATUS_DAMAGED.
 */
yields enum status extents_read(struct store *store, struct str extents, char *out, size_t size);
