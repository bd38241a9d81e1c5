/* Blocks are appended to segments and evicted a segment at a time, so memory cannot fragment. */
#include "cache/cache.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/pages.h"
#include "runtime/runtime.h"

enum {
	segment_size = 1024 * 1024,
	/* Small shards hold a working set less evenly, so only a large cache has many. */
	few_shards = 16,
	few_shards_segments_min = 32,
	shards_max = 256,
	many_shards_segments_min = 256,
	/* Small, so that a scan keeps reusing memory that is mapped and warm. */
	probation_segments = 2,
	ahead_share = 8,
	entry_footprint_min = 512, /* bounds the length of the hash chains */
	bytes_per_chain = 4096,
	evictions_per_insert_max = 4,
	ghost_ways = 8,
	tiny_block_size_max = 16 * 1024,
	served_stay_s = 600,
};

struct entry {
	struct entry *next;
	uint64_t blob;
	uint32_t block, size;
	uint32_t stays_until_s; /* against all but the serving class, which has used it */
	int8_t uses;            /* -1: read ahead and not yet used */
	bool live, in_main;
	char data[];
};

struct cache_segment {
	struct list link;
	char *data;
	size_t used;
	bool is_filled;
	atomic_uint holds;
};

struct part {
	struct list segments; /* the oldest first; the last is being filled */
	struct list unused;
	struct cache_segment *first;
	size_t count, lent; /* the last are lent first, so few huge pages are cut in two */
	atomic_size_t filled;
};

struct shard {
	alignas(64) pthread_mutex_t lock;
	struct part probation, ahead, main;
	struct entry **chains;
	uint32_t *ghosts; /* fingerprints of blocks that were lately seen and not kept */
	size_t chain_count, ghost_count;
	uint64_t ghosts_noted;
};

struct cache {
	char *memory;
	size_t segment_count, shard_count;
	struct cache_segment *segments;
	size_t lent_count, next_lender;
	struct shard shards[shards_max];
};

static uint64_t hash_of(struct cache_key key)
{
	return mix_u64(mix_u64(key.blob) + key.block);
}

static struct cache_key key_of(const struct entry *entry)
{
	return (struct cache_key){entry->blob, entry->block};
}

static size_t footprint(size_t block_size)
{
	return max_u64(align_up(sizeof(struct entry) + block_size, 64), entry_footprint_min);
}

static struct shard *lock_shard(struct cache *cache, struct cache_key key)
{
	struct shard *shard = &cache->shards[(hash_of(key) >> 48) % cache->shard_count];
	pthread_mutex_lock(&shard->lock);
	return shard;
}

/* The link that points to the key's entry, or the null link at the end of its chain. */
static struct entry **find_link(struct shard *shard, struct cache_key key)
{
	struct entry **link = &shard->chains[hash_of(key) % shard->chain_count];
	while (*link && ((*link)->blob != key.blob || (*link)->block != key.block))
		link = &(*link)->next;
	return link;
}

static void forget(struct shard *shard, struct entry *entry)
{
	*find_link(shard, key_of(entry)) = entry->next;
	entry->live = false;
}

/*
 * Tells whether the key was noted, and notes it if not. It displaces one of its set by chance: in
 * any fixed order, keys that are read in a cycle could displace each other for ever.
 */
static bool haunts(struct shard *shard, struct cache_key key)
{
	uint64_t hash = hash_of(key);
	uint32_t *set = &shard->ghosts[hash % (shard->ghost_count / ghost_ways) * ghost_ways];
	uint32_t fingerprint = (uint32_t)(hash >> 24) | 1;
	uint32_t *place = &set[mix_u64(++shard->ghosts_noted) % ghost_ways];
	for (size_t way = 0; way < ghost_ways; way++) {
		if (set[way] == fingerprint) {
			set[way] = 0;
			return true;
		}
		if (!set[way])
			place = &set[way];
	}
	*place = fingerprint;
	return false;
}

static bool caller_serves(void)
{
	return fiber_ticket().class == CLASS_SERVING;
}

static uint32_t now_s(void)
{
	return (uint32_t)(clock_read_ns(CLOCK_MONOTONIC_COARSE) / 1000000000);
}

/* Drops the segment's entries, but for the used ones of the main part, which move to its front. */
static void evict(struct shard *shard, struct cache_segment *segment)
{
	size_t kept = 0;
	uint32_t spared_after_s = caller_serves() ? UINT32_MAX : now_s();
	for (size_t at = 0, size; at < segment->used; at += size) {
		struct entry *entry = (struct entry *)(segment->data + at);
		size = footprint(entry->size);
		if (!entry->live)
			continue;
		bool spared = entry->stays_until_s > spared_after_s;
		if (entry->in_main && (spared || entry->uses > 0)) {
			entry->uses = (int8_t)(entry->uses - !spared);
			struct entry **link = find_link(shard, key_of(entry));
			*link = kept == at ? entry : memmove(segment->data + kept, entry, size);
			kept += size;
			continue;
		}
		if (!entry->in_main && entry->uses == 0)
			haunts(shard, key_of(entry));
		forget(shard, entry);
	}
	segment->used = kept;
}

static struct cache_segment *newest_with_room(struct part *part, size_t size)
{
	if (list_is_empty(&part->segments))
		return NULL;
	struct cache_segment *newest =
		CONTAINER_OF(part->segments.previous, struct cache_segment, link);
	return newest->used + size <= segment_size ? newest : NULL;
}

static struct cache_segment *make_room(struct shard *shard, struct part *part, size_t size)
{
	struct cache_segment *segment = newest_with_room(part, size);
	for (size_t tries = 0; !segment && tries < evictions_per_insert_max; tries++) {
		struct list *link = list_pop(&part->unused);
		if (link)
			part->filled++;
		else
			link = list_pop(&part->segments);
		struct cache_segment *oldest = CONTAINER_OF(link, struct cache_segment, link);
		oldest->is_filled = true;
		if (!oldest->holds)
			evict(shard, oldest);
		list_append(&part->segments, link);
		segment = newest_with_room(part, size);
	}
	return segment;
}

/* Replaces any entry that the key has. NULL if there is no room to be made just now. */
static struct entry *insert(struct shard *shard, struct part *part, struct cache_key key,
                            struct str block)
{
	struct cache_segment *segment = make_room(shard, part, footprint(block.size));
	if (!segment)
		return NULL;
	struct entry *entry = (struct entry *)(segment->data + segment->used);
	segment->used += footprint(block.size);
	*entry = (struct entry){.blob = key.blob,
	                        .block = key.block,
	                        .size = (uint32_t)block.size,
	                        .stays_until_s = caller_serves() ? now_s() + served_stay_s : 0,
	                        .live = true,
	                        .in_main = part == &shard->main};
	memcpy(entry->data, block.data, block.size);
	struct entry *old = *find_link(shard, key);
	if (old)
		forget(shard, old);
	*find_link(shard, key) = entry;
	return entry;
}

static struct entry *use(struct shard *shard, struct entry *entry)
{
	enum {
		uses_max = 3
	};
	if (!entry->in_main && entry->uses >= 0) {
		struct entry *promoted = insert(shard, &shard->main, key_of(entry),
		                                (struct str){entry->data, entry->size});
		return promoted ? promoted : entry;
	}
	if (entry->uses < uses_max)
		entry->uses++;
	return entry;
}

bool cache_find(struct cache *cache, struct cache_key key, struct str *block,
                struct cache_hold *hold)
{
	struct shard *shard = lock_shard(cache, key);
	struct entry *entry = *find_link(shard, key);
	if (entry) {
		entry = use(shard, entry);
		if (caller_serves())
			entry->stays_until_s = now_s() + served_stay_s;
		*block = (struct str){entry->data, entry->size};
		hold->segment = &cache->segments[((char *)entry - cache->memory) / segment_size];
		hold->segment->holds++;
	}
	pthread_mutex_unlock(&shard->lock);
	return entry != NULL;
}

void cache_release(struct cache_hold hold)
{
	hold.segment->holds--;
}

bool cache_contains(struct cache *cache, struct cache_key key)
{
	struct shard *shard = lock_shard(cache, key);
	bool found = *find_link(shard, key) != NULL;
	pthread_mutex_unlock(&shard->lock);
	return found;
}

/* Reading a tiny block again costs more than the memory that no one has used yet. */
static bool is_cheap(const struct shard *shard, struct str block, enum cache_offer why)
{
	return why == CACHE_SMALL_READ && block.size <= tiny_block_size_max &&
	       !list_is_empty(&shard->main.unused);
}

void cache_offer(struct cache *cache, struct cache_key key, struct str block, enum cache_offer why)
{
	assert(block.size <= cache_block_size_max);
	struct shard *shard = lock_shard(cache, key);
	if (*find_link(shard, key)) {
		/* Another reader was quicker. */
	} else if (why == CACHE_READAHEAD) {
		struct entry *entry = insert(shard, &shard->ahead, key, block);
		if (entry)
			entry->uses = -1;
	} else if (is_cheap(shard, block, why) || haunts(shard, key)) {
		insert(shard, &shard->main, key, block);
	} else if (why == CACHE_SMALL_READ) {
		insert(shard, &shard->probation, key, block);
	}
	pthread_mutex_unlock(&shard->lock);
}

static size_t kept_count(const struct part *part)
{
	return part->count - part->lent;
}

static bool lend_segment(struct shard *shard)
{
	bool is_ahead =
		kept_count(&shard->ahead) > max_u64(kept_count(&shard->main) / ahead_share, 1);
	struct part *part = is_ahead ? &shard->ahead : &shard->main;
	struct cache_segment *segment = &part->first[kept_count(part) - 1];
	if (kept_count(part) == 1 || segment->holds)
		return false;
	for (size_t at = 0; at < segment->used;) {
		struct entry *entry = (struct entry *)(segment->data + at);
		if (entry->live)
			forget(shard, entry);
		at += footprint(entry->size);
	}
	madvise(segment->data, segment_size, MADV_DONTNEED);
	list_remove(&segment->link);
	part->filled -= segment->is_filled;
	part->lent++;
	segment->used = 0;
	segment->is_filled = false;
	return true;
}

static bool take_segment_back(struct shard *shard)
{
	bool is_ahead = !shard->main.lent ||
	                (shard->ahead.lent &&
	                 kept_count(&shard->ahead) < kept_count(&shard->main) / ahead_share);
	struct part *part = is_ahead ? &shard->ahead : &shard->main;
	if (!part->lent)
		return false;
	list_append(&part->unused, &part->first[kept_count(part)].link);
	part->lent--;
	return true;
}

uint64_t cache_lendable_bytes(const struct cache *cache)
{
	return (cache->segment_count - cache->shard_count * (probation_segments + 2)) *
	       segment_size;
}

uint64_t cache_lend(struct cache *cache, uint64_t bytes)
{
	size_t wanted = align_up(bytes, segment_size) / segment_size;
	for (size_t refusals = 0; cache->lent_count != wanted && refusals < cache->shard_count;) {
		/* They come back in the reverse order, so that the shards stay alike. */
		bool lends = cache->lent_count < wanted;
		size_t number = lends ? cache->next_lender++ : --cache->next_lender;
		struct shard *shard = &cache->shards[number % cache->shard_count];
		pthread_mutex_lock(&shard->lock);
		bool done = lends ? lend_segment(shard) : take_segment_back(shard);
		pthread_mutex_unlock(&shard->lock);
		refusals = done ? 0 : refusals + 1;
		if (done)
			cache->lent_count = lends ? cache->lent_count + 1 : cache->lent_count - 1;
	}
	return cache->lent_count * segment_size;
}

uint64_t cache_filled_bytes(const struct cache *cache)
{
	size_t count = 0;
	for (size_t i = 0; i < cache->shard_count; i++)
		count += cache->shards[i].main.filled + cache->shards[i].ahead.filled;
	return count * segment_size;
}

static void init_part(struct part *part, struct cache_segment *segments, size_t count)
{
	part->first = segments;
	part->count = count;
	list_init(&part->segments);
	list_init(&part->unused);
	for (size_t i = 0; i < count; i++)
		list_append(&part->unused, &segments[i].link);
}

static void init_shard(struct shard *shard, struct cache_segment *segments, size_t count)
{
	pthread_mutex_init(&shard->lock, NULL);
	size_t waiting = probation_segments + max_u64(count / ahead_share, 2);
	init_part(&shard->probation, segments, probation_segments);
	init_part(&shard->ahead, segments + probation_segments, waiting - probation_segments);
	init_part(&shard->main, segments + waiting, count - waiting);
	shard->chain_count = count * (segment_size / bytes_per_chain);
	shard->chains = must_calloc(shard->chain_count, sizeof(void *));
	shard->ghost_count = count * (segment_size / cache_block_size_max);
	shard->ghosts = must_calloc(shard->ghost_count, sizeof(*shard->ghosts));
}

static size_t count_shards(size_t segment_count)
{
	size_t few = min_u64(max_u64(segment_count / few_shards_segments_min, 1), few_shards);
	return max_u64(few, min_u64(segment_count / many_shards_segments_min, shards_max));
}

struct cache *cache_create(uint64_t bytes, struct problem *problem)
{
	/* The tables come out of the same budget. */
	size_t segment_count = max_u64(bytes / (segment_size + segment_size / 256), 8);
	size_t shard_count = count_shards(segment_count);
	size_t per_shard = segment_count / shard_count;
	segment_count = per_shard * shard_count;
	char *memory = mmap(NULL, segment_count * segment_size, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED) {
		problem_set(problem, "cannot map %zu MiB for the cache: %s; lower --memory",
		            segment_count, strerror(errno));
		return NULL;
	}
	pages_prefer_huge(memory, segment_count * segment_size);

	struct cache *cache = must_allocate_aligned(alignof(struct cache), sizeof(*cache));
	*cache = (struct cache){memory, segment_count, shard_count, .next_lender = SIZE_MAX / 2};
	cache->segments = must_calloc(segment_count, sizeof(*cache->segments));
	for (size_t i = 0; i < segment_count; i++)
		cache->segments[i].data = memory + i * segment_size;
	for (size_t i = 0; i < shard_count; i++)
		init_shard(&cache->shards[i], &cache->segments[i * per_shard], per_shard);
	return cache;
}

void cache_destroy(struct cache *cache)
{
	for (size_t i = 0; i < cache->shard_count; i++) {
		free(cache->shards[i].chains);
		free(cache->shards[i].ghosts);
	}
	munmap(cache->memory, cache->segment_count * segment_size);
	free(cache->segments);
	free(cache);
}
