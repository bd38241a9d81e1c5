/*
 * Ids that are never used twice, even across crashes: a limit in the index stays ahead of them, and
 * each start begins at that limit. A file's id is also listed in TABLE_RESERVED before the file is
 * made, until a commit claims it. Any fiber or thread may call.
 */
#pragma once

#include "disk/drive.h"
#include "index/index.h"
#include "runtime/mutex.h"

struct ledger {
	struct index *index;
	uint64_t first_id; /* of this run: a reservation below it was left by an earlier one */
	_Atomic uint64_t next_id, id_limit;

	struct mutex reserving;
	uint64_t next_file_id, file_id_limit;

	pthread_mutex_t lock;
	struct file_name *settled;
	size_t settled_count, settled_capacity;
};

yields enum status ledger_open(struct ledger *ledger, struct index *index);
void ledger_close(struct ledger *ledger);

/* The first of `count` new ids. */
yields enum status ledger_new_ids(struct ledger *ledger, uint64_t count, uint64_t *first);

yields enum status ledger_reserve_file(struct ledger *ledger, uint64_t *id);

/* Files that no commit can claim any more. Whether one did is for the index to say. */
void ledger_settle(struct ledger *ledger, struct file_name file);
size_t ledger_take_settled(struct ledger *ledger, struct file_name *files, size_t capacity);
