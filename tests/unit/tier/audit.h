/* Looks into a node's index. Each call uses one snapshot, so the tiers may be at work. */
#pragma once

#include "tier/node.h"

/* store/tier_rows.h defines these. */
enum key_status {
	KEY_UNKNOWN,
	KEY_PARTIAL,
	KEY_CLEAN,
	KEY_DIRTY,
	KEY_TOMBSTONE,
	key_status_count
};

/* Fails the test if the key is in none of them. */
enum key_status audit_key(struct node *node, const char *key);

/* Fails the test unless the backlog, the queue and the pieces agree with the keys. */
void audit_books(struct node *node);

/* The rows of the tiers' table that only an object, or unfinished work, can account for. */
uint64_t audit_loose_rows(struct node *node);

/* Waits until no fill or lookup is left in the background, and with `drain` no delivery either. */
void audit_await_quiet(struct node *node, bool drain);
