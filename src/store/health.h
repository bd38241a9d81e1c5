/* How the drives are, and which objects could not be read. Any fiber or thread may call. */
#pragma once

#include "store/object.h"

enum {
	damaged_objects_max = 10000
};

enum drive_state {
	DRIVE_WORKING,
	DRIVE_FAILING, /* a call on it failed within the last minute */
	DRIVE_MISSING,
};

struct drive_report {
	unsigned number;
	enum drive_state state;
	const char *folder; /* NULL if it is missing */
	bool has_index;
	uint64_t total_bytes, free_bytes;
};

/* Every drive that was not retired. `reports` has room for store_drives_max. */
size_t store_report_drives(struct store *store, struct drive_report *reports);

/* Its reads and writes since the start, and the sum of their times. Zero for no such drive. */
struct drive_work {
	uint64_t ios, bytes, busy_ns;
};

struct drive_work store_drive_work(struct store *store, unsigned number);

/* What the data files take, and that together with what they could still get. */
struct store_fill {
	uint64_t used_bytes, capacity_bytes;
};

struct store_fill store_report_fill(struct store *store);

struct damage_report {
	struct str bucket, key;
	uint64_t found_ms;
};

/* Up to `capacity` of the objects that failed a read or the scrub, and are still under their keys.
 */
yields enum status store_report_damage(struct store *store, struct arena *arena,
                                       struct damage_report *reports, size_t capacity,
                                       size_t *total);

/* When the scrub last finished a pass; 0 for never. */
uint64_t store_scrubbed_ms(struct store *store);
