/*
 * A bucket's table from SHA-256 to the extents that have such bytes, within a transaction. A chunk
 * holds nothing: it goes with any of its blobs. Also the manifests that hold only a part of a blob,
 * and the blobs that have lost a holder since, which gather.h looks at.
 */
#pragma once

#include "store/shrink_rows.h"

void chunk_encode(struct text *out, struct str extents);
enum status chunk_decode(struct str bytes, struct str *extents);

/* Replaces what `extents` has. */
enum status chunk_rows_get(struct index_txn *txn, uint64_t bucket_id, const void *hash,
                           struct text *extents);

/* Without extents, or if one of their blobs is gone, this only removes the chunk. */
enum status chunk_rows_put(struct index_txn *txn, uint64_t bucket_id, const void *hash,
                           struct str extents);

/* The extents are those of a part, or with 0 of the manifest itself, and lie outside the index. */
enum status chunk_rows_add_holder(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id,
                                  uint32_t part, struct str extents);
enum status chunk_rows_remove_holder(struct index_txn *txn, uint64_t manifest_id, uint32_t part,
                                     struct str extents);

/* A blob has lost a reference, and is `gone` or not. */
enum status chunk_rows_note_release(struct index_txn *txn, uint64_t blob_id, bool gone);
