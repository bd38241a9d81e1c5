/*
 * How the copies on the drives are being used, in tables of a fixed size that start empty. Time is
 * counted in bytes read from backed buckets, so an idle night ages nothing.
 *
 * Under LRU, a dataset larger than the drives evicts each sample just before its next use. Here a
 * copy that was read once makes way for the next such copy, so the older ones stay and are hit in
 * every epoch. A newcomer displaces them when it has been read three times since one of them was
 * last read, which no shuffle of one dataset can bring about, or when their folder has gone quiet.
 */
#pragma once

#include "store/tier_rows.h"

/* In the order of eviction. */
enum rank {
	RANK_UNWANTED, /* written and never read, or in a folder that nobody has read for an hour */
	RANK_PAST,     /* read once, in a folder that has gone quiet */
	RANK_READ_ONCE, /* newest first */
	RANK_REREAD,    /* least recently read first */
	RANK_AWAITED,   /* fetched a moment ago, or prefetched and not yet read */
	rank_count
};

/* A whole object, or one piece of it. */
struct heat_item {
	uint64_t id, folder;
};

struct heat;

struct heat *heat_create(void);
void heat_destroy(struct heat *heat);

/* Sets the scale of "a moment ago" and "gone quiet". */
void heat_set_capacity(struct heat *heat, uint64_t bytes);

struct heat_item heat_item_of(uint64_t bucket_id, struct str key, uint64_t object_size,
                              uint64_t start);

void heat_admit(struct heat *heat, struct heat_item item, bool prefetched);

/* It was prefetched for a reader who will not come. */
void heat_stop_awaiting(struct heat *heat, struct heat_item item);

/* `from_start`: the read has the item's first byte. `hit`: it was on the drives already. */
void heat_read(struct heat *heat, struct heat_item item, uint64_t bytes, bool from_start, bool hit);

/* For a miss: whether it was read a moment ago, or often enough to displace an older copy. */
bool heat_is_rising(struct heat *heat, struct heat_item item);

struct standing {
	enum rank rank;
	uint64_t order; /* within the rank, lowest first */
	uint32_t age;   /* since it was last read; 0 if it never was */
};

struct standing heat_judge(struct heat *heat, const struct resident *resident);

/* The greatest age that was seen among the copies. */
void heat_set_oldest(struct heat *heat, uint32_t age);

/* Notes a range, and returns how much was read in order right before it. */
uint64_t heat_follow(struct heat *heat, uint64_t name_hash, uint64_t offset, uint64_t size);
