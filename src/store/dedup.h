/*
 * Reads an object, and points each chunk of it that the bucket has already at those bytes, after
 * reading them too and finding them equal. Other chunks stay where they lie, and join the table.
 */
#pragma once

#include "store/shrink_batch.h"

struct dedup;

/* `proceed` is as in shrink.h. */
struct dedup *dedup_create(struct shrink_batch *batch,
                           bool (*proceed)(void *context, uint64_t read_bytes), void *context);
void dedup_destroy(struct dedup *dedup);

/* Takes effect when the batch commits. STATUS_NOT_FOUND if no key holds the manifest any more. */
yields enum status dedup_run(struct dedup *dedup, uint64_t manifest_id);
