/*
 * Forks a folder, in slices that keep nothing on the server. It first makes sure that nothing in
 * the target is in the way, and clones checkpoints' markers last, so that a clone that was cut
 * short never looks like a whole checkpoint. Running it again skips what is there already.
 */
#pragma once

#include "tier/tier.h"

enum clone_pass {
	CLONE_SURVEY,
	CLONE_OBJECTS,
	CLONE_OBJECTS_THEN_MARKERS, /* the same pass, once it has met one */
	CLONE_MARKERS,
	CLONE_DONE,
};

struct tier_clone {
	struct object_name source, target; /* folders: empty, or ending in a slash */
	bool overwrite;

	/* Zeroed at first. Strings that are set here live in the arena. */
	enum clone_pass pass;
	struct str after; /* below the folder */

	uint64_t objects, bytes, present_objects; /* each call adds to these */
	struct str culprit;                       /* the target key that failed, if it was one */
	const char *reason;                       /* static words for STATUS_BAD_KEY */
};

/*
 * Does one slice. STATUS_CONDITION_FAILED: the target has other bytes under a key. STATUS_BAD_KEY:
 * it cannot have that key. Between local buckets only the index changes.
 */
yields enum status tier_clone(struct tier *tier, struct arena *arena, struct tier_clone *clone);

/* For a source and a target that are keys. It needs one call. */
yields enum status tier_clone_object(struct tier *tier, struct tier_clone *clone);
