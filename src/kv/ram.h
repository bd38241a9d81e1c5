/*
 * The values' RAM. It and the entries are borrowed from the block cache as they are needed. All but
 * the first two functions run under the lock.
 */
#pragma once

#include "kv/internal.h"

bool ram_open(struct kv *kv, struct problem *problem);
void ram_close(struct kv *kv);

static inline char *ram_data(const struct kv *kv, const struct run *run)
{
	return kv->ram.base + run->offset;
}

/* Waits its turn, without the lock. NULL if no writer got any for kv_patience_ms. */
yields struct run *ram_take(struct kv *kv, size_t size);

/* Counts a use of a piece that is in RAM. */
void ram_touch(struct kv *kv, struct piece *piece);

/* Counts a read of a whole piece from its drive. Returns a run if it deserves a place in RAM. */
struct run *ram_invite(struct kv *kv, struct piece *piece);

bool ram_wants_spill(const struct kv *kv);

/* The coldest piece, or a neighbour of it, if a writer waits for a larger run than it would leave.
 */
struct piece *ram_next_to_spill(struct kv *kv);
void ram_serve_waiters(struct kv *kv);

/* Entries may take half, and beyond that the oldest are evicted. */
static inline bool ram_has_too_many_entries(const struct kv *kv)
{
	return kv->ram.index_bytes > kv->ram.bytes_max / 2;
}

/* Settles the split with the block cache, and turns away waiters whose time is up. */
yields void ram_keep(struct kv *kv);
