/*
 * Follows each change of a key in a bucket that keeps checkpoints, in that change's own commit. So
 * no crash can leave an old marker over new files, or lose the copy that stands in for them.
 */
#pragma once

#include "store/checkpoint.h"

/* As keys_replace_untracked, which it calls. */
enum status checkpoint_track(struct index_txn *txn, const struct checkpoint_rules *rules,
                             const struct key_state *state, const struct object_record *object);

/* As keys_forget, for a delete that the backing store has had already. */
enum status checkpoint_track_removal(struct index_txn *txn, const struct key_state *state);
