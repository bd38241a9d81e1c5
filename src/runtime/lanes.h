/*
 * Where the fibers of one thread hash side by side. A fiber with blocks to hash keeps its place in
 * the run queue, and when its turn comes it carries the others' blocks along in the spare lanes.
 * Nobody sleeps or waits for bytes to arrive, and the time is shared out among the accounts.
 */
#pragma once

#include "codec/digest.h"

/* digest_update, within the fiber's time slices. On a plain thread it hashes alone. */
yields void lanes_update(struct digest *digest, const void *data, size_t size);

/* The calling thread's blocks so far, and the passes that they took: the ratio is the lanes in use.
 */
struct lanes_totals {
	uint64_t blocks, passes;
};

struct lanes_totals lanes_totals(void);
