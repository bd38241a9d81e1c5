/* Changes to the clean copies in the index, within a commit. None of them touches a dirty key. */
#pragma once

#include "store/tracking.h"

enum key_kind {
	KEY_UNKNOWN,
	KEY_TOMBSTONE,
	KEY_DIRTY,
	KEY_CLEAN,
	KEY_PARTIAL,
};

/* What the index has under a key. The strings lie in the index. */
struct known {
	enum key_kind kind;
	struct stub stub; /* its object, for the last three kinds */
};

enum status copies_look(struct index_txn *txn, struct object_name name, struct known *known);

/* Drops the clean object or the stub with this sequence. STATUS_NOT_FOUND if the key has another.
 */
enum status copies_drop(struct index_txn *txn, struct object_name name, uint64_t sequence);

/* Drops the stub's piece that ends at `end`, and with its last the stub. STATUS_NOT_FOUND. */
enum status copies_drop_piece(struct index_txn *txn, struct object_name name, uint64_t set,
                              uint64_t end);

/*
 * Adds a piece, which takes over a reference to its manifest, and the stub if the key has none.
 * STATUS_EXISTS if another piece has some of its bytes, or the set has been dropped.
 */
enum status copies_add_piece(struct index_txn *txn, struct object_name name, struct stub *stub,
                             struct piece *piece);

/* Turns a stub whose pieces cover it into a whole object. STATUS_NOT_FOUND if they do not. */
enum status copies_join_pieces(struct index_txn *txn, struct object_name name, uint64_t set,
                               uint64_t manifest_id);

/* STATUS_NOT_FOUND if the key has nothing on the drives. */
enum status copies_pin(struct index_txn *txn, struct object_name name);

/* Frees a slice of the pieces whose stubs are gone. STATUS_NOT_FOUND, and no change, if none is. */
enum status copies_clear_dropped(struct index_txn *txn, void *unused);
bool copies_any_dropped(struct index_txn *txn);
