/* Which keys say that their folder is a checkpoint. docs/checkpoints.md has the rules. */
#pragma once

#include "store/store.h"

/*
 * By the bucket's `checkpoint-marker`, or else by the markers of PyTorch and Orbax, whether or not
 * the bucket keeps checkpoints. Whoever copies a folder writes these last.
 */
bool checkpoint_is_marker(const struct bucket *bucket, struct str key);
