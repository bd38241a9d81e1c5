/*
 * Checkpoints, wherever their files are. The store follows each write; here are the steps that
 * take time or need the backing store. docs/checkpoints.md is the manual.
 */
#pragma once

#include "store/checkpoint_rows.h"
#include "tier/tier.h"

enum {
	checkpoints_listed_max = 50 * 1000
};

struct listed_checkpoint {
	struct str folder;
	struct str origin; /* of a kept copy: the folder that was overwritten. Else empty */
	struct checkpoint_record record;
	bool backed, drained;
};

struct checkpoint_list {
	struct str folder; /* empty, or with its slash: those in it, itself and its kept copies */
	bool latest;       /* only the newest */
	bool known;        /* only what the index has: nothing is searched or settled */
	struct listed_checkpoint *items; /* the complete ones, newest first */
	size_t count;
};

/* STATUS_INVALID if the bucket keeps none. STATUS_TOO_MANY. */
yields enum status tier_list_checkpoints(struct tier *tier, const struct bucket *bucket,
                                         struct arena *arena, struct checkpoint_list *list);

/* Likewise. STATUS_NOT_FOUND unless the folder is a complete checkpoint. */
yields enum status tier_pin_checkpoint(struct tier *tier, struct object_name folder, bool pinned);

/* Searches the whole bucket for markers, unless that is done. Until then it is not tended. */
yields void tier_find_checkpoints(struct tier *tier, const struct bucket *bucket);

/*
 * Completes what has become quiet, and prunes. One thread calls it again and again. Returns whether
 * anything waits for time to pass; if not, there is nothing to do until the index changes. A
 * `thorough` pass also looks again at the folders that had come to a stop.
 */
yields bool tier_tend_checkpoints(struct tier *tier, const struct bucket *bucket, bool thorough,
                                  const atomic_bool *stopping);

/*
 * Before a write to a backed bucket takes its key's lock. If it would overwrite a checkpoint, the
 * copy is made now, with what only the backing store has.
 */
yields enum status tier_guard_checkpoint(struct tier *tier, struct object_name name,
                                         const struct condition *condition);
