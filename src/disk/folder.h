/*
 * A drive's folder at start-up: locking it, telling what it holds, and formatting it.
 *
 * Formatting writes the label as a draft, and gives it its real name only once the index counts the
 * drive. So a crash leaves a blank folder, a draft that can be redone or finished, or a whole
 * drive.
 */
#pragma once

#include "base/status.h"
#include "disk/label.h"

#define FOLDER_LABEL "label"
#define FOLDER_INDEX "index"
#define FOLDER_BLOBS "blobs"
#define FOLDER_PACKS "packs"
#define FOLDER_CACHE_VALUES "cache.values"
#define FOLDER_CACHE_INDEX "cache.index"

enum {
	blob_folder_count = 256
};

enum folder_state {
	FOLDER_UNREADABLE, /* `error` says why */
	FOLDER_BLANK,
	FOLDER_DRAFT,
	FOLDER_LABELLED,
};

struct folder {
	char *path;
	int file; /* holds the lock; -1 if the folder does not exist yet or is unreadable */
	enum folder_state state;
	int error;
	struct label label;
	bool has_index;
};

/* Changes nothing. False if the folder is in use, holds other files, or is of a later format. */
bool folder_open(struct folder *folder, const char *path, struct problem *problem);
void folder_close(struct folder *folder);

bool folder_draft(struct folder *folder, const struct label *label, struct problem *problem);
bool folder_finish(struct folder *folder, struct problem *problem);

/* Read-only, or -1. */
int folder_open_label(const struct folder *folder);

bool folder_supports_direct_io(const struct folder *folder);
