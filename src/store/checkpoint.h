/*
 * The steps in a checkpoint's life, within a transaction. Each changes the record that it is given,
 * and puts it only where that is said.
 */
#pragma once

#include "store/checkpoint_rows.h"

/* What a folder holds. Extras and foreign files are left out. */
struct census {
	uint64_t files, bytes, markers, stale;
	uint64_t ranks; /* one more than the highest that a name has */
	bool sharded;
};

enum status census_add(struct index_txn *txn, const struct checkpoint *checkpoint, struct str key,
                       uint64_t size, struct census *census);
/* Of what is on this node. It stops once there are too many files. */
enum status census_take(struct index_txn *txn, const struct checkpoint *checkpoint,
                        struct census *census);

/* Puts it. */
enum status checkpoint_complete(struct index_txn *txn, struct checkpoint *checkpoint,
                                const struct census *census);
enum status checkpoint_tear(struct index_txn *txn, struct checkpoint *checkpoint);

/* After keys have come or gone unseen: tears what lacks files, and has markers looked for again. */
enum status checkpoint_review(struct index_txn *txn, const struct bucket *bucket);

/* Makes and puts the row for a marker that was there already, unless its folder has a better one.
 */
enum status checkpoint_adopt(struct index_txn *txn, const struct checkpoint_rules *rules,
                             struct object_name marker, uint64_t modified_ms);

/* Whether Orbax's marker in this folder is only that of an item, going by this node's keys. */
bool checkpoint_is_item(struct index_txn *txn, struct object_name folder);
/* Forgets the items that were taken for checkpoints before the folder's own marker came. */
enum status checkpoint_absorb_items(struct index_txn *txn, const struct checkpoint *checkpoint);

/* Deletes the markers from before the tick `before`, but for `spared`. */
enum status checkpoint_withdraw(struct index_txn *txn, const struct checkpoint *checkpoint,
                                uint64_t before, struct str spared);

/* Whether the backing store has its markers, which go there last. */
bool checkpoint_is_drained(struct index_txn *txn, const struct checkpoint *checkpoint);

/* What the names of a folder's kept copies start with, and the folder that a copy was made of. */
struct str checkpoint_copies_prefix(struct arena *arena, struct str folder);
struct str checkpoint_origin(struct arena *arena, struct str copy);

/*
 * A copy is begun, filled and ended, in one commit or many. Until its end it counts for nothing,
 * and beginning it again resumes it. STATUS_TOO_LARGE if its name would be too long.
 */
enum status checkpoint_begin_copy(struct index_txn *txn, const struct checkpoint *checkpoint,
                                  struct arena *arena, struct checkpoint *copy);
/* The copy takes the checkpoint's place in its run, and its pin. */
enum status checkpoint_end_copy(struct index_txn *txn, struct checkpoint *checkpoint,
                                struct checkpoint *copy);
/* All three. STATUS_UNAVAILABLE if some files are only in the backing store. */
enum status checkpoint_keep(struct index_txn *txn, struct checkpoint *checkpoint);

/* Whether files of a complete one have been copied onto themselves, from its `since` on. */
bool checkpoint_was_just_touched(const struct checkpoint *checkpoint, uint64_t tick);

/* From `tick` on, the folder is being saved anew: it loses its markers, but for `spared`. */
enum status checkpoint_restart(struct index_txn *txn, struct checkpoint *checkpoint, uint64_t tick,
                               struct str spared);
