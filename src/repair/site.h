/* A stopped store as it was found: its locked drives, and whatever indexes can be read. */
#pragma once

#include "disk/folder.h"
#include "repair/catalog.h"
#include "repair/repair.h"

#define INDEX_FILE "data.mdb"
#define ONLY_A_COPY "nothing is lost, as the backing store has the object"

enum {
	/* A copy on each drive, a backup, and the index's last two snapshots. */
	sources_max = store_drives_max + 3
};

struct source {
	struct tree *tree;
	const char *name;
	bool current; /* it has every acknowledged change, where it can be read */
	uint64_t id_limit;
	uint64_t newest_ms, newest_id; /* of its objects */
};

struct site {
	const struct repair_options *options;
	struct problem *problem;
	struct arena arena;

	struct folder folders[store_drives_max];
	size_t folder_count;
	struct folder *drives[store_drives_max]; /* by number; NULL if missing or retired */
	uint64_t unlabelled;                     /* a bit for each drive whose label was deduced */
	struct store_record record;
	bool record_is_deduced;

	struct folder *home; /* NULL if no drive has an index folder */
	struct tree *index;  /* NULL if it cannot be opened, and then `index_problem` says why */
	struct problem index_problem;

	struct source sources[sources_max]; /* the freshest first, after site_open_sources */
	size_t source_count;
};

/* Call site_close whatever the result. */
bool site_open(struct site *site, const struct repair_options *options, struct problem *problem);
void site_close(struct site *site);

/* After the index has been changed or replaced. Closes the sources. */
void site_reopen_index(struct site *site);

/* `index_is_stale` if the drives are known to hold later writes than the index. */
bool site_open_sources(struct site *site, bool index_is_stale);

/* A bit for each drive that is neither here nor retired. */
uint64_t site_missing_drives(const struct site *site);

void site_report(struct site *site, enum finding_kind kind, struct str bucket, struct str key,
                 const char *format, ...) PRINTF_LIKE(5, 6);
#define site_say(site, kind, ...) site_report(site, kind, STR_NONE, STR_NONE, __VA_ARGS__)

void site_progress(struct site *site, const char *stage, uint64_t items, uint64_t bytes);
