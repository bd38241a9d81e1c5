/*
 * When each clean copy was last known to match the backing store, by its mark's sequence. The table
 * has a fixed size and starts empty, so a copy may be asked about sooner than it had to be.
 */
#pragma once

#include "base/base.h"

struct freshness;

struct freshness *freshness_create(void);
void freshness_destroy(struct freshness *freshness);

/* The time is on the steady clock. */
void freshness_confirm(struct freshness *freshness, uint64_t sequence, uint64_t time_ms);

/* The next use must ask, whatever the bucket's `revalidate`. */
void freshness_doubt(struct freshness *freshness, uint64_t sequence);

/* Whether a request that began at `now_ms` may use the copy. `age_max_ms` is UINT64_MAX for any. */
bool freshness_holds(struct freshness *freshness, uint64_t sequence, uint64_t now_ms,
                     uint64_t age_max_ms);
