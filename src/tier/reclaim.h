/* The order in which space on the drives is won back: deleted data, holes in packs, then copies. */
#pragma once

#include "store/upkeep.h"
#include "tier/tier.h"

/* Until nothing more can be freed or need be evicted, or `*stopping`. One plain thread calls it. */
yields void tier_reclaim(struct tier *tier, struct upkeep *upkeep, const atomic_bool *stopping);
