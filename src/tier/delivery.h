/* Drains one key, and marks it clean if it has not changed meanwhile. */
#pragma once

#include "tier/send.h"

struct delivery {
	struct errand errand;
	struct list in_link;
	uint64_t position, offered_ms;
	bool is_delete;      /* when it was queued */
	bool is_held;        /* for the sake of a checkpoint's order */
	struct text awaited; /* the key that it is held for, if any */
	struct sending sending;
	char key[];
};

/*
 * Blocks. STATUS_BUSY if the key must be tried again soon, through no fault. Any other failure has
 * its words in `sending.problem`. The caller frees `awaited`.
 */
enum status delivery_run(struct delivery *delivery);
