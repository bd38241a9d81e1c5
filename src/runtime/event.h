/*
 * A signal from any thread to one waiting fiber or thread, given once. It usually lives on the
 * waiter's stack: whoever sets it must not touch it, or what holds it, afterwards.
 */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

struct event {
	_Atomic(struct event_waiter *) waiter; /* zeroed: not set, and no one waits */
};

void event_set(struct event *event);
yields void event_wait(struct event *event);
