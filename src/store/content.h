/*
 * Who holds what, within a transaction: keys hold manifests, manifests hold blobs, and blobs hold a
 * file or a share of a pack. What loses its last holder goes on a list in the same transaction, and
 * only those lists ever free anything.
 */
#pragma once

#include "store/tables.h"

/* Takes a place that has been written and synced. A pack's file is `file_bytes` long by now. */
enum status content_claim_place(struct index_txn *txn, const struct place *place,
                                uint64_t file_bytes);
enum status content_release_place(struct index_txn *txn, const struct place *place);

/* Claims the blob's place, and counts what its compression saves. */
enum status content_claim_blob(struct index_txn *txn, const struct blob_record *blob,
                               uint64_t file_bytes);

/* If none of the pack's blobs is live, lists its file as dead. Else STATUS_NOT_EMPTY. */
enum status content_retire_pack(struct index_txn *txn, uint64_t pack_id);

/*
 * META_CLONED_BYTES has a manifest's size once for each holder after the first. META_SHARED_BYTES
 * is the size of all extents less that of all blobs, which may be negative. Both are only shown.
 */
int64_t content_saved(struct index_txn *txn, struct str counter);
enum status content_count_saved(struct index_txn *txn, struct str counter, int64_t bytes);

/* `extents` must not lie in the index, which these write to. */
enum status content_hold_blobs(struct index_txn *txn, struct str extents);
enum status content_release_blobs(struct index_txn *txn, struct str extents);

/* A new manifest that holds blobs which exist, with one reference for the caller to hold. */
enum status content_add_manifest(struct index_txn *txn, uint64_t id, struct str extents);

enum status content_hold_manifest(struct index_txn *txn, uint64_t id);
enum status content_release_manifest(struct index_txn *txn, uint64_t id);

/* Moves a part, if there is one, from its upload to the garbage, under an id that is otherwise
 * unused. */
enum status content_discard_part(struct index_txn *txn, uint64_t upload_id, uint32_t number,
                                 uint64_t garbage_id);

/* Puts a part in its upload, and discards the one that had its number. */
enum status content_replace_part(struct index_txn *txn, uint64_t upload_id,
                                 const struct part_record *part, uint64_t garbage_id);
