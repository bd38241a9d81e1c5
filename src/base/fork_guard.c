#include "base/fork_guard.h"

#include <pthread.h>

/* Busy threads would otherwise keep a fork waiting for ever. */
#define OPEN PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t guard = OPEN;

void fork_guard_enter(void)
{
	pthread_rwlock_rdlock(&guard);
}

void fork_guard_leave(void)
{
	pthread_rwlock_unlock(&guard);
}

void fork_guard_close(void)
{
	pthread_rwlock_wrlock(&guard);
}

void fork_guard_open_in_parent(void)
{
	pthread_rwlock_unlock(&guard);
}

/* The lock knows its writer by a thread id, and the child has another. */
void fork_guard_open_in_child(void)
{
	guard = (pthread_rwlock_t)OPEN;
}
