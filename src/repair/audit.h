/*
 * One pass over the index and the drives that checks each against the other, and changes neither.
 * It keeps 8 bytes for each object, extent and file.
 */
#pragma once

#include "repair/ids.h"
#include "repair/site.h"

struct audit {
	/* Set these, and zero the rest. */
	struct site *site;
	bool reads_data;
	unsigned silent_kinds; /* a bit for each kind of finding to count but not report */

	struct repair_summary summary;
	bool index_is_damaged; /* beyond its counts */
	bool index_is_stale;
	bool has_damaged_copies;
	uint64_t stray_count;
	uint64_t drives_lacking_folders;

	/* The rows with wrong counts, put right: for each a table, a key and a value. */
	struct text corrections;
	struct ids files; /* those that hold blobs */
};

bool audit_run(struct audit *audit);
void audit_free(struct audit *audit);

/* After a run that found the index whole: whether it knows nothing of this file. */
bool audit_is_stray(const struct audit *audit, struct file_name name);
