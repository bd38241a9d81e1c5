/* What the index's own files share. */
#pragma once

#include <lmdb.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/list.h"
#include "base/text.h"
#include "index/index.h"
#include "runtime/fair.h"

enum {
	index_readers_max = 512
};

struct index_txn {
	alignas(64) _Atomic uint64_t sequence; /* of a reader: odd while it is in use */
	atomic_bool unawaited;                 /* it pins nothing, and may last long */
	struct index *index;
	MDB_txn *lmdb;
	MDB_cursor *cursors[index_table_count];
	uint32_t stale_cursors; /* a bit per table whose cursor is from an earlier snapshot */
	size_t rows_written;
	struct text scratch;
};

struct index {
	MDB_env *environment;
	MDB_dbi tables[index_table_count];
	int file;
	size_t page_size;
	_Atomic uint64_t allocated_bytes;
	bool short_of_space; /* the commit thread's */

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t work;
	struct fair_queue queue;
	struct list postponed; /* the commit thread's: what its last batch had no room for */
	bool stopping;
	int (*commit_hook)(void *context);
	void *commit_hook_context;

	struct index_txn readers[index_readers_max];
};

/* Logs what is not an everyday result. */
enum status index_status(int lmdb_error);

/* On the commit thread, or before it starts. */
void index_keep_spare_space(struct index *index);

/*
 * LMDB trusts its pages, so a damaged one can end the process. While `index_in_use` is set on the
 * thread that faults, the last words then say what to do.
 */
extern _Thread_local unsigned index_in_use;
void index_explain_crashes(void);

bool index_file_is_copy(int file);

void *index_commit_main(void *argument);
