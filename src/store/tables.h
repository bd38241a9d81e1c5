/* Typed reads and writes of the store's rows, within a transaction. */
#pragma once

#include "index/index.h"
#include "store/records.h"

#define META_STORE STR("store")
/* The rows of TABLE_META that hold one number. */
#define META_ID_LIMIT STR("id_limit")
#define META_NEXT_SPACE STR("next_space")
#define META_CLONED_BYTES STR("cloned_bytes")
#define META_SHARED_BYTES STR("shared_bytes")
#define META_BLOB_FILE_BYTES STR("blob_file_bytes")
#define META_COMPRESSION_SAVED STR("compression_saved") /* missing until a blob is compressed */

/* For a row that another one names: its absence is damage. */
static inline enum status must_exist(enum status status)
{
	return status == STATUS_NOT_FOUND ? STATUS_DAMAGED : status;
}

/* Ends a loop over rows. */
static inline enum status end_of_rows(enum status status)
{
	return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

/* Puts an encoded record, and frees it. */
enum status tables_put(struct index_txn *txn, enum index_table table, struct str key,
                       struct text *record);

enum status tables_get_store(struct index_txn *txn, struct store_record *store);
enum status tables_put_store(struct index_txn *txn, const struct store_record *store);
enum status tables_get_number(struct index_txn *txn, struct str name, uint64_t *number);
enum status tables_put_number(struct index_txn *txn, struct str name, uint64_t number);

/* STATUS_NO_BUCKET. A bucket's usage row is also the proof that it still exists. */
enum status tables_get_usage(struct index_txn *txn, uint64_t bucket_id, struct bucket_usage *usage);
enum status tables_put_usage(struct index_txn *txn, uint64_t bucket_id,
                             const struct bucket_usage *usage);

enum status tables_get_manifest(struct index_txn *txn, uint64_t id,
                                struct manifest_record *manifest);
enum status tables_put_manifest(struct index_txn *txn, uint64_t id,
                                const struct manifest_record *manifest);

enum status tables_get_part(struct index_txn *txn, uint64_t manifest_id, uint32_t number,
                            struct part_record *part);
enum status tables_put_part(struct index_txn *txn, uint64_t manifest_id, uint32_t number,
                            const struct part_record *part);
/* The first part whose number is above `*number`, which it updates, also with STATUS_DAMAGED. */
enum status tables_next_part(struct index_txn *txn, uint64_t manifest_id, uint32_t *number,
                             struct part_record *part);

/* Replaces `extents` with a copy of a part's, or for part 0 of the manifest's own. */
enum status tables_get_extents(struct index_txn *txn, uint64_t manifest_id, uint32_t number,
                               struct text *extents);

enum status tables_get_blob(struct index_txn *txn, uint64_t id, struct blob_record *blob);
enum status tables_put_blob(struct index_txn *txn, uint64_t id, const struct blob_record *blob);

enum status tables_get_pack(struct index_txn *txn, uint64_t id, struct pack_record *pack);
enum status tables_put_pack(struct index_txn *txn, uint64_t id, const struct pack_record *pack);

/* For the tables whose rows are an id and nothing more. */
enum status tables_list_id(struct index_txn *txn, enum index_table table, uint64_t id);
