/*
 * Reads every object from the drives, past the cache, to find damage before a client does. One
 * plain thread owns a scrub and paces its steps. It holds nothing between them.
 */
#pragma once

#include "base/text.h"
#include "store/store.h"

struct scrub {
	struct store *store;
	/* Where the pass has got to. Between passes the bucket is empty. */
	struct text bucket, key;
	uint64_t manifest_id; /* of what the key held then */
	uint64_t offset;      /* in the object `key`; UINT64_MAX once it is done */
	bool found_damage;    /* in that object */
	uint64_t worked_ms; /* on this pass, or between passes on the last; the caller adds to it */
	uint64_t finished_ms; /* when the last whole pass ended */
};

/* Takes up the position that was last saved. */
void scrub_open(struct scrub *scrub, struct store *store);
void scrub_close(struct scrub *scrub);

/* Verifies a few MiB, and returns what that cost in bytes. 0 means that a pass has ended. */
yields uint64_t scrub_step(struct scrub *scrub);

yields enum status scrub_save(struct scrub *scrub);
