/* A lock that may be held across calls that yield. Waiters get it in order of arrival. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "telemetry/usage.h"

struct mutex {
	pthread_mutex_t guard;
	bool held;
	struct list waiters;
};

void mutex_init(struct mutex *mutex);
bool mutex_try_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex); /* from any thread */

/* `wait` is what a holder is busy with, for the accounts of those behind it. */
yields void mutex_lock_for(struct mutex *mutex, enum wait wait);

static inline yields void mutex_lock(struct mutex *mutex)
{
	mutex_lock_for(mutex, WAIT_LOCK);
}
