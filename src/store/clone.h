/* A clone is a second key for an object's manifest, with all that the first key knows of it. */
#pragma once

#include "store/keys.h"

/*
 * Within a transaction. Replaces what the target holds, unless that is this clone already. The
 * caller checks the quota, if it applies. STATUS_NO_SOURCE.
 */
enum status clone_key(struct index_txn *txn, struct object_name source, struct object_name target);
