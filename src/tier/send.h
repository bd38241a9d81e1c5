/* Sends one object, or one delete, to the backing store. The caller holds the key's `sending`. */
#pragma once

#include "tier/internal.h"

struct sending {
	struct link *link;
	struct str key;
	const struct object_record *object; /* whose manifest the caller pins; NULL for a delete */
	struct ticket ticket;
	struct backing_condition condition;
	bool is_drain;
	uint64_t dirty_since_ms; /* for the drain */

	_Atomic uint64_t sent_bytes; /* so far; a retry counts again */
	struct problem problem;
	char version[backing_version_size_max];
	struct tier_mark mark; /* after a put, for the object */
};

/* Blocks. For errand_call; its argument is a `struct sending`. */
enum status send_change(void *argument);
