/*
 * The store's side of background work, in bounded slices. One plain thread owns an `upkeep` and
 * makes these calls. A slice that is cut short by a crash or an error is simply done again.
 */
#pragma once

#include "store/store.h"

struct upkeep {
	struct store *store;
	/* Where each round has got to. */
	uint64_t garbage_from, dead_from, reserved_from, pack_from;
	/* Packs that hold live blobs which cannot be found or read. */
	uint64_t stuck_packs[256];
	size_t stuck_count;
};

/* `wake` is called, from any thread, when there may be space to reclaim. NULL removes it. */
void store_set_waker(struct store *store, void (*wake)(void *context), void *context);

/* Before serving: swaps the last run's reserves for new ones, while no writer can take their space.
 */
yields void upkeep_prepare(struct upkeep *upkeep);

/* Each returns whether its round has more to do. */

/* Releases the blobs of deleted objects that no one is reading. */
yields bool upkeep_collect_garbage(struct upkeep *upkeep);

/* Unlinks dead files, and those of writes that were never committed. */
yields bool upkeep_remove_files(struct upkeep *upkeep);

/* Moves the live blobs out of one sparse pack, and lists it as dead. */
yields bool upkeep_compact(struct upkeep *upkeep);

/* Allocates each drive's reserve for compaction, where it is missing. */
yields void upkeep_restock(struct upkeep *upkeep);

/* Saves what readers have found damaged. */
yields void upkeep_save_damage(struct upkeep *upkeep);

/* Leaves the data files what the index and its copy do not take of --disk. */
void store_update_budget(struct store *store);
