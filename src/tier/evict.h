/*
 * The evictor keeps no list in memory. It ranks a few windows of the residents in the index: the
 * newest fetched, the oldest written that may be unread, and two that wander over all the rest.
 */
#pragma once

#include "base/base.h"

/* One thread owns it. A window starts at the number in a resident's key. */
struct evictor {
	uint64_t unread_from, written_from, fetched_from;
	uint64_t barren_windows;  /* since the last victim was found */
	uint64_t unweighed_bytes; /* evicted since the waste in packs was measured */
	uint64_t healed_ms;
};
