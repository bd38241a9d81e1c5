/*
 * What the index knows of buckets that shrink, within a transaction: which keys hold each manifest,
 * and which manifests wait for work. chunk_rows.h has the rest of TABLE_SHRINK. No object depends
 * on any of these rows, so a repair may drop them all.
 */
#pragma once

#include "store/tables.h"

/* These bits are stored. */
enum shrink_means {
	SHRINK_DEDUP = 1,
	SHRINK_COMPRESS = 2,
	SHRINK_ALL = SHRINK_DEDUP | SHRINK_COMPRESS,
};

unsigned shrink_means_of(struct str settings);

/* The first byte of a key. These are stored. */
enum shrink_row_kind {
	SHRINK_ROW_CHUNK = 'C',
	SHRINK_ROW_HOLDER = 'H',
	SHRINK_ROW_KEY = 'K',
	SHRINK_ROW_QUEUE = 'Q',
	SHRINK_ROW_CHUNK_IN_BLOB = 'R',
	SHRINK_ROW_STATE = 'S',
	SHRINK_ROW_THINNED = 'T',
};

enum {
	chunk_hash_size = 32
};

/* The kind, up to three numbers, and perhaps a hash. */
struct shrink_key {
	char bytes[1 + 3 * 8 + chunk_hash_size];
	size_t size;
};

struct shrink_key shrink_key_of(enum shrink_row_kind kind, const uint64_t *numbers, size_t count,
                                const void *hash);

static inline struct str shrink_key_str(const struct shrink_key *key)
{
	return (struct str){key->bytes, key->size};
}

/* A key, or the start of some, for as long as the enclosing block lasts. */
#define SHRINK_HASH_ROW(kind, hash, ...)                                                           \
	shrink_key_str((const struct shrink_key[]){                                                \
		shrink_key_of(kind, (const uint64_t[]){__VA_ARGS__},                               \
	                      COUNT_OF(((const uint64_t[]){__VA_ARGS__})), hash)})
#define SHRINK_ROW(kind, ...) SHRINK_HASH_ROW(kind, NULL, __VA_ARGS__)
#define SHRINK_KIND(kind) ((struct str){&(const char){kind}, 1})

/* 0 if the key is too short. */
uint64_t shrink_key_number(struct str key, size_t position);

/* As index_seek and index_next, but STATUS_NOT_FOUND past the rows that start with `prefix`. */
enum status shrink_rows_seek(struct index_txn *txn, struct str prefix, struct str from,
                             struct index_row *row);
enum status shrink_rows_next(struct index_txn *txn, struct str prefix, struct index_row *row);
bool shrink_rows_exist(struct index_txn *txn, struct str prefix);

/* STATUS_OK also if there was none. */
enum status shrink_rows_delete(struct index_txn *txn, struct str key);

/* A bucket has one from when it first shrinks until the last of its rows is gone. */
struct shrink_state {
	unsigned means;
	unsigned unlisted; /* means for which the keys from `from` on are still to be queued */
	struct str bucket, from;
};

struct shrink_entry {
	unsigned means; /* still to be applied */
	uint64_t size, queued_ms;
};

void shrink_state_encode(struct text *out, const struct shrink_state *state);
void shrink_entry_encode(struct text *out, const struct shrink_entry *entry);
void shrink_name_encode(struct text *out, struct str key);
enum status shrink_state_decode(struct str bytes, struct shrink_state *state);
enum status shrink_entry_decode(struct str bytes, struct shrink_entry *entry);
enum status shrink_name_decode(struct str bytes, struct str *key);

enum status shrink_rows_get_state(struct index_txn *txn, uint64_t bucket_id,
                                  struct shrink_state *state);
enum status shrink_rows_put_state(struct index_txn *txn, uint64_t bucket_id,
                                  const struct shrink_state *state);

/* Brings the state in line with the bucket's settings. */
enum status shrink_rows_configure(struct index_txn *txn, const struct bucket *bucket);

/* A copy of what a backing store has would be shrunk only to be evicted. */
static inline bool shrink_is_worthwhile(const struct object_record *object)
{
	return object->info.size && !object->mark.fetched;
}

/* The key held `old_manifest_id`, or 0, and now holds `object`, or NULL. */
enum status shrink_rows_track(struct index_txn *txn, struct object_name name,
                              uint64_t old_manifest_id, const struct object_record *object);

/* Removing a manifest's last key takes it out of the queue. */
enum status shrink_rows_add_key(struct index_txn *txn, struct object_name name,
                                uint64_t manifest_id);
enum status shrink_rows_remove_key(struct index_txn *txn, struct object_name name,
                                   uint64_t manifest_id);

/* An entry without means is no row. */
enum status shrink_rows_get_entry(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id,
                                  struct shrink_entry *entry);
enum status shrink_rows_put_entry(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id,
                                  const struct shrink_entry *entry);
