#include "runtime/event.h"

#include <semaphore.h>

#include "runtime/worker.h"

struct event_waiter {
	struct fiber *fiber; /* NULL for a plain thread */
	sem_t semaphore;
};

/* Stands in an event that has been set. */
static struct event_waiter no_more_waiting;

void event_set(struct event *event)
{
	struct event_waiter *waiter = atomic_exchange(&event->waiter, &no_more_waiting);
	assert(waiter != &no_more_waiting);
	if (waiter && waiter->fiber)
		fiber_wake(waiter->fiber);
	else if (waiter)
		sem_post(&waiter->semaphore);
}

yields void event_wait_for(struct event *event, enum wait wait)
{
	struct event_waiter waiter = {this_worker ? this_worker->running : NULL};
	struct event_waiter *expected = NULL;
	if (waiter.fiber) {
		if (atomic_compare_exchange_strong(&event->waiter, &expected, &waiter))
			fiber_suspend(wait);
		return;
	}
	sem_init(&waiter.semaphore, 0, 0);
	if (atomic_compare_exchange_strong(&event->waiter, &expected, &waiter))
		while (sem_wait(&waiter.semaphore))
			;
	sem_destroy(&waiter.semaphore);
}
