/*
 * Who may take space on the drives. A write claims all of its bytes before it starts, so that half
 * written objects, which nothing can drain, never fill the drives between them. Writers that must
 * wait are let in by order of arrival as eviction and the drain make room.
 *
 * KNOB_SAVE_ROOM_PERCENT of the drives, less what is dirty or being written, is kept for the next
 * save: eviction frees it ahead of time, and to a CLAIMANT_FILL it is as good as taken.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "base/status.h"
#include "tier/heat.h"

enum {
	room_uploads_max = 256
};

struct tier;

enum claimant {
	CLAIMANT_LOCAL_WRITE,
	CLAIMANT_BACKED_WRITE,
	CLAIMANT_REFUSED_WRITE, /* under way, and the drives have turned it down */
	/* These do not wait for the drain. */
	CLAIMANT_FILL,
	CLAIMANT_WHOLE,    /* a fill that must stay until its object is whole */
	CLAIMANT_PREFETCH, /* likewise until it is read, so it evicts no other such fill */
};

struct room_claim {
	enum claimant claimant;
	uint64_t size;
	uint64_t upload_id; /* of a part in a backed bucket */

	/* The room's own. */
	uint64_t promised_bytes, began_ms;
	struct list in_queue;
	bool assessed, seemed_too_large, hopeless;
};

/* Over all backed buckets. */
struct room_totals {
	uint64_t dirty_bytes, cached_bytes, pinned_bytes;
};

struct open_upload {
	uint64_t id, bytes, active_ms;
	unsigned parts_in_flight;
};

struct room {
	pthread_mutex_t lock;
	struct list queue;
	uint64_t promised_bytes; /* claimed, and not yet allocated */
	uint64_t claimed_bytes;  /* by all that is under way */
	uint64_t writing_bytes;  /* of that, by whole objects that will be drained */
	struct open_upload uploads[room_uploads_max];
	size_t upload_count;

	uint64_t written_ms;          /* when a write was last let in */
	_Atomic uint64_t churn_bytes; /* of fills that are held, and will hardly stay */
	uint64_t measured_ms, measured_free_bytes, measured_used_bytes;
	_Atomic uint64_t capacity_bytes;
	_Atomic uint64_t drained_ms;  /* when the drain last moved, or had nothing to do */
	_Atomic uint64_t progress_ms; /* when anything last made room */
	uint64_t kept_lack_bytes;     /* of the room for saves, at room_watch's last look */
	bool awaits_compaction;       /* a claim seems too large, and holes may yet make it fit */
	atomic_bool wanted;
	atomic_bool frees_at_once;   /* when room was last pressing, it took no compaction */
	atomic_bool has_cold_copies; /* the evictor has seen some that rank below a newcomer */
};

void room_init(struct tier *tier);

/* STATUS_NO_SPACE; STATUS_UNAVAILABLE if a stalled drain is the cause. Else release the claim. */
yields enum status room_claim(struct tier *tier, struct room_claim *claim);
void room_note_allocated(struct tier *tier, struct room_claim *claim, uint64_t bytes);
void room_release(struct tier *tier, struct room_claim *claim);

/* Whether anything on the drives could give way to a write. If not, writes need no claim. */
bool room_can_be_made(struct tier *tier);

/* What cache buckets leave free, and by how much growing by `bytes` would cut into it. */
uint64_t room_cushion(struct tier *tier);
uint64_t room_lacking(struct tier *tier, uint64_t bytes);

void room_end_upload(struct tier *tier, uint64_t upload_id);
void room_note_progress(struct tier *tier); /* of the drain */
struct room_totals room_totals(struct tier *tier);

/* Whether one more copy could only be kept at the cost of one that is as good. */
bool room_is_saturated(struct tier *tier);

/* Ten times a second: calls the evictor if the room for saves has become short. */
void room_watch(struct tier *tier);

/* Whether the drain should hurry. */
bool room_is_tight(struct tier *tier);

/* How much to evict: copies of a rank go until that many bytes have gone in all. */
struct eviction_goal {
	uint64_t bytes[rank_count];
	uint64_t lacking_bytes; /* without the room for saves, to which only copies give way */
	bool is_awaited, is_nearly_full, write_waits;
	bool is_pressing; /* a write waits, or the room for saves is short */
	bool can_wait;    /* room is kept for saves, and no claim waits */
};

/* For the evictor, with all that it has evicted so far reclaimed. Turns away hopeless writes. */
struct eviction_goal room_assess(struct tier *tier);

/* What the waiting writes need. It counts no hole in a pack as room. */
uint64_t room_awaited_by_writes(struct tier *tier);

/* The evictor has found something, or has searched all through and found nothing. */
void room_note_eviction(struct tier *tier, bool found);
