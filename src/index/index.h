/*
 * The index: ordered tables in LMDB, synced at every commit.
 *
 * Any thread reads without locks. One commit thread runs all waiting changes in one transaction and
 * syncs once. Every value carries a checksum over its table, key and bytes, so a damaged record
 * reads as STATUS_DAMAGED. A damaged page can still read as STATUS_NOT_FOUND: never free data
 * because a record is absent.
 *
 * Nothing may yield inside a transaction, and what a transaction returns lasts until it ends or
 * until its next put or delete.
 */
#pragma once

#include "base/status.h"
#include "base/str.h"

enum {
	index_key_size_max = 511
};

/* These numbers are stored, in the checksums. docs/format.md describes each table. */
enum index_table {
	TABLE_META = 0,
	TABLE_BUCKETS = 1,
	TABLE_USAGE = 2,
	TABLE_NAMES = 3,
	TABLE_CONTENT = 4,
	TABLE_PACKS = 5,
	TABLE_RESERVED = 6,
	TABLE_GARBAGE = 7,
	TABLE_DEAD_FILES = 8,
	TABLE_ACCESS_KEYS = 9,
	TABLE_DAMAGE = 10,
	TABLE_TIER = 11,
	TABLE_SHRINK = 12,
};

enum {
	index_table_count = 13
};

const char *index_table_name(enum index_table table);

/* What a stored value ends in. */
uint32_t index_row_checksum(enum index_table table, struct str key, struct str value);

struct index;
struct index_txn;

/* Opens the index in `folder`. With `create` it makes one, durably, if there is none. */
struct index *index_open(const char *folder, bool create, struct problem *problem);
void index_close(struct index *index);

/* A snapshot with every change that was acknowledged. Snapshots may nest. */
enum status index_read_begin(struct index *index, struct index_txn **txn);
void index_read_end(struct index_txn *txn);

/* Returns once every snapshot that was open at the call has ended. */
yields void index_await_readers(struct index *index);

/*
 * Runs `apply` on the commit thread and returns its status once the change is durable. A change
 * that fails leaves nothing behind, even if it has written. `apply` may run more than once, when a
 * neighbour in its batch fails, so it must derive all it does from `argument` and the transaction.
 */
typedef enum status index_change(struct index_txn *txn, void *argument);
yields enum status index_commit(struct index *index, index_change *apply, void *argument);

enum status index_get(struct index_txn *txn, enum index_table table, struct str key,
                      struct str *value);
enum status index_put(struct index_txn *txn, enum index_table table, struct str key,
                      struct str value);
enum status index_delete(struct index_txn *txn, enum index_table table, struct str key);

struct index_row {
	struct str key, value;
};

/*
 * A transaction has one position in each table. These move it to the first row at or after `key`
 * (empty: the first of all), or to the next row. STATUS_NOT_FOUND at the end. With STATUS_DAMAGED,
 * row->key is set and one can move on. After a put or delete, seek again.
 */
enum status index_seek(struct index_txn *txn, enum index_table table, struct str key,
                       struct index_row *row);
enum status index_next(struct index_txn *txn, enum index_table table, struct index_row *row);

uint64_t index_count(struct index_txn *txn, enum index_table table);

/*
 * Space is kept allocated past the end of the index, so that a full drive can still delete. A
 * change that adds to the index calls this first, and gets STATUS_NO_SPACE once half of that space
 * is gone.
 */
enum status index_check_room(struct index_txn *txn);

/* What the index takes on its drive, with that spare space. */
uint64_t index_disk_bytes(struct index *index);

/* LMDB bypasses the disk seam. For tests, `hook` runs before each commit; an errno fails it. */
void index_set_commit_hook(struct index *index, int (*hook)(void *context), void *context);

/*
 * Writes one snapshot to `file` as an LMDB data file, unsynced. It blocks, so call it on a plain
 * thread. STATUS_DAMAGED if any row is: a damaged index must not replace a good copy.
 */
enum status index_copy(struct index *index, int file);

/* Grows with every commit. */
uint64_t index_generation(struct index *index);
