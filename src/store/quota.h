/*
 * A bucket's `quota` setting bounds the sum of its objects' sizes. The commit decides; a change
 * that adds nothing is always allowed, so a bucket over its quota can shrink.
 */
#pragma once

#include "store/keys.h"
#include "store/writer.h"

/* STATUS_OVER_QUOTA if the key may not hold `size` bytes. */
enum status quota_check(struct index_txn *txn, const struct key_state *state, uint64_t size);

/* Before a write's body. A part is also held to what the bucket's open uploads have by now. */
enum status quota_check_early(struct store *store, const struct write_request *request);
