/*
 * Ordered maps from names to records, one per space, within a transaction. A name may be longer
 * than LMDB's keys: its first segment then leads to a space of its own, which holds the rest.
 */
#pragma once

#include "index/index.h"
#include "store/store.h"

enum {
	name_segment_size = 480,
	name_size_max =
		store_key_size_max + 16, /* a key, an upload's id, and a byte to seek past it */
	name_depth_max = (name_size_max + name_segment_size - 1) / name_segment_size,
};

/* The first of `count` spaces that were never used. */
enum status names_new_spaces(struct index_txn *txn, uint64_t count, uint64_t *first);

enum status names_get(struct index_txn *txn, uint64_t space, struct str name, struct str *record);
enum status names_put(struct index_txn *txn, uint64_t space, struct str name, struct str record);
enum status names_delete(struct index_txn *txn, uint64_t space, struct str name);

/* Uses the transaction's position in TABLE_NAMES. */
struct names_cursor {
	struct index_txn *txn;
	uint64_t space;
	struct str name, record; /* the name is set with STATUS_DAMAGED, too */
	char bytes[name_depth_max * name_segment_size];
};

/* To the first name at or after `from`, or to the next. STATUS_NOT_FOUND at the end. */
enum status names_seek(struct names_cursor *cursor, struct str from);
enum status names_next(struct names_cursor *cursor);
