/*
 * A buddy allocator over one mapping. Its books are kept apart, so free buffers stay untouched. A
 * request thread takes tiny buffers from a shelf of its own, without the lock.
 */
#include "runtime/pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/event.h"
#include "runtime/fair.h"
#include "runtime/runtime.h"
#include "telemetry/telemetry.h"

enum {
	order_count = 9,
	not_free = 0xff,
	small_size_max = 16 * 1024,
	huge_page_size = 2 * 1024 * 1024,
	urgent_reserve_share = 16, /* 1/16 of the pool is for urgent requests alone */
	spare_share = 8,           /* extra buffers come only from above the last eighth */
	/* What a tenant may hold, in times what it leaves free. */
	spare_times_free = 3,
	needed_times_free = 5,
	/* Shelves take at most this share of what the pool has above the least size. */
	shelves_share = 16,
	shelves_pool_size_min = 32 * 1024 * 1024,
};

_Static_assert(pool_buffer_size_min << (order_count - 1) == pool_buffer_size_max, "orders");

struct waiter {
	struct fair_item turn;
	unsigned order;
	char *data;
	struct event served;
};

/* One largest buffer, cut into 64 tiny ones. Its thread takes them, and any gives them back. */
struct shelf {
	alignas(64) _Atomic uint64_t free_slots;
	char *data;
};

_Static_assert(64 * small_size_max == pool_buffer_size_max, "a bit for each slot");

struct pool {
	struct shelf shelves[runtime_threads_max];
	struct shelf **shelf_of; /* by largest buffer */
	atomic_size_t shelves_left;
	char *mapping, *base;

	alignas(64) pthread_mutex_t lock;
	uint64_t bytes, free_bytes;
	size_t fresh_unit; /* from here on, nothing was ever used */
	struct list free[order_count];
	struct list *links;   /* by unit */
	uint8_t *free_orders; /* by unit: the order of the free buffer that starts there */
	uint16_t *holders;    /* by unit: of the buffer that starts there */
	uint64_t held_bytes[fair_holders];
	struct fair_queue waiters[2]; /* the urgent ones second */
	atomic_uint waiting[fair_holders];
	atomic_bool blocked; /* someone waits who is within their share */
};

static size_t size_of_order(unsigned order)
{
	return (size_t)pool_buffer_size_min << order;
}

static unsigned order_for(size_t size)
{
	assert(size <= pool_buffer_size_max);
	unsigned order = 0;
	while (size_of_order(order) < size)
		order++;
	return order;
}

static void mark_free(struct pool *pool, size_t unit, unsigned order)
{
	pool->free_orders[unit] = (uint8_t)order;
	list_prepend(&pool->free[order], &pool->links[unit]);
}

/* Leaves at least `keep_bytes` free. */
static char *allocate(struct pool *pool, unsigned order, uint64_t keep_bytes, uint16_t holder)
{
	if (pool->free_bytes < size_of_order(order) + keep_bytes)
		return NULL;
	unsigned found = order;
	while (found < order_count - 1 && list_is_empty(&pool->free[found]))
		found++;
	struct list *link = list_pop(&pool->free[found]);
	size_t unit = link ? (size_t)(link - pool->links) : pool->fresh_unit;
	if (!link) {
		if (unit * pool_buffer_size_min == pool->bytes)
			return NULL;
		pool->fresh_unit += (size_t)1 << found;
	}
	pool->free_orders[unit] = not_free;
	while (found-- > order)
		mark_free(pool, unit + ((size_t)1 << found), found);
	pool->free_bytes -= size_of_order(order);
	pool->held_bytes[holder] += size_of_order(order);
	pool->holders[unit] = holder;
	return pool->base + unit * pool_buffer_size_min;
}

static void release(struct pool *pool, const char *data, unsigned order)
{
	size_t unit = (size_t)(data - pool->base) / pool_buffer_size_min;
	assert(pool->free_orders[unit] == not_free);
	pool->free_bytes += size_of_order(order);
	pool->held_bytes[pool->holders[unit]] -= size_of_order(order);
	for (; order < order_count - 1; order++) {
		size_t buddy = unit ^ (size_t)1 << order;
		if (pool->free_orders[buddy] != order)
			break;
		list_remove(&pool->links[buddy]);
		pool->free_orders[buddy] = not_free;
		unit &= buddy;
	}
	mark_free(pool, unit, order);
}

static uint16_t holder_of(struct ticket ticket)
{
	return ticket.tenant % fair_holders;
}

/* The server's own work never stalls on a client, and tiny buffers are bounded by connections. */
static bool is_within_share(const struct fair_item *item, void *context)
{
	const struct pool *pool = context;
	return !item->ticket.tenant || item->cost <= small_size_max ||
	       fair_may_hold(pool->held_bytes[holder_of(item->ticket)], item->cost,
	                     pool->free_bytes, needed_times_free);
}

/* Moves the waiters that can now be served, in order, to `served`. */
static void serve_waiters(struct pool *pool, struct list *served)
{
	for (;;) {
		struct fair_item *next = fair_next(&pool->waiters[true], is_within_share, pool);
		bool urgent = next != NULL;
		if (!urgent && !(next = fair_next(&pool->waiters[false], is_within_share, pool))) {
			pool->blocked = false;
			return;
		}
		struct waiter *waiter = CONTAINER_OF(next, struct waiter, turn);
		uint64_t keep_bytes = urgent ? 0 : pool->bytes / urgent_reserve_share;
		waiter->data = allocate(pool, waiter->order, keep_bytes, holder_of(next->ticket));
		if (!waiter->data) {
			pool->blocked = true;
			return;
		}
		fair_take(&pool->waiters[urgent], next);
		pool->waiting[holder_of(next->ticket)]--;
		list_append(served, &next->line);
	}
}

static void wake_waiters(struct list *served)
{
	for (struct list *link; (link = list_pop(served));)
		event_set(&CONTAINER_OF(link, struct waiter, turn.line)->served);
}

static void stock(struct pool *pool, struct shelf *shelf)
{
	pthread_mutex_lock(&pool->lock);
	if (pool->shelves_left && !pool->blocked &&
	    (shelf->data = allocate(pool, order_count - 1, pool->bytes / spare_share, 0))) {
		pool->shelves_left--;
		pool->shelf_of[(shelf->data - pool->base) / pool_buffer_size_max] = shelf;
		shelf->free_slots = UINT64_MAX;
	}
	pthread_mutex_unlock(&pool->lock);
}

static struct buffer take_from_shelf(struct pool *pool, size_t size)
{
	int thread = runtime_thread_number();
	if (size > small_size_max || thread < 0)
		return (struct buffer){0};
	struct shelf *shelf = &pool->shelves[thread];
	if (!shelf->data && pool->shelves_left)
		stock(pool, shelf);
	uint64_t free_slots = shelf->free_slots;
	if (!free_slots)
		return (struct buffer){0};
	size_t slot = (size_t)__builtin_ctzll(free_slots);
	shelf->free_slots &= ~(UINT64_C(1) << slot);
	return (struct buffer){shelf->data + slot * small_size_max, size_of_order(order_for(size))};
}

static bool put_on_shelf(struct pool *pool, const char *data)
{
	struct shelf *shelf = pool->shelf_of[(data - pool->base) / pool_buffer_size_max];
	if (shelf)
		shelf->free_slots |= UINT64_C(1) << (data - shelf->data) / small_size_max;
	return shelf;
}

struct pool *pool_create(uint64_t bytes, struct problem *problem)
{
	bytes = max_u64(align_down(bytes, huge_page_size), huge_page_size);
	char *mapping = mmap(NULL, bytes + huge_page_size, PROT_READ | PROT_WRITE,
	                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapping == MAP_FAILED) {
		problem_set(problem, "cannot map %llu MiB for buffers: %s; lower --memory",
		            (unsigned long long)(bytes / MIB), strerror(errno));
		return NULL;
	}
	struct pool *pool = must_allocate_aligned(alignof(struct pool), sizeof(*pool));
	memset(pool, 0, sizeof(*pool));
	pthread_mutex_init(&pool->lock, NULL);
	pool->mapping = mapping;
	pool->base = mapping + (align_up((uintptr_t)mapping, huge_page_size) - (uintptr_t)mapping);
	pool->bytes = pool->free_bytes = bytes;
	/* Direct I/O pins a huge page in one step, and reaches the drive as one segment. */
	madvise(pool->base, bytes, MADV_HUGEPAGE);
	pool->links = must_calloc(bytes / pool_buffer_size_min, sizeof(*pool->links));
	pool->free_orders = must_calloc(bytes / pool_buffer_size_min, 1);
	memset(pool->free_orders, not_free, bytes / pool_buffer_size_min);
	for (size_t order = 0; order < order_count; order++)
		list_init(&pool->free[order]);
	pool->holders = must_calloc(bytes / pool_buffer_size_min, sizeof(*pool->holders));
	pool->shelf_of = must_calloc(bytes / pool_buffer_size_max, sizeof(void *));
	pool->shelves_left = (bytes - min_u64(bytes, shelves_pool_size_min)) / shelves_share /
	                     pool_buffer_size_max;
	fair_init(&pool->waiters[false]);
	fair_init(&pool->waiters[true]);
	return pool;
}

uint64_t pool_size(const struct pool *pool)
{
	return pool->bytes;
}

void pool_destroy(struct pool *pool)
{
	for (size_t i = 0; i < runtime_threads_max; i++)
		if (pool->shelves[i].free_slots == UINT64_MAX)
			release(pool, pool->shelves[i].data, order_count - 1);
	assert(pool->free_bytes == pool->bytes);
	munmap(pool->mapping, pool->bytes + huge_page_size);
	pthread_mutex_destroy(&pool->lock);
	free(pool->links);
	free(pool->free_orders);
	free(pool->holders);
	free(pool->shelf_of);
	free(pool);
}

yields struct buffer pool_take(struct pool *pool, size_t size, bool urgent)
{
	struct buffer tiny = take_from_shelf(pool, size);
	if (tiny.data)
		return tiny;
	struct waiter waiter = {.order = order_for(size)};
	struct ticket ticket = fiber_ticket();
	struct list served;
	list_init(&served);
	pthread_mutex_lock(&pool->lock);
	fair_add(&pool->waiters[urgent || size <= small_size_max], &waiter.turn, ticket,
	         size_of_order(waiter.order));
	pool->waiting[holder_of(ticket)]++;
	serve_waiters(pool, &served);
	telemetry_add(COUNTER_POOL_WAITS, !waiter.data);
	pthread_mutex_unlock(&pool->lock);
	wake_waiters(&served);
	event_wait_for(&waiter.served, WAIT_MEMORY);
	return (struct buffer){waiter.data, size_of_order(waiter.order)};
}

struct buffer pool_try_take(struct pool *pool, size_t size)
{
	struct buffer tiny = take_from_shelf(pool, size);
	if (tiny.data)
		return tiny;
	unsigned order = order_for(size);
	uint16_t holder = holder_of(fiber_ticket());
	char *data = NULL;
	pthread_mutex_lock(&pool->lock);
	if (!pool_is_contended(pool) &&
	    fair_may_hold(pool->held_bytes[holder], size_of_order(order), pool->free_bytes,
	                  spare_times_free))
		data = allocate(pool, order, pool->bytes / spare_share, holder);
	pthread_mutex_unlock(&pool->lock);
	return (struct buffer){data, data ? size_of_order(order) : 0};
}

void pool_give(struct pool *pool, struct buffer *buffer)
{
	if (!buffer->data || put_on_shelf(pool, buffer->data)) {
		*buffer = (struct buffer){0};
		return;
	}
	struct list served;
	list_init(&served);
	pthread_mutex_lock(&pool->lock);
	release(pool, buffer->data, order_for(buffer->size));
	if (pool->waiters[false].count || pool->waiters[true].count)
		serve_waiters(pool, &served);
	pthread_mutex_unlock(&pool->lock);
	*buffer = (struct buffer){0};
	wake_waiters(&served);
}

bool pool_is_contended(struct pool *pool)
{
	return pool->blocked || pool->waiting[holder_of(fiber_ticket())];
}
