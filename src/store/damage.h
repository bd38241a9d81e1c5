/*
 * The list of damaged objects. It is only advice, and frees or hides nothing. Reads never write the
 * index, so their findings wait in memory until someone saves them.
 */
#pragma once

#include <pthread.h>

#include "base/text.h"
#include "runtime/mutex.h"
#include "store/health.h"

struct damage_inbox {
	pthread_mutex_t lock;
	struct text rows; /* pairs */
	struct mutex saving;
};

/* With `damaged` false it takes the object off the list, if it is there. 0 is the manifest of a
 * damaged record. */
void damage_note(struct store *store, struct object_name name, uint64_t manifest_id, bool damaged);
