/* The tiers as their own files see them. */
#pragma once

#include "kv/kv.h"
#include "store/internal.h"
#include "store/tracking.h"
#include "tier/ahead.h"
#include "tier/drain.h"
#include "tier/errand.h"
#include "tier/evict.h"
#include "tier/fresh.h"
#include "tier/heat.h"
#include "tier/link.h"
#include "tier/pace.h"
#include "tier/room.h"
#include "tier/watch.h"

struct tier {
	struct store *store;
	struct tier_options options;
	_Atomic uint64_t stop_at_ms; /* on the steady clock; 0 while serving */
	struct mutex configuring;
	struct kv *kv;
	uint64_t save_ms; /* how long a stop may write out the cache buckets */

	struct links links;
	struct errands errands;
	struct watches watches;
	struct freshness *freshness;
	struct heat *heat;
	struct ahead ahead;
	struct room room;
	struct evictor evictor;
	struct drain drain;
	struct pace pace;
};

/* Whatever waits must give up now. */
bool tier_is_out_of_time(const struct tier *tier);

/* Finishes a change of backing store, if the bucket's backlog says that one is under way. */
yields enum status tier_rework(struct tier *tier, const struct bucket *bucket);
