/*
 * Verified blocks in RAM, by blob and block number. Blobs never change and their ids are never
 * reused, so nothing is ever invalidated. Any thread may call; nothing yields.
 *
 * It resists scans as S3-FIFO does. A block gets into the main part only on its second use; until
 * then it waits in a small probation part, or only its name is remembered. Blocks read ahead wait
 * in a part of their own. The main part gives each block that was used since the last round another
 * one. For ten minutes after the serving class has used a block there, only that class evicts it.
 */
#pragma once

#include "base/status.h"
#include "base/str.h"

enum {
	cache_block_size_max = 64 * 1024
};

struct cache;

struct cache_key {
	uint64_t blob;
	uint32_t block;
};

/* Keeps a block's bytes in place until it is released. */
struct cache_hold {
	struct cache_segment *segment;
};

enum cache_offer {
	CACHE_SMALL_READ, /* worth a copy on the chance of a second use */
	CACHE_LARGE_READ, /* copied only if it was read a short while ago */
	CACHE_READAHEAD,  /* about to have its first use */
};

struct cache *cache_create(uint64_t bytes, struct problem *problem);
void cache_destroy(struct cache *cache);

/* Cache buckets borrow from the same budget: all but a few segments, which keep it working. */
uint64_t cache_lendable_bytes(const struct cache *cache);

/*
 * Gives up or takes back memory until `bytes` are lent, and returns how many are. That is less
 * while readers hold what would go next. One caller at a time.
 */
uint64_t cache_lend(struct cache *cache, uint64_t bytes);

uint64_t cache_filled_bytes(const struct cache *cache);

bool cache_find(struct cache *cache, struct cache_key key, struct str *block,
                struct cache_hold *hold);
void cache_release(struct cache_hold hold);

/* Does not count as a use. */
bool cache_contains(struct cache *cache, struct cache_key key);

/* Tells the cache of a block that was read from a drive. It may keep a copy. */
void cache_offer(struct cache *cache, struct cache_key key, struct str block, enum cache_offer why);
