#include "kv/ram.h"

#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>

#include "base/pages.h"
#include "kv/value.h"
#include "runtime/event.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

#define HUGE_PAGE_SIZE (2 * MIB)
#define LIMIT_MIN (4 * MIB)
#define AHEAD_BYTES_MAX (256 * MIB)
#define MOVED_BYTES_MAX (64 * MIB) /* in one round */
#define HEAP_SLACK_BYTES (8 * MIB)

enum {
	block_cache_idle_ms = 30 * 1000,
	rereads_to_enter = 2,
};

struct waiter {
	struct list link;
	size_t size;
	struct run *run;
	struct event served;
};

static bool blocks_are_read(struct kv *kv)
{
	struct kv_ram *ram = &kv->ram;
	uint64_t reads =
		telemetry_counter(COUNTER_CACHE_HITS) + telemetry_counter(COUNTER_CACHE_MISSES);
	if (reads != ram->block_reads)
		ram->block_read_ms = kv_now_ms(kv);
	ram->block_reads = reads;
	return kv_now_ms(kv) <= ram->block_read_ms + block_cache_idle_ms;
}

/* A block cache that is in use keeps what it has filled and some more, up to its share. */
static uint64_t fair_limit(struct kv *kv)
{
	struct kv_ram *ram = &kv->ram;
	uint64_t share = ram->bytes_max / 100 * (100 - knob(KNOB_CACHE_BUCKET_PERCENT));
	uint64_t wish = cache_filled_bytes(kv->store->cache) + ram->bytes_max / 16;
	uint64_t claim = blocks_are_read(kv) ? min_u64(share, wish) : 0;
	uint64_t bytes = less_u64(ram->bytes_max, claim + ram->index_bytes + MIB);
	return max_u64(align_down(bytes, HUGE_PAGE_SIZE), LIMIT_MIN);
}

bool ram_open(struct kv *kv, struct problem *problem)
{
	struct kv_ram *ram = &kv->ram;
	ram->bytes_max = cache_lendable_bytes(kv->store->cache);
	ram->mapping = mmap(NULL, ram->bytes_max + HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (ram->mapping == MAP_FAILED)
		return problem_set(problem, "cannot map memory for cache buckets: %s",
		                   strerror(errno));
	ram->base = ram->mapping + -(uintptr_t)ram->mapping % HUGE_PAGE_SIZE;
	pages_prefer_huge(ram->base, ram->bytes_max);
	space_init(&ram->space);
	list_init(&ram->warm);
	list_init(&ram->cold);
	list_init(&ram->waiters);
	space_set_limit(&ram->space, fair_limit(kv));
	return true;
}

void ram_close(struct kv *kv)
{
	assert(!kv->ram.index_bytes);
	space_destroy(&kv->ram.space);
	munmap(kv->ram.mapping, kv->ram.bytes_max + HUGE_PAGE_SIZE);
	cache_lend(kv->store->cache, 0);
}

static bool grow(struct kv *kv)
{
	struct kv_ram *ram = &kv->ram;
	uint64_t size = align_down(ram->space.size, HUGE_PAGE_SIZE) + HUGE_PAGE_SIZE;
	uint64_t loan = size + ram->index_bytes;
	if (size > ram->space.limit || cache_lend(kv->store->cache, loan) < loan)
		return false;
	space_extend(&ram->space, size);
	return true;
}

static void drop(struct kv *kv, struct piece *piece)
{
	piece_set_state(kv, piece, PIECE_UNLISTED);
	piece_set_ram(piece, NULL);
}

static struct run *try_take(struct kv *kv, size_t size)
{
	struct run *run;
	while (!(run = space_take(&kv->ram.space, size))) {
		if (grow(kv))
			continue;
		if (list_is_empty(&kv->ram.cold))
			break;
		drop(kv, CONTAINER_OF(kv->ram.cold.next, struct piece, link));
	}
	return run;
}

yields struct run *ram_take(struct kv *kv, size_t size)
{
	struct waiter waiter = {.size = size};
	if (list_is_empty(&kv->ram.waiters)) {
		if ((waiter.run = try_take(kv, size)))
			return waiter.run;
		kv->ram.served_ms = kv_now_ms(kv);
	}
	list_append(&kv->ram.waiters, &waiter.link);
	kv_unlock(kv);
	telemetry_add(COUNTER_SPILL_WAITS, 1);
	event_wait_for(&waiter.served, WAIT_DRIVE);
	kv_lock(kv);
	return waiter.run;
}

static void wake_first(struct kv *kv)
{
	event_set(&CONTAINER_OF(list_pop(&kv->ram.waiters), struct waiter, link)->served);
}

void ram_serve_waiters(struct kv *kv)
{
	while (!list_is_empty(&kv->ram.waiters)) {
		struct waiter *first = CONTAINER_OF(kv->ram.waiters.next, struct waiter, link);
		if (!(first->run = try_take(kv, first->size)))
			return;
		kv->ram.served_ms = kv_now_ms(kv);
		wake_first(kv);
	}
}

void ram_touch(struct kv *kv, struct piece *piece)
{
	piece->used_tick = ++kv->ram.tick;
	if (piece->state != PIECE_SPILLING)
		piece_set_state(kv, piece, PIECE_WARM);
}

/* The spill keeps that much free or cold, so that a writer seldom waits for it. */
static uint64_t ahead_bytes(const struct kv_ram *ram)
{
	return min_u64(max_u64(ram->space.limit / 16, 2 * MIB), AHEAD_BYTES_MAX);
}

/* A set that is read over and over and does not fit stays where it is. */
struct run *ram_invite(struct kv *kv, struct piece *piece)
{
	struct kv_ram *ram = &kv->ram;
	bool is_soon =
		!list_is_empty(&ram->warm) &&
		piece->used_tick > CONTAINER_OF(ram->warm.next, struct piece, link)->used_tick;
	piece->rereads = is_soon ? (uint8_t)min_u64(piece->rereads + 1, rereads_to_enter) : 0;
	piece->used_tick = ++ram->tick;
	bool has_room = ram->space.used_bytes + piece->size + ahead_bytes(ram) <= ram->space.limit;
	if (!list_is_empty(&ram->waiters) || (!has_room && piece->rereads < rereads_to_enter))
		return NULL;
	piece->rereads = 0;
	return try_take(kv, piece->size);
}

bool ram_wants_spill(const struct kv *kv)
{
	const struct kv_ram *ram = &kv->ram;
	return !list_is_empty(&ram->warm) &&
	       (!list_is_empty(&ram->waiters) ||
	        ram->space.used_bytes + ahead_bytes(ram) > ram->space.limit + ram->leaving_bytes);
}

static uint64_t rank_neighbour(const struct run *run, const void *unused)
{
	(void)unused;
	const struct piece *piece = run->owner;
	if (piece->state != PIECE_WARM)
		return 0;
	return run->holds > 1 ? RUN_BARRED : piece->used_tick;
}

/* The pieces of a site go to the front of the line, where a tick of 0 tells them from the rest. */
struct piece *ram_next_to_spill(struct kv *kv)
{
	struct kv_ram *ram = &kv->ram;
	struct piece *coldest = CONTAINER_OF(ram->warm.next, struct piece, link);
	if (list_is_empty(&ram->waiters) || !coldest->used_tick)
		return coldest;
	size_t size = CONTAINER_OF(ram->waiters.next, struct waiter, link)->size;
	struct site site;
	space_find_site(coldest->ram, size, rank_neighbour, NULL, &site);
	for (size_t i = 1; i < site.count; i++) {
		struct piece *piece = site.runs[i]->owner;
		if (piece->state != PIECE_WARM)
			continue;
		piece->used_tick = 0;
		list_remove(&piece->link);
		list_prepend(&ram->warm, &piece->link);
		coldest->used_tick = 0;
	}
	return CONTAINER_OF(ram->warm.next, struct piece, link);
}

/* Moves a piece from beyond the limit. Those who read or spill it keep the old run till then. */
static yields bool move_down(struct kv *kv, struct run *old)
{
	struct piece *piece = old->owner;
	if (piece->drive) {
		drop(kv, piece);
		return true;
	}
	struct run *run = try_take(kv, piece->size);
	if (!run)
		return false;
	old->holds++;
	kv_unlock(kv);
	memcpy(ram_data(kv, run), ram_data(kv, old), run->size);
	kv_lock(kv);
	if (old->owner)
		piece_set_ram(old->owner, run);
	else
		space_release(run);
	space_release(old);
	return true;
}

static yields void give_back(struct kv *kv)
{
	struct kv_ram *ram = &kv->ram;
	for (uint64_t moved = 0; moved < MOVED_BYTES_MAX; kv_pause(kv, 0)) {
		struct run *old = space_last_in_the_way(&ram->space);
		moved += old ? old->size : 0;
		if (!old || !move_down(kv, old))
			break;
	}
	uint64_t old_size = ram->space.size;
	space_trim(&ram->space);
	uint64_t size = ram->space.size;
	bool heap_is_slack = ram->index_bytes + HEAP_SLACK_BYTES < ram->index_peak_bytes;
	ram->index_peak_bytes =
		max_u64(ram->index_bytes, heap_is_slack ? 0 : ram->index_peak_bytes);

	/* It cannot grow into these pages meanwhile: only this thread raises the limit. */
	kv_unlock(kv);
	/* A page may be larger than the unit of runs. */
	uint64_t kept = align_up(size, pages_size());
	if (kept < old_size)
		madvise(ram->base + kept, old_size - kept, MADV_DONTNEED);
	if (heap_is_slack)
		malloc_trim(0);
	kv_lock(kv);
	cache_lend(kv->store->cache, ram->space.size + ram->index_bytes);
}

yields void ram_keep(struct kv *kv)
{
	struct space *space = &kv->ram.space;
	uint64_t limit = fair_limit(kv), used = space->used_bytes;
	uint64_t needed = align_up(used + used / 2 + LIMIT_MIN, HUGE_PAGE_SIZE);
	bool is_hoarding = space->size > needed + used / 2 && blocks_are_read(kv);
	space_set_limit(space, is_hoarding ? min_u64(limit, needed) : limit);
	give_back(kv);
	space_set_limit(space, limit);
	ram_serve_waiters(kv);
	if (kv_is_out_of_time(kv) || kv_now_ms(kv) > kv->ram.served_ms + kv_patience_ms)
		while (!list_is_empty(&kv->ram.waiters))
			wake_first(kv);
}
