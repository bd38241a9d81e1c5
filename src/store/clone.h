/* A clone is a second key for an object's manifest, with all that the first key knows of it. */
#pragma once

#include "store/keys.h"

/*
 * Within a transaction. Replaces what the target holds, unless that is this clone already. The
 * caller checks the quota, if it applies. STATUS_NO_SOURCE.
 */
enum status clone_key(struct index_txn *txn, struct object_name source, struct object_name target);

/*
 * Whether `source` is to be cloned over `target`, which may be NULL. STATUS_EXISTS: that is done
 * already. STATUS_CONDITION_FAILED: it would replace other bytes, and may not.
 */
enum status clone_judge(const struct object_info *source, const struct object_info *target,
                        bool overwrite);

struct clone_item {
	struct object_name source, target;
	bool with_its_run; /* it lies in a subfolder, so a checkpoint keeps its place in the order
	                    */
	/* Results. STATUS_NO_SOURCE and STATUS_EXISTS are no failures, and the rest goes on. */
	enum status status;
	uint64_t size;
};

static inline bool clone_item_failed(const struct clone_item *item)
{
	return item->status && item->status != STATUS_NO_SOURCE && item->status != STATUS_EXISTS;
}

/* In one commit, which takes none of them if it fails. An item that was at fault says so. */
yields enum status store_clone(struct store *store, struct clone_item *items, size_t count,
                               bool overwrite);
