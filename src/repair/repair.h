/*
 * Checking, repairing and exporting a stopped store. Each locks the drives for as long as it runs,
 * on the caller's thread. False means that it could not be carried through, and `problem` says why;
 * damage is no failure, but findings and counts.
 */
#pragma once

#include "base/text.h"
#include "store/object.h"

enum finding_kind {
	/* Faults. */
	FINDING_DRIVE,
	FINDING_LABEL,
	FINDING_INDEX,
	FINDING_COUNT,
	FINDING_STRAY,
	FINDING_DAMAGED,
	FINDING_CACHED, /* damage to a copy of what a backing store has */
	/* What a repair could not bring back as it was. */
	FINDING_LOST,
	FINDING_DROPPED,
	FINDING_UNCERTAIN,
	/* Neither. */
	FINDING_REPAIRED,
	FINDING_NOTE,
};

enum {
	finding_kind_count = FINDING_NOTE + 1
};

struct finding {
	enum finding_kind kind;
	struct str bucket, key; /* without data unless it is about an object */
	const char *text;
};

/* Strings last for the call. */
struct repair_observer {
	void (*finding)(void *context, const struct finding *finding);
	void (*progress)(void *context, const char *stage, uint64_t items, uint64_t bytes);
	void *context;
};

struct repair_options {
	const char *const *folders;
	size_t folder_count;
	const char *index_file; /* a backup of the index, or NULL */
	uint64_t retire_drives; /* a bit for each drive to give up for lost */
	bool drop_damaged;
	bool offline; /* asks no backing store, and queues whatever may not have been drained */
	struct repair_observer observer;
};

/* Of the store as it is left. */
struct repair_summary {
	uint64_t buckets, objects, bytes;
	uint64_t faults, damaged_objects;
	bool rebuilt;
};

/* Changes nothing. */
bool repair_check(const struct repair_options *options, struct repair_summary *summary,
                  struct problem *problem);

/* Deletes no data file, and can be killed at any point and run again. */
bool repair_mend(const struct repair_options *options, struct repair_summary *summary,
                 struct problem *problem);

#define EXPORT_MANIFEST "_manifest.jsonl" /* no bucket can have this name */

enum export_tier {
	EXPORT_LOCAL,  /* its bucket has no backing store */
	EXPORT_DIRTY,  /* the backing store has not got it yet */
	EXPORT_CLEAN,  /* the backing store has it too */
	EXPORT_REMOTE, /* only the backing store has all of it */
};

struct exported {
	struct str bucket, key;
	struct str path; /* below the target; without data if the object is not whole here */
	bool renamed;
	enum export_tier tier;
	const struct object_info *info;
};

struct export_target {
	const char *folder; /* new or empty */
	/* Appends the object's line of the manifest. */
	void (*describe)(const struct exported *object, struct text *line);
};

/* Writes nothing to the drives. The summary counts what was exported, which is then durable. */
bool repair_export(const struct repair_options *options, const struct export_target *target,
                   struct repair_summary *summary, struct problem *problem);
