/*
 * The drain: one thread hands each bucket's queue to errands, oldest first. It also pings a backing
 * store that is down. A key that fails is passed over, and tried again by a second pass that
 * follows the first, so it holds up no other.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "tier/tier.h"

struct link;

struct stuck_key {
	char *key, *reason;
	uint64_t last_ms, before_last_ms; /* when the attempts that were refused began */
};

enum chore {
	CHORE_NONE,
	CHORE_PING,
	CHORE_CLEARING,
	CHORE_FIRST_CLEARING, /* of what the last run left, before its keys are sent again */
};

/* One run of the second pass. */
struct drain_round {
	uint64_t began_ms, frontier;
};

/* One link's part. Under the drain's lock, unless atomic. */
struct link_drain {
	struct list deliveries;
	unsigned delivery_count;
	uint64_t frontier;   /* the first position that the first pass has not seen */
	uint64_t retry_from; /* where the second pass is; 0 while it rests */
	uint64_t owed_from;  /* puts from here on may have been put off, and not offered since; or 0
	                      */
	uint64_t retry_at_ms, retry_pause_ms;
	struct drain_round rounds[3]; /* the latest, since anything was put off */
	bool second_pass_is_next;
	enum chore chore; /* that is under way */
	uint64_t ping_at_ms;
	_Atomic uint64_t clear_at_ms; /* 0 if there are no leftovers */
	_Atomic uint64_t hurry_until_ms;
	struct stuck_key stuck[tier_stuck_keys_max];
	size_t stuck_count;
};

struct drain {
	pthread_t thread;
	bool started;
	pthread_mutex_t lock;
	pthread_mutex_t bell; /* for the wait alone */
	pthread_cond_t changed;
	atomic_bool woken, stopping;
};

bool drain_start(struct tier *tier, struct problem *problem);
/* After tier_wind_down. Deliveries may still be ending. */
void drain_stop(struct tier *tier);

void link_drain_init(struct link_drain *drain);
void link_drain_free(struct link_drain *drain);

/* There may be something new to drain. */
void drain_wake(struct tier *tier);

/* Lifts the pacing for a moment, and tries the keys that failed again. */
void drain_hurry(struct link *link);

void drain_note_leftover(struct link *link);
