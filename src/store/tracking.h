/*
 * Moves a key between the states of tier_rows.h and keeps its bucket's backlog in step, within a
 * transaction. The caller loads the backlog, and puts it back after these.
 */
#pragma once

#include "store/keys.h"
#include "store/tier_rows.h"

/*
 * The key is about to hold `object`, or nothing. Unless the backing store has that already, as
 * `drained` says, the change joins the queue. It completes the object's mark.
 */
enum status tracking_replace(struct index_txn *txn, struct backlog *backlog,
                             const struct key_state *state, struct object_record *object,
                             bool drained);

/* STATUS_OK also if the key was not pending. */
enum status tracking_dequeue(struct index_txn *txn, struct backlog *backlog,
                             struct object_name name);

/* Counts a whole clean object, gives its mark a sequence and offers it for eviction. */
enum status tracking_add_copy(struct index_txn *txn, struct backlog *backlog,
                              struct object_name name, uint64_t size, struct tier_mark *mark);
enum status tracking_remove_copy(struct index_txn *txn, struct backlog *backlog, uint64_t size,
                                 const struct tier_mark *mark);

/* Lists the stub's pieces, if the key has one, as dropped. `*pinned` gains its pin. */
enum status tracking_drop_stub(struct index_txn *txn, struct backlog *backlog,
                               struct object_name name, bool *pinned);

void backlog_add_cached(struct backlog *backlog, uint64_t bytes, bool pinned);
void backlog_remove_cached(struct backlog *backlog, uint64_t bytes, bool pinned);
