/*
 * What the index knows of checkpoints, within a transaction. docs/format.md has the layouts.
 *
 * A folder gets a row with its first marker, and keeps it while it has files. A file belongs to the
 * innermost folder that has a row. Writes are told apart by ticks, which only ever rise.
 */
#pragma once

#include "store/checkpoint_marker.h"
#include "store/keys.h"

enum {
	/* Bounds the commit that clones one. A larger folder is never a checkpoint. */
	checkpoint_files_max = 100 * 1000
};

/* These are stored. */
enum checkpoint_state {
	CHECKPOINT_SAVING = 1,  /* it has no marker */
	CHECKPOINT_WAITING = 2, /* its marker may be ahead of its files */
	CHECKPOINT_COMPLETE = 3,
	CHECKPOINT_TORN = 4,    /* it has lost a file */
	CHECKPOINT_COPYING = 5, /* a kept copy that is being made */
	CHECKPOINT_PRUNING = 6,
};

/* And these. */
enum checkpoint_flag {
	CHECKPOINT_PINNED = 1,
	CHECKPOINT_SHARDED = 2,      /* it has DCP's shards, which are then all that a load reads */
	CHECKPOINT_MARKED_TWICE = 4, /* if files follow the last marker, it began another save */
	CHECKPOINT_STALLED = 8,      /* waiting, and quiet, and not whole */
	CHECKPOINT_FOUND = 16,       /* it was not seen being written */
	CHECKPOINT_UNSEEN = 32,      /* its run has not been looked up in the backing store since */
	CHECKPOINT_KEPT = 64,        /* a copy from before its folder was overwritten */
	CHECKPOINT_WAS_DRAINED = 128, /* of what the backing store had whole */
	CHECKPOINT_REPLACED = 256,    /* and a later state of that folder is whole now */
	checkpoint_flags_end = 512
};

struct checkpoint_record {
	enum checkpoint_state state;
	enum marker_kind kind;
	unsigned flags;
	uint64_t order;        /* the tick of the save's last write: the greatest is the newest */
	uint64_t marked;       /* that of its last marker */
	uint64_t since;        /* if not 0, files from before this tick are of an earlier save */
	uint64_t changed;      /* the tick of the last change to any of its files */
	uint64_t written_ms;   /* goes with `order` */
	uint64_t files, bytes; /* without extras. While it waits, the least that `files` must be */
	uint64_t ranks;
};

/* Only the files of a save under way have one, and extras. */
struct checkpoint_file {
	uint64_t written; /* a tick */
	bool extra;       /* it came when the checkpoint was complete */
};

void checkpoint_encode(struct text *out, const struct checkpoint_record *record);
void checkpoint_file_encode(struct text *out, const struct checkpoint_file *file);
enum status checkpoint_decode(struct str bytes, struct checkpoint_record *record);
enum status checkpoint_file_decode(struct str bytes, struct checkpoint_file *file);

static inline uint64_t checkpoints_space(const struct bucket *bucket)
{
	return bucket->id + 4;
}

static inline uint64_t checkpoint_files_space(const struct bucket *bucket)
{
	return bucket->id + 5;
}

#define META_CHECKPOINT_TICK STR("checkpoint_tick")
/* No key has this name. Its file row says that the whole bucket has been searched for markers. */
#define CHECKPOINT_SEARCHED STR("\0")

struct checkpoint {
	const struct bucket *bucket;
	const struct checkpoint_rules *rules;
	struct str folder; /* with its slash */
	struct checkpoint_record record;
};

static inline struct object_name checkpoint_name(const struct checkpoint *checkpoint,
                                                 struct str key)
{
	return (struct object_name){checkpoint->bucket, key};
}

/* As they are in this transaction, whatever `bucket` says. Returns whether it keeps any. */
bool checkpoint_get_rules(struct index_txn *txn, const struct bucket *bucket,
                          struct checkpoint_rules *rules);
bool checkpoint_bucket_is_backed(struct index_txn *txn, const struct bucket *bucket);

/* Later than every other, and no earlier than the clock. */
enum status checkpoint_next_tick(struct index_txn *txn, uint64_t *tick);

/* A damaged row reads as torn, so that nothing is named or pruned by it. */
enum status checkpoint_get(struct index_txn *txn, struct checkpoint *checkpoint);
enum status checkpoint_put(struct index_txn *txn, const struct checkpoint *checkpoint);

/* Sets the folder, within `key`, and the record. STATUS_NOT_FOUND. */
enum status checkpoint_get_owner(struct index_txn *txn, struct checkpoint *checkpoint,
                                 struct str key);

/* STATUS_CONDITION_FAILED if the key lies, at any depth, in a pinned checkpoint's folder. */
enum status checkpoint_check_unpinned(struct index_txn *txn, struct object_name name);

/* STATUS_CHANGED unless the row is still in that state, and none of its files has changed. */
enum status checkpoint_reload(struct index_txn *txn, struct checkpoint *checkpoint);

enum status checkpoint_put_file(struct index_txn *txn, struct object_name name,
                                struct checkpoint_file file);
/* STATUS_OK also if it has no row. */
enum status checkpoint_forget_file(struct index_txn *txn, struct object_name name);

enum file_role {
	ROLE_MARKER,
	ROLE_MEMBER,
	ROLE_EXTRA,   /* the checkpoint is whole without it */
	ROLE_FOREIGN, /* of another checkpoint inside this one */
};

struct file_facts {
	enum file_role role;
	uint64_t written; /* 0 unless it has a row */
	bool vital;       /* a member that a load may read, whatever the save that wrote it */
	bool stale;       /* vital, and of an earlier save than the marker */
};

/* For a key within the folder, which need not exist. */
enum status checkpoint_judge_file(struct index_txn *txn, const struct checkpoint *checkpoint,
                                  struct str key, struct file_facts *facts);

/*
 * Over the names of a space that start with `prefix`. The visitor may write, and ends the walk with
 * any other status than STATUS_OK; STATUS_NOT_FOUND is then returned as STATUS_OK. The record is
 * empty if it is damaged, and lasts until the next write.
 */
typedef enum status name_visitor(struct index_txn *txn, struct str name, struct str record,
                                 void *context);
enum status checkpoint_walk(struct index_txn *txn, uint64_t space, struct str prefix,
                            name_visitor *visit, void *context);

/* Removes the folder's row, and those of its files. */
enum status checkpoint_forget(struct index_txn *txn, const struct checkpoint *checkpoint);
/* Those of its files alone, but for extras. */
enum status checkpoint_forget_save(struct index_txn *txn, const struct checkpoint *checkpoint);
enum status checkpoint_forget_all(struct index_txn *txn, const struct bucket *bucket);
