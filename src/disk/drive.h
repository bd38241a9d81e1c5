/*
 * A drive at work, and the data files on it. Every call on such a file goes through drive_start,
 * which is the seam that tests replace. Any fiber or thread may call.
 */
#pragma once

#include <stdatomic.h>

#include "base/status.h"
#include "disk/folder.h"
#include "runtime/io.h"
#include "sched/sched.h"

enum {
	disk_alignment = 4096
};

struct drive;

struct disk_seam {
	/* Runs in place of the call, on the caller's thread, and returns its result. */
	int64_t (*execute)(void *context, const struct drive *drive, const struct io *io);
	void *context;
};

/* What the data files of all drives together may take, and what they do. */
struct disk_budget {
	_Atomic uint64_t limit_bytes, used_bytes;
	/* Also the size of the reserve, which takes a whole pack so that a full drive can compact.
	 */
	uint64_t pack_bytes_max;
};

struct drive {
	struct folder folder;
	uint16_t number;
	int open_flags;
	int label_file; /* never written while serving */
	struct sched_queue *queue;
	const struct disk_seam *seam;
	struct disk_budget *budget;
	/* While the reserve for compaction is missing, nothing else may take space. */
	atomic_bool lacks_reserve;
	uint64_t margin_bytes;                 /* that data files leave free */
	_Atomic uint64_t last_fault_ms;        /* on the steady clock; 0 for never */
	_Atomic uint64_t last_full_ms;         /* likewise: when it last refused a write */
	_Atomic uint64_t ios, io_bytes, io_ns; /* of all its reads and writes so far */
};

/* These numbers are stored. */
enum file_kind {
	FILE_BLOB = 1,
	FILE_PACK = 2,
	/* One of each to a drive, with no id. The index never lists them. */
	FILE_CACHE_VALUES = 3,
	FILE_CACHE_INDEX = 4,
};

struct file_name {
	uint64_t id; /* unique in the store, over all drives and kinds */
	uint16_t drive;
	enum file_kind kind;
};

/* Relative to the drive's folder. */
struct file_path {
	char text[40];
};

struct file_path file_path_of(struct file_name name);
struct file_path file_folder_of(struct file_name name);

/*
 * The index must know of a file before it exists, or a crash would leave it behind for ever.
 * `reserve` gives an id that is durably listed as unowned; `settle` hands it back once no commit
 * can claim it any more, and the file is removed unless one did.
 */
struct file_ledger {
	yields enum status (*reserve)(void *context, uint64_t *id);
	void (*settle)(void *context, struct file_name name);
	void *context;
};

/* Takes over the folder. */
struct drive *drive_create(struct folder *folder, const struct disk_seam *seam,
                           struct disk_budget *budget);
void drive_destroy(struct drive *drive);

struct drive_space {
	uint64_t total_bytes, free_bytes; /* both 0 if the file system does not say */
};

struct drive_space drive_measure(const struct drive *drive);

/* A call failed a moment ago. */
bool drive_is_faulty(const struct drive *drive);
/* That, or it was full a moment ago. */
bool drive_is_troubled(const struct drive *drive);

void drive_start(struct drive *drive, struct io *io);
yields int64_t drive_call(struct drive *drive, struct io io);

/* The status for a call's result. A fault is logged, with `action` and the file's name. */
enum status drive_status(struct drive *drive, struct file_name name, const char *action,
                         int64_t result);

/* A data file that is being written. */
struct new_file {
	struct drive *drive;
	struct file_name name;
	int file; /* -1 once closed */
	uint64_t allocated_bytes;
};

/* Makes a file with `bytes` allocated. Its name is not durable before drive_sync_folder. */
yields enum status new_file_create(struct new_file *file, struct drive *drive, enum file_kind kind,
                                   const struct file_ledger *ledger, uint64_t bytes);

/* Allocates or truncates to `bytes`. */
yields enum status new_file_resize(struct new_file *file, uint64_t bytes);
void new_file_close(struct new_file *file);

yields enum status drive_sync_folder(struct drive *drive, struct file_name name);

/* STATUS_NOT_FOUND if it is not there. With `charged`, its size goes back to the budget. */
yields enum status drive_remove_file(struct drive *drive, struct file_name name, bool charged);
