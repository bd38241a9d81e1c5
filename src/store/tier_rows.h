/*
 * What the index knows of buckets with a backing store, within a transaction. docs/format.md has
 * the layouts. A key of such a bucket is in one of these states:
 *
 *   dirty      an object, and a pending record
 *   tombstone  a pending record alone
 *   clean      an object with a clean mark, and no pending record
 *   partial    a stub, whose pieces hold some ranges of the backing store's object
 *   unknown    nothing: the backing store has the answer
 *
 * Only a clean mark or a stub lets bytes be evicted, so a lost row never costs the only copy.
 */
#pragma once

#include "store/names.h"
#include "store/tables.h"

/* The first byte of a key in TABLE_TIER. These are stored. */
enum tier_row_kind {
	TIER_ROW_BACKLOG = 'B',
	TIER_ROW_FETCHED = 'F',
	TIER_ROW_SEQUENCE = 'N',
	TIER_ROW_PIECE = 'P',
	TIER_ROW_QUEUE = 'Q',
	TIER_ROW_LEFTOVER = 'U',
	TIER_ROW_WRITTEN = 'W',
	TIER_ROW_DROPPED = 'X',
};

/* The kind, then one or two numbers. */
struct tier_key {
	char bytes[17];
	size_t size;
};

struct tier_key tier_key_of(enum tier_row_kind kind, uint64_t first);
struct tier_key tier_key_of_pair(enum tier_row_kind kind, uint64_t first, uint64_t second);

#define TIER_ROW(key) tier_key_str((const struct tier_key[]){key})

static inline struct str tier_key_str(const struct tier_key *key)
{
	return (struct str){key->bytes, key->size};
}

/* A number that was never given before, from 1. */
enum status tier_rows_next_sequence(struct index_txn *txn, uint64_t *sequence);
/* The least that is still to be given. */
enum status tier_rows_peek_sequence(struct index_txn *txn, uint64_t *sequence);

/* What becomes of the clean objects while a bucket changes its backing store. These are stored. */
enum rework {
	REWORK_NONE = 0,
	REWORK_DROP_CLEAN = 1,
	REWORK_KEEP_WRITTEN = 2,
	REWORK_KEEP_ALL = 3,
};

/* A bucket has one while it has a backing store, and until the traces of its last are gone. */
struct backlog {
	uint64_t epoch; /* new with each backing store; 0 once it has none */
	enum rework rework;
	uint64_t pending_keys, dirty_bytes;
	uint64_t cached_bytes, pinned_bytes;
};

/* A change that the backing store has not seen. The queue names its key at `position`. */
struct pending {
	bool tombstone;
	uint64_t generation; /* new with every change of the key */
	uint64_t position;   /* that of the oldest change that waits, as is the time */
	uint64_t since_ms;
	uint64_t size;
	bool cleared; /* a checkpoint's marker, whose key has been emptied there while it waits */
};

/* `object.manifest_id` is no manifest's: it names the set of pieces. */
struct stub {
	uint64_t held_bytes;
	struct object_record object;
};

/* Its row's key is the set and `end`, so a seek finds the piece that holds an offset. */
struct piece {
	uint64_t start, end;
	uint64_t manifest_id;
	uint64_t sequence; /* of its resident */
};

/* A candidate for eviction, and only a hint: the object or the piece has the last word. */
struct resident {
	bool fetched; /* these sort newest first; written ones, oldest first */
	uint64_t sequence;
	uint64_t bucket_id;
	struct str key;
	uint64_t object_size;
	uint64_t start, end; /* of a piece; both 0 for a whole object */
};

/* What a put may have left in the backing store. */
struct leftover {
	struct str key, token;
};

void backlog_encode(struct text *out, const struct backlog *backlog);
void pending_encode(struct text *out, const struct pending *pending);
void queue_entry_encode(struct text *out, struct str key);
void stub_encode(struct text *out, const struct stub *stub);
void piece_encode(struct text *out, const struct piece *piece);
void resident_encode(struct text *out, const struct resident *resident);
void leftover_encode(struct text *out, const struct leftover *leftover);

enum status backlog_decode(struct str bytes, struct backlog *backlog);
enum status pending_decode(struct str bytes, struct pending *pending);
enum status queue_entry_decode(struct str bytes, struct str *key);
enum status stub_decode(struct str bytes, struct stub *stub);
enum status piece_decode(const struct index_row *row, struct piece *piece);
enum status resident_decode(const struct index_row *row, struct resident *resident);
enum status leftover_decode(struct str bytes, struct leftover *leftover);

static inline uint64_t pending_space(const struct bucket *bucket)
{
	return bucket->id + 2;
}

static inline uint64_t stubs_space(const struct bucket *bucket)
{
	return bucket->id + 3;
}

struct tier_key key_of_resident(bool fetched, uint64_t sequence);

static inline struct tier_key key_of_queue_entry(struct object_name name, uint64_t position)
{
	return tier_key_of_pair(TIER_ROW_QUEUE, name.bucket->id, position);
}

enum status tier_rows_get_backlog(struct index_txn *txn, uint64_t bucket_id,
                                  struct backlog *backlog);
enum status tier_rows_put_backlog(struct index_txn *txn, uint64_t bucket_id,
                                  const struct backlog *backlog);
enum status tier_rows_get_pending(struct index_txn *txn, struct object_name name,
                                  struct pending *pending);
enum status tier_rows_put_pending(struct index_txn *txn, struct object_name name,
                                  const struct pending *pending);
enum status tier_rows_get_stub(struct index_txn *txn, struct object_name name, struct stub *stub);
enum status tier_rows_put_stub(struct index_txn *txn, struct object_name name,
                               const struct stub *stub);
enum status tier_rows_put_piece(struct index_txn *txn, uint64_t set, const struct piece *piece);
enum status tier_rows_put_resident(struct index_txn *txn, const struct resident *resident);

/* The first piece of the set that ends after `offset`; it may start after it, too. */
enum status tier_rows_find_piece(struct index_txn *txn, uint64_t set, uint64_t offset,
                                 struct piece *piece);

/* The first row of a kind with two numbers whose first is `first` and second at least `*second`. */
enum status tier_rows_seek(struct index_txn *txn, enum tier_row_kind kind, uint64_t first,
                           uint64_t *second, struct index_row *row);

/* STATUS_OK also if there was none. */
enum status tier_rows_delete(struct index_txn *txn, struct tier_key key);
