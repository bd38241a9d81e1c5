/* Copies of the index. These block for as long as the copy takes: call them on a plain thread. */
#pragma once

#include "store/store.h"

#define FOLDER_INDEX_COPY "index-copy"

/*
 * Durably replaces index-copy/data.mdb on the first other drive that takes it. A crash leaves the
 * old copy. STATUS_NOT_FOUND if there is no other drive.
 */
enum status store_copy_index(struct store *store);

/* A copy in a file that has no name. The caller closes it. */
enum status store_snapshot_index(struct store *store, int *file, uint64_t *size);
