/*
 * A signal from any thread to one waiting fiber or thread, given once. It usually lives on the
 * waiter's stack: whoever sets it must not touch it, or what holds it, afterwards.
 */
#pragma once

#include <stdatomic.h>

#include "telemetry/usage.h"

struct event {
	_Atomic(struct event_waiter *) waiter; /* zeroed: not set, and no one waits */
};

void event_set(struct event *event);

/* A request that waits names the reason, for its account. */
yields void event_wait_for(struct event *event, enum wait wait);

static inline yields void event_wait(struct event *event)
{
	event_wait_for(event, WAIT_LOCK);
}
