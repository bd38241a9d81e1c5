/*
 * A new index that only this thread writes, through one transaction after another. It counts for
 * nothing until it is whole, so its commits only bound the memory. The first failure sticks.
 */
#pragma once

#include "index/internal.h"

struct draft {
	struct index *index;
	struct index_txn txn; /* for the store's own functions; open until the draft is closed */
	enum status failure;
	size_t steps;
};

bool draft_open(struct draft *draft, const char *folder, struct problem *problem);

/* With `keep`, the result says whether all of it is durable. */
enum status draft_close(struct draft *draft, bool keep);

/* Records a failure. True if there has been none. */
bool draft_note(struct draft *draft, enum status status);

/* Commits now and then, which ends whatever `txn` has returned. */
bool draft_step(struct draft *draft);

void draft_put(struct draft *draft, enum index_table table, struct str key, struct str value);

/* Copies the value, unless `value` is NULL. */
bool draft_get(struct draft *draft, enum index_table table, struct str key, struct text *value);

/* A position that survives writes and commits. A zeroed one is before the first row. */
struct draft_cursor {
	struct text key, value;
};

/* To the next row whose key starts with `prefix`. False at the end, and it is then released. */
bool draft_next(struct draft *draft, enum index_table table, struct str prefix,
                struct draft_cursor *cursor);
void draft_stop(struct draft_cursor *cursor);
