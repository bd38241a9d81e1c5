/*
 * What the users of one key of a backed bucket share in memory, for as long as there are any.
 * The locks are taken in the order of their fields, and several keys' in the order of their
 * addresses.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "runtime/mutex.h"
#include "store/object.h"

enum {
	watch_shard_count = 256
};

struct watch {
	struct mutex writing; /* from the check of a condition to the commit */
	struct mutex sending; /* while the backing store's copy is being changed */
	struct mutex asking;  /* while the backing store is asked what it has */

	/* Odd during a write. An answer that is older than the last change may not be installed. */
	_Atomic uint64_t changes;
	atomic_uint remote_readers; /* that still need the backing store's present version */

	/* The last answer, if it was not an object. Under `asking`. */
	enum status refusal;
	uint64_t refusal_changes, asked_ns, answered_ns;

	pthread_mutex_t lock; /* for the remotes of this key, and their fills */
	struct remote *remote;

	struct watch_shard *shard;
	struct list in_shard;
	unsigned references;
	uint64_t bucket_id, hash;
	struct str key;
	char bytes[];
};

struct watches {
	struct watch_shard {
		alignas(64) pthread_mutex_t lock;
		struct list watches;
	} shards[watch_shard_count];
};

uint64_t name_hash(uint64_t bucket_id, struct str key);

void watches_init(struct watches *watches);
struct watch *watch_get(struct watches *watches, struct object_name name);
struct watch *watch_hold(struct watch *watch);
void watch_release(struct watch *watch); /* may be NULL */

/* Takes `writing`, and with `through` also `sending`. */
yields void watch_begin_write(struct watch *watch, bool through);
void watch_end_write(struct watch *watch, bool through);

/* Whether no write of the key has been under way since `changes` was read. */
static inline bool watch_is_quiet_since(const struct watch *watch, uint64_t changes)
{
	return changes % 2 == 0 && watch->changes == changes;
}
