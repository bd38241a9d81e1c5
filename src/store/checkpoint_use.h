/*
 * Who is reading and writing checkpoints. It is kept in memory, so a start counts as a use of all
 * that were there.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "store/checkpoint_rows.h"

enum {
	/* Checkpoints that share a slot only hold each other back. */
	checkpoint_read_slots = 16384,
};

struct checkpoint_use {
	uint64_t started_wall_ms;
	uint64_t started_ms; /* these times are on the steady clock */
	_Atomic uint64_t *read_ms;
	pthread_mutex_t lock;
	struct list arrivals;
};

/* A PUT or part whose body is on its way. */
struct arrival {
	struct list link;
	struct object_name name;
};

void checkpoint_use_init(struct checkpoint_use *use);
void checkpoint_use_free(struct checkpoint_use *use);

/* The name must last until the end. */
void arrival_begin(struct store *store, struct arrival *arrival, struct object_name name);
void arrival_end(struct store *store, struct arrival *arrival);

/* Where a reader notes its progress with checkpoint_note_read. It may be NULL. */
typedef _Atomic uint64_t *read_note;

/* Before a read. STATUS_STALE for an old file under the marker of a save that has not ended. */
enum status checkpoint_admit_read(struct store *store, struct object_name name, read_note *note);
void checkpoint_note_read(read_note note);

bool checkpoint_is_being_read(struct store *store, const struct checkpoint *checkpoint);

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_IDLE_UPLOAD, /* one is open, and has had no part for the quiet time */
	ACTIVITY_WRITING,
};

/* Of bodies and uploads that are on their way into the folder. */
enum activity checkpoint_activity(struct store *store, struct index_txn *txn,
                                  const struct checkpoint *checkpoint);

/* Whether the quiet time has passed since its last file came. */
bool checkpoint_is_quiet(struct store *store, const struct checkpoint *checkpoint);
