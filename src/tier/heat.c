#include "tier/heat.h"

#include <stdlib.h>

#include "base/clock.h"
#include "tier/watch.h"

/* Objects this large tend to have a folder for each model or dataset; small ones, a tree. */
#define OWN_FOLDER_BYTES (32 * MIB)

enum {
	use_count = 1 << 19,
	folder_count = 1 << 14,
	trail_count = 1024,
	lock_count = 64,
	tick_shift = 16,
	quiet_after_s = 60,
	abandoned_after_s = 3600,
};

/* Times are ticks of the clock, which wrap: only their differences count. */
struct use {
	uint16_t tag;
	uint8_t reads;
	bool reread : 1, prefetched : 1;
	uint32_t last, before_last, admitted;
};

struct folder_use {
	_Atomic uint32_t last, last_s;
};

struct trail {
	uint64_t name_hash, expected, run_bytes;
};

struct heat {
	_Atomic uint64_t clock_bytes, capacity_bytes;
	_Atomic uint32_t oldest_age;
	uint64_t started_ms;
	struct {
		alignas(64) pthread_mutex_t mutex;
	} locks[lock_count];
	struct folder_use folders[folder_count];
	struct trail trails[trail_count];
	struct use *uses;
};

struct heat *heat_create(void)
{
	struct heat *heat = must_allocate_aligned(alignof(struct heat), sizeof(*heat));
	memset(heat, 0, sizeof(*heat));
	heat->started_ms = clock_steady_ms();
	heat->uses = must_calloc(use_count, sizeof(*heat->uses));
	for (size_t i = 0; i < lock_count; i++)
		pthread_mutex_init(&heat->locks[i].mutex, NULL);
	return heat;
}

void heat_destroy(struct heat *heat)
{
	free(heat->uses);
	free(heat);
}

void heat_set_capacity(struct heat *heat, uint64_t bytes)
{
	heat->capacity_bytes = bytes;
}

void heat_set_oldest(struct heat *heat, uint32_t age)
{
	heat->oldest_age = age;
}

static uint32_t now_of(const struct heat *heat)
{
	return (uint32_t)(heat->clock_bytes >> tick_shift);
}

/* Another thread may have stamped a time after `now` was read. */
static uint32_t age_of(uint32_t now, uint32_t time)
{
	return now - time > INT32_MAX ? 0 : now - time;
}

/* From 1, so that 0 stands for a folder that was never read. */
static uint32_t uptime_s(const struct heat *heat)
{
	return (uint32_t)((clock_steady_ms() - heat->started_ms) / 1000) + 1;
}

static uint64_t ticks_of_share(const struct heat *heat, uint64_t divisor)
{
	return heat->capacity_bytes / divisor >> tick_shift;
}

struct heat_item heat_item_of(uint64_t bucket_id, struct str key, uint64_t object_size,
                              uint64_t start)
{
	const char *slash = object_size >= OWN_FOLDER_BYTES ? memrchr(key.data, '/', key.size)
	                                                    : memchr(key.data, '/', key.size);
	struct str folder = str_head(key, slash ? (size_t)(slash - key.data) : 0);
	return (struct heat_item){mix_u64(name_hash(bucket_id, key) + start),
	                          name_hash(bucket_id, folder)};
}

static pthread_mutex_t *lock_of(struct heat *heat, uint64_t id)
{
	return &heat->locks[id % lock_count].mutex;
}

static uint16_t tag_of(struct heat_item item)
{
	return (uint16_t)(item.id >> 48) | 1;
}

static void touch_folder(struct heat *heat, struct heat_item item, uint32_t now)
{
	struct folder_use *folder = &heat->folders[item.folder % folder_count];
	atomic_store_explicit(&folder->last, now, memory_order_relaxed);
	atomic_store_explicit(&folder->last_s, uptime_s(heat), memory_order_relaxed);
}

/* Takes the slot over from whatever else hashes there. */
static struct use *claim(struct heat *heat, struct heat_item item, uint32_t now)
{
	struct use *use = &heat->uses[item.id % use_count];
	if (use->tag != tag_of(item))
		*use = (struct use){tag_of(item), .last = now, .admitted = now};
	return use;
}

void heat_admit(struct heat *heat, struct heat_item item, bool prefetched)
{
	uint32_t now = now_of(heat);
	touch_folder(heat, item, now);
	pthread_mutex_lock(lock_of(heat, item.id));
	struct use *use = claim(heat, item, now);
	use->admitted = now;
	use->prefetched = prefetched;
	pthread_mutex_unlock(lock_of(heat, item.id));
}

void heat_stop_awaiting(struct heat *heat, struct heat_item item)
{
	pthread_mutex_lock(lock_of(heat, item.id));
	struct use *use = &heat->uses[item.id % use_count];
	if (use->tag == tag_of(item))
		use->prefetched = false;
	pthread_mutex_unlock(lock_of(heat, item.id));
}

static bool outruns_oldest(const struct heat *heat, const struct use *use, uint32_t now)
{
	return use->reads >= 2 && age_of(now, use->before_last) < heat->oldest_age;
}

static struct use use_of(struct heat *heat, struct heat_item item)
{
	pthread_mutex_lock(lock_of(heat, item.id));
	struct use use = heat->uses[item.id % use_count];
	pthread_mutex_unlock(lock_of(heat, item.id));
	return use.tag == tag_of(item) ? use : (struct use){0};
}

bool heat_is_rising(struct heat *heat, struct heat_item item)
{
	struct use use = use_of(heat, item);
	uint32_t now = now_of(heat);
	return (use.reads && age_of(now, use.last) <= ticks_of_share(heat, 64)) ||
	       outruns_oldest(heat, &use, now);
}

void heat_read(struct heat *heat, struct heat_item item, uint64_t bytes, bool from_start, bool hit)
{
	uint32_t now =
		(uint32_t)((atomic_fetch_add(&heat->clock_bytes, bytes) + bytes) >> tick_shift);
	touch_folder(heat, item, now);
	pthread_mutex_lock(lock_of(heat, item.id));
	struct use *use = claim(heat, item, now);
	/* The ranges of one pass over an item count as one read. */
	uint64_t gap =
		age_of(now, use->last) - min_u64(age_of(now, use->last), bytes >> tick_shift);
	if (from_start || !use->reads || gap > ticks_of_share(heat, 64)) {
		use->reread =
			hit && !use->prefetched ? use->reads > 0 : outruns_oldest(heat, use, now);
		use->before_last = use->last;
		use->reads += use->reads < UINT8_MAX;
	}
	use->last = now;
	use->prefetched = false;
	pthread_mutex_unlock(lock_of(heat, item.id));
}

static enum rank rank_of(struct heat *heat, struct heat_item item, const struct use *use,
                         bool fetched)
{
	const struct folder_use *folder = &heat->folders[item.folder % folder_count];
	uint32_t now = now_of(heat), last_s = folder->last_s,
		 idle_s = age_of(uptime_s(heat), last_s);
	if ((!fetched && !use->reads && !use->prefetched) || idle_s > abandoned_after_s)
		return RANK_UNWANTED;
	if (use->prefetched)
		return RANK_AWAITED;
	if (use->reread)
		return RANK_REREAD;
	if (!last_s || idle_s > quiet_after_s ||
	    age_of(now, folder->last) > ticks_of_share(heat, 16))
		return RANK_PAST;
	uint64_t age = min_u64(age_of(now, use->last), age_of(now, use->admitted));
	return use->tag && age <= ticks_of_share(heat, 64) ? RANK_AWAITED : RANK_READ_ONCE;
}

struct standing heat_judge(struct heat *heat, const struct resident *resident)
{
	struct heat_item item = heat_item_of(resident->bucket_id, resident->key,
	                                     resident->object_size, resident->start);
	struct use use = use_of(heat, item);
	struct standing standing = {rank_of(heat, item, &use, resident->fetched),
	                            resident->sequence,
	                            use.reads ? age_of(now_of(heat), use.last) : 0};
	if (standing.rank == RANK_REREAD)
		standing.order = ~(uint64_t)standing.age;
	else if (standing.rank >= RANK_READ_ONCE)
		standing.order = ~resident->sequence;
	return standing;
}

uint64_t heat_follow(struct heat *heat, uint64_t name_hash, uint64_t offset, uint64_t size)
{
	pthread_mutex_lock(lock_of(heat, name_hash));
	struct trail *trail = &heat->trails[name_hash % trail_count];
	uint64_t run_bytes =
		trail->name_hash == name_hash && trail->expected == offset ? trail->run_bytes : 0;
	*trail = (struct trail){name_hash, offset + size, run_bytes + size};
	pthread_mutex_unlock(lock_of(heat, name_hash));
	return run_bytes;
}
