/*
 * A save should cost the time of the drives alone. So while clients write hard, the drain sends
 * only a small share of what they do, unless a flush waits, a change has grown old or room is
 * short.
 */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

struct link;
struct tier;

struct pace {
	atomic_bool in_force;
	_Atomic int64_t credit_bytes;
	/* The drain thread's own. */
	uint64_t received_bytes, sampled_ms, busy_ms;
};

/* On the drain's thread, at every turn. */
void pace_sample(struct tier *tier);

/* Blocks for up to a second if the drain is ahead of its pace. */
void pace_await(struct link *link, uint64_t bytes, uint64_t dirty_since_ms);
