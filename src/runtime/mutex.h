/* A lock that may be held across calls that yield. Waiters get it in order of arrival. */
#pragma once

#include <pthread.h>

#include "base/list.h"

struct mutex {
	pthread_mutex_t guard;
	bool held;
	struct list waiters;
};

void mutex_init(struct mutex *mutex);
yields void mutex_lock(struct mutex *mutex);
bool mutex_try_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex); /* from any thread */
