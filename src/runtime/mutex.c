#include "runtime/mutex.h"

#include "runtime/event.h"

struct waiter {
	struct list link;
	struct event granted;
};

void mutex_init(struct mutex *mutex)
{
	*mutex = (struct mutex){PTHREAD_MUTEX_INITIALIZER};
	list_init(&mutex->waiters);
}

yields void mutex_lock_for(struct mutex *mutex, enum wait wait)
{
	struct waiter waiter = {0};
	pthread_mutex_lock(&mutex->guard);
	bool waits = mutex->held;
	mutex->held = true;
	if (waits)
		list_append(&mutex->waiters, &waiter.link);
	pthread_mutex_unlock(&mutex->guard);
	if (waits)
		event_wait_for(&waiter.granted, wait);
}

bool mutex_try_lock(struct mutex *mutex)
{
	pthread_mutex_lock(&mutex->guard);
	bool was_free = !mutex->held;
	mutex->held = true;
	pthread_mutex_unlock(&mutex->guard);
	return was_free;
}

void mutex_unlock(struct mutex *mutex)
{
	pthread_mutex_lock(&mutex->guard);
	struct list *next = list_pop(&mutex->waiters);
	mutex->held = next != NULL;
	pthread_mutex_unlock(&mutex->guard);
	if (next)
		event_set(&CONTAINER_OF(next, struct waiter, link)->granted);
}
