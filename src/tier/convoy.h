/* The fills that run ahead of one reader or prefetch, oldest first. */
#pragma once

#include "tier/fill.h"

enum {
	convoy_fills_max = 34
};

struct convoy {
	struct remote *remote;
	struct fill_order order;
	uint64_t planned; /* up to here there are pieces or fills */
	struct fill *fills[convoy_fills_max];
	size_t started, ended;
	uint64_t fetched_bytes; /* by the fills that it started itself */
};

/* Covers up to `horizon`, as far as the knobs let it run ahead of `offset`. Fills end by `limit`.
 */
enum status convoy_advance(struct convoy *convoy, uint64_t offset, uint64_t horizon,
                           uint64_t limit);
struct fill *convoy_oldest(const struct convoy *convoy); /* or NULL */
void convoy_drop_oldest(struct convoy *convoy);
void convoy_end(struct convoy *convoy);
