/*
 * Gathers the shrinker's changes to one bucket, so that small objects share a commit and large ones
 * take many. A batch that fails is dropped whole, and leaves its objects as they were, and queued.
 */
#pragma once

#include "store/internal.h"
#include "store/shrink_rows.h"

enum edit_kind {
	EDIT_DONE,    /* takes `means` off the queue's entry of `old_id` */
	EDIT_CHUNK,   /* `extents` have the bytes with this `hash` */
	EDIT_HOLDERS, /* lists `old_id` as a holder of the blobs of which `part` has only some */
	EDIT_PART,    /* gives `new_id`, which the caller pins, the `part` of `old_id` anew */
	EDIT_SWAP,    /* ends `new_id`, and gives it the bucket's keys that still have `old_id` */
};

struct edit {
	enum edit_kind kind;
	unsigned means;
	uint64_t old_id, new_id;
	uint32_t part; /* with EDIT_SWAP, how many there are */
	uint8_t hash[chunk_hash_size];
	struct str extents;
	uint64_t size; /* of the object, with EDIT_SWAP */

	uint64_t note_id; /* the blob that tells a salvage of this edit, or 0 */
	struct blob_record note;
	bool has_more_keys;
};

enum {
	batch_edits_max = 256
};

struct shrink_batch {
	struct store *store;
	struct bucket bucket; /* without settings */
	struct edit edits[batch_edits_max];
	size_t count, rows;
	struct arena arena;
	struct pack_append notes;
	struct packer *packer;
};

/*
 * Copies the edit, and commits if the batch is full. With a `note`, `data` is first stored under
 * that descriptor, as a blob that the new part or manifest holds by an empty extent.
 */
yields enum status shrink_batch_add(struct shrink_batch *batch, const struct edit *edit);
yields enum status shrink_batch_add_noted(struct shrink_batch *batch, const struct edit *edit,
                                          struct descriptor note, struct str data);

/* STATUS_CHANGED if a blob that was to be shared has been freed since. */
yields enum status shrink_batch_commit(struct shrink_batch *batch);

/* As chunk_rows_get, but it knows the chunks that wait in the batch too. */
enum status shrink_batch_find_chunk(struct shrink_batch *batch, const uint8_t *hash,
                                    struct text *extents);
