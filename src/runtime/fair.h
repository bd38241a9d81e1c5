/*
 * The order in which those who wait for anything shared get it: by class, then by their tenant's
 * weight, then by arrival. The classes share 128:8:1, so serving goes first and nothing starves.
 * This is self-clocked fair queueing on two levels. It allocates nothing, and its owner locks it.
 */
#pragma once

#include "base/list.h"
#include "runtime/ticket.h"

struct fair_item {
	struct ticket ticket;
	uint64_t cost; /* in any unit, the same for the whole queue */

	uint64_t turn;
	struct list line;     /* a ring of its tenant's items */
	struct list in_class; /* only for the first of them */
};

struct fair_queue {
	struct fair_class {
		struct list firsts;
		uint64_t turn; /* among the classes */
		uint64_t now;  /* among its tenants */
	} classes[class_count];
	uint64_t now;
	size_t count;
};

void fair_init(struct fair_queue *queue);
void fair_add(struct fair_queue *queue, struct fair_item *item, struct ticket ticket,
              uint64_t cost);

/* A tenant whose first item is refused waits without holding up the others. */
typedef bool fair_filter(const struct fair_item *item, void *context);

/* Whose turn it is, or NULL. `filter` may be NULL. */
struct fair_item *fair_next(struct fair_queue *queue, fair_filter *filter, void *context);

/* Removes what fair_next has just returned. */
void fair_take(struct fair_queue *queue, struct fair_item *item);

/*
 * What each tenant holds of something that cannot be taken back, such as a stalled connection's
 * buffer. Tenants whose numbers are `fair_holders` apart count as one.
 */
enum {
	fair_holders = 1024
};

/* A tenant may hold `times` what it leaves free: most of the whole when alone, and never all. */
static inline bool fair_may_hold(uint64_t held, uint64_t more, uint64_t free, uint64_t times)
{
	return more <= free && (!held || held + more <= times * (free - more));
}
