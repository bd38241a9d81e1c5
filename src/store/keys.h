/* A bucket's objects and open uploads, within a transaction. */
#pragma once

#include "store/names.h"
#include "store/tables.h"

enum {
	bucket_space_count = 6, /* two are in tier_rows.h, and two in checkpoint_rows.h */
	upload_suffix_size = 9
};

static inline uint64_t objects_space(const struct bucket *bucket)
{
	return bucket->id;
}

/* An upload's name is its key, a zero byte and its id, so uploads list by key and then by age. */
static inline uint64_t uploads_space(const struct bucket *bucket)
{
	return bucket->id + 1;
}

struct upload_name {
	char bytes[name_size_max];
};

struct str upload_name_of(struct upload_name *name, struct str key, uint64_t id);

bool key_is_valid(struct str key);
bool attributes_fit(const struct attributes *attributes);
struct attributes attributes_copy(struct arena *arena, const struct attributes *attributes);

enum status keys_get_object(struct index_txn *txn, struct object_name name,
                            struct object_record *object);

/* Writes the record and counts nothing: for a change that keeps the manifest. */
enum status keys_put_object(struct index_txn *txn, struct object_name name,
                            const struct object_record *object);

/* STATUS_NO_UPLOAD. */
enum status keys_get_upload(struct index_txn *txn, struct object_name name, uint64_t id,
                            struct upload_info *upload);

/* Removes the upload's name and lists its parts as garbage. */
enum status keys_abort_upload(struct index_txn *txn, struct object_name name, uint64_t id);

/* What a key holds before a change. It keeps no pointer into the index. */
struct key_state {
	struct object_name name;
	bool occupied;
	uint64_t manifest_id; /* 0 if the key is empty or its record is damaged */
	uint64_t size;
	struct tier_mark mark;            /* without its version */
	const struct object_name *source; /* set by a caller that copies or renames */
	bool with_its_run;                /* see clone_item */
};

/* Checks that the bucket exists and the condition holds. Writes nothing. */
enum status keys_inspect(struct index_txn *txn, struct object_name name,
                         const struct condition *condition, struct key_state *state);

/*
 * Puts `object` under the key, or with NULL empties it, and releases what was there. The key takes
 * over a reference to the manifest that the caller has counted. Where the bucket has a backing
 * store, the change is queued for it, unless the object's mark says that this store has it.
 * Where it keeps checkpoints, other keys may change too: inspect each just before its own change.
 */
enum status keys_replace(struct index_txn *txn, const struct key_state *state,
                         const struct object_record *object);

/* The same, unseen by the bucket's checkpoints. */
enum status keys_replace_untracked(struct index_txn *txn, const struct key_state *state,
                                   const struct object_record *object);

/* Empties the key on this node alone: a backing store is told nothing. */
enum status keys_forget(struct index_txn *txn, const struct key_state *state);

/* Copies the record's strings. */
void object_keep(struct arena *arena, struct object_record *object);
