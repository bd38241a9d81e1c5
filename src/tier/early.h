/*
 * The copy of one object that is fetched before its reader asks for it.
 *
 * While the drives have room it is a copy like any other, kept from eviction until it is read. On
 * full drives it only passes through, or it would push out the stable part: in a buffer if one can
 * be spared, and else in a file of its own, because space in a pack comes back only by compaction.
 */
#pragma once

#include "tier/fill.h"

struct early_copy {
	struct link *link; /* which its owner holds */
	struct str key;
	uint64_t object_size; /* as listed */
	uint64_t size;        /* to fetch, from the start */
	bool was_opened;      /* by its reader; set before the end */

	/* Its own. */
	enum placement placement;
	struct room_claim claim;
	bool has_room;
	uint64_t buffer_bytes;
	struct remote *remote; /* whose fill has the buffer */
	uint64_t sequence;     /* of a small copy that passes through the drives */
};

/*
 * Finds a place for it, with no reader waiting on that. `lead_bytes` is what all early copies may
 * take together. STATUS_EXISTS if this node has the object; STATUS_NO_SPACE. Else end the copy.
 */
yields enum status early_copy_begin(struct early_copy *copy, uint64_t lead_bytes);

/* Readers share the fetch. A failure is left for them to meet. */
yields void early_copy_fetch(struct early_copy *copy, struct ticket ticket);

/* Once its reader has opened the object, or is no longer expected to. */
yields void early_copy_end(struct early_copy *copy);
