/*
 * The order in which a checkpoint goes to the backing store: the copy of the state that it
 * replaces, the delete of the old marker, its files, and last its marker.
 */
#pragma once

#include "store/tier_rows.h"

enum turn {
	TURN_NOW,
	TURN_CLEAR, /* a marker that must wait, and whose predecessor must be deleted meanwhile */
	TURN_LATER,
	TURN_NEVER, /* a marker whose folder is not whole, and has stopped changing */
};

/* Within a transaction. With TURN_LATER, `awaited` may get a key that must go first. */
enum turn checkpoint_turn(struct index_txn *txn, struct object_name name,
                          const struct pending *pending, struct text *awaited);
