/*
 * Small copies that are evicted here and there free nothing until their packs are compacted, at the
 * pace of a drive. So when room is needed at once, copies go a whole pack at a time.
 */
#pragma once

#include "tier/heat.h"

struct candidate {
	struct resident resident;
	struct standing standing;
	uint64_t manifest_id; /* for by_pack_rank; 0 unless it may be evicted now */
	uint64_t pack_id;     /* 0 outside a pack */
	uint32_t footprint;
	bool leaves_a_hole; /* something else in its pack has to stay */
};

/*
 * Gives the copies of a pack that can be emptied the standing of the middle one among them, and
 * puts other packed copies that are being read behind all of those. Changes the order of the array.
 */
void by_pack_rank(struct index_txn *txn, struct candidate *candidates, size_t count);

/* For qsort: the first to go comes first, and the copies of one pack stay together. */
int candidates_compare(const void *a, const void *b);
