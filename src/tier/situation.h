/* How the drives stand, and what that means for a claim. All of it runs under the room's lock. */
#pragma once

#include "tier/internal.h"

/* A write's descriptors and padding. */
#define OVERHEAD_BYTES (16 * KIB)

enum {
	stalled_after_ms = 5000,
};

static inline bool claim_is_write(const struct room_claim *claim)
{
	return claim->claimant < CLAIMANT_FILL;
}

static inline uint64_t claim_need(const struct room_claim *claim)
{
	return claim->size + claim->size / 512 + OVERHEAD_BYTES;
}

/* How the drives stand, for the decisions that are made when they are nearly full. */
struct situation {
	struct room_totals totals;
	uint64_t spare_bytes, headroom_bytes;
	uint64_t upload_bytes;
	uint64_t value_bytes; /* of cache buckets */
	uint64_t leader;      /* the oldest upload that is being written, or 0 */
	uint64_t kept_bytes;  /* of the spare ones, for the next save; there may be fewer as yet */
	bool has_its_share;
};

/* A drive whose reserve went into a compaction takes no write until it has a new one. */
uint64_t room_owed(const struct store *store);

/* What is neither taken nor owed. */
uint64_t room_usable(struct tier *tier);
uint64_t room_spare(struct tier *tier); /* and not promised either */

/* What eviction keeps free, so that a write seldom waits for it. */
uint64_t room_headroom(const struct room *room);
uint64_t room_kept(struct tier *tier); /* a situation's kept_bytes, at no cost while that is 0 */
bool room_is_nearly_full(struct tier *tier); /* as a fill sees it */
struct situation situation_survey(struct tier *tier);
uint64_t situation_reclaimable(const struct situation *now);
bool situation_has_leader_before(const struct situation *now, const struct room_claim *claim);

/* Once open uploads have half of the room, it goes to one at a time, or none might ever finish. */
bool situation_crowds_out(const struct situation *now, const struct room_claim *claim);

/* Dirty data has its share and will make room by itself, so copies that are being read may stay. */
bool situation_clears_itself(const struct room *room, const struct situation *now);
bool situation_holds_back(const struct room *room, const struct situation *now,
                          const struct room_claim *claim);
