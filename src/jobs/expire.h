/*
 * Carries out the buckets' lifecycle rules. One plain thread owns an expire_state and calls these.
 * Nothing is stored: after a restart, the first pass looks at every bucket that has rules.
 */
#pragma once

#include <stdatomic.h>

#include "tier/tier.h"

/* What earlier passes have settled. A zeroed one knows nothing. */
struct expire_state {
	struct expire_visit *visits; /* in order of bucket id */
	size_t visit_count;
};

/*
 * Deletes the objects and aborts the uploads that are due at `now_ms`, in bounded slices, and
 * returns early once `stopping` is set. Rules act only at midnights UTC, so a bucket is scanned
 * once a day and when its rules change; otherwise a pass costs one lookup per bucket. A failure is
 * logged, and that bucket is tried again within the hour.
 */
yields void expire_pass(struct expire_state *state, struct store *store, struct tier *tier,
                        uint64_t now_ms, const atomic_bool *stopping);

void expire_state_free(struct expire_state *state);
