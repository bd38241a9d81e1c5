/*
 * Readahead across objects. Once a tenant reads a backed bucket in the order of its keys, a scan
 * lists what follows, and fetches what this node lacks of the next KNOB_READAHEAD_BYTES. Its fibers
 * work in the reader's name and class. Any fiber may call.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "base/str.h"
#include "runtime/ticket.h"

struct link;
struct tier;

struct ahead {
	struct order *order;
	pthread_mutex_t lock; /* for the scans and all that they have */
	struct list scans;
	atomic_uint scan_count;

	/* Of the early copies. */
	_Atomic uint64_t buffer_bytes;
	atomic_bool passes; /* the drives were full for the last one */
};

void ahead_init(struct ahead *ahead);
/* After tier_wind_down. Waits for the scans to end. */
yields void ahead_stop(struct ahead *ahead);

struct ahead_read {
	struct str key;
	struct ticket ticket;
	size_t granted_size; /* the reader may read all keys that start with this much of `key` */
	bool missed;
};

/* For an object that has just been opened, to be read from its start. */
void ahead_note(struct link *link, const struct ahead_read *read);

/* Ends the link's scans, and waits a few seconds at most until they have let go of everything. */
yields void ahead_forget(struct link *link);
