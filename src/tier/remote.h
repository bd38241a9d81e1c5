/*
 * One version of an object that is read from the backing store, shared by all its readers on this
 * node, and the fills that bring its ranges onto the drives. A fill becomes a piece of the key's
 * stub if no write came between; either way its bytes can be read for as long as it is held.
 */
#pragma once

#include "tier/internal.h"

/* Pieces start at multiples of this, and an object no larger is fetched and kept whole. */
#define FETCH_UNIT_BYTES MIB

struct remote {
	struct link *link;
	struct watch *watch;
	struct arena arena;
	struct object_record object; /* as its stub has it, but for the sequence */
	uint64_t changes;            /* the watch's, from before the key was seen to have this */
	_Atomic uint64_t asked_ns;   /* when the backing store was last seen to have it; or 0 */
	atomic_bool outdated, pinned;

	/* Under the watch's lock. */
	unsigned references;
	struct list fills;
	struct list line; /* of fills that have not begun, while `downloads` is at the knob */
	unsigned downloads;
	struct fill *whole; /* a small object's only fill, which leaves no piece to be found */
};

/* What the backing store has said, as a stub's object. Its strings stay the answer's. */
struct object_record remote_describe(const struct link *link, const struct backing_object *answer);

/* Whether the backing store's answer is the object that the copy is of. */
bool remote_matches(const struct object_record *copy, const struct backing_object *answer);

/* The watch's present remote, held, or NULL. */
struct remote *remote_current(struct watch *watch);

/*
 * The remote of a stub, or with a set of 0 a new one. Any other remote of the key is outdated from
 * now on, unless `changes` shows that this one is the older.
 */
yields enum status remote_open(struct link *link, struct watch *watch,
                               const struct object_record *object, uint64_t changes,
                               struct remote **remote);
struct remote *remote_hold(struct remote *remote);
void remote_release(struct remote *remote); /* may be NULL */

static inline struct object_name remote_name(const struct remote *remote)
{
	return link_name(remote->link, remote->watch->key);
}

static inline uint64_t remote_set(const struct remote *remote)
{
	return remote->object.manifest_id;
}

struct heat_item remote_heat_item(const struct remote *remote, uint64_t start);

/* The backing store has another version by now: drops what the drives hold of this one. */
yields void remote_give_up(struct remote *remote);

/* Drops a clean object or a stub. STATUS_NOT_FOUND if the key no longer has that one. */
yields enum status remote_drop_copy(struct link *link, struct str key, uint64_t sequence);
