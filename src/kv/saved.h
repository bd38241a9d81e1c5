/*
 * The index of the cache buckets as a clean stop leaves it, in one file on the drive that has the
 * store's index. docs/format.md has the layout. It counts only if it is whole, and a start removes
 * it for good before any value can change: so a crash at any moment leaves no stale value.
 */
#pragma once

#include "kv/internal.h"

/* With every thread stopped. Keeps the values that lie whole on the drives. */
void saved_write(struct kv *kv);

/* False only if the file cannot be removed. One that is damaged leaves the buckets empty. */
bool saved_restore(struct kv *kv, struct problem *problem);
