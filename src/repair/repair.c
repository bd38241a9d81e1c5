/* The order of a check and of a repair. A repair ends with a whole check of what it leaves. */
#include "repair/repair.h"

#include <stdlib.h>

#include "repair/audit.h"
#include "repair/cache_files.h"
#include "repair/labels.h"
#include "repair/rebuild.h"
#include "repair/swap.h"

/* A repair's last check reports these, if they are still true. */
#define LEFT_TO_LAST_CHECK                                                                         \
	(1U << FINDING_DRIVE | 1U << FINDING_STRAY | 1U << FINDING_DAMAGED | 1U << FINDING_CACHED)

static bool check(struct site *site, struct repair_summary *summary)
{
	struct audit audit = {site, .reads_data = true};
	bool done = audit_run(&audit);
	*summary = audit.summary;
	audit_free(&audit);
	if (done)
		cache_files_report(site, "were kept; each is verified when it is read");
	return done;
}

static bool retire_drives(struct site *site, bool *changed)
{
	struct store_record *record = &site->record;
	uint64_t wanted = site->options->retire_drives & ~record->retired_drives;
	for (uint32_t number = 0; number < store_drives_max; number++) {
		if (!(wanted >> number & 1))
			continue;
		if (site->drives[number])
			return problem_set(
				site->problem,
				"drive %u is here, in %s: to give it up, leave that folder out",
				number, site->drives[number]->path);
		if (number >= record->drive_count && !site->record_is_deduced)
			return problem_set(site->problem, "the store has no drive %u", number);
		record->drive_count = (uint32_t)max_u64(record->drive_count, number + 1);
	}
	record->retired_drives |= wanted;
	*changed = wanted;
	return true;
}

static struct folder *choose_home(struct site *site)
{
	struct folder *first = NULL;
	for (size_t number = 0; number < store_drives_max; number++) {
		if (site->home && site->drives[number] == site->home)
			return site->home;
		first = first ? first : site->drives[number];
	}
	return site->home ? NULL : first;
}

/* An index that was built without a drive would know nothing of the objects on it. */
static bool require_all_drives(struct site *site)
{
	uint64_t missing = site_missing_drives(site);
	int number = missing ? __builtin_ctzll(missing) : 0;
	return !missing ||
	       problem_set(site->problem,
	                   "drive %d is missing, so nothing was rebuilt or dropped: name its "
	                   "folder, or if it is gone for good add --retire-drive %d",
	                   number, number);
}

static bool rebuild(struct site *site, const struct audit *audit)
{
	struct folder *home = choose_home(site);
	if (!require_all_drives(site))
		return false;
	if (!home)
		return problem_set(site->problem, "nothing tells which drive %s is",
		                   site->home ? site->home->path : site->folders[0].path);
	const char *folder = arena_printf(&site->arena, "%s/" SWAP_DRAFT, home->path).data;
	if (!site_open_sources(site, audit->index_is_stale))
		return false;
	if (rebuild_index(site, folder, !audit->index_is_damaged))
		return swap_in(site, home);
	struct problem cause = *site->problem;
	swap_recover(site); /* gives the draft's space back */
	*site->problem = cause;
	return false;
}

static enum status put_corrections(struct index_txn *txn, void *argument)
{
	enum status status = STATUS_OK;
	for (struct wire in = {text_str(argument)}; !status && in.rest.size;) {
		enum index_table table = (enum index_table)wire_get(&in, 1);
		struct str key = wire_get_str(&in, 2);
		status = index_put(txn, table, key, wire_get_str(&in, 4));
	}
	return status;
}

/* Every page has just been checked, so LMDB can be trusted with the file. */
static bool correct_counts(struct site *site, struct audit *audit)
{
	const char *folder = arena_printf(&site->arena, "%s/" FOLDER_INDEX, site->home->path).data;
	struct index *index = index_open(folder, false, site->problem);
	if (!index)
		return false;
	enum status status = index_commit(index, put_corrections, &audit->corrections);
	index_close(index);
	if (status)
		return problem_set(site->problem, "cannot write the index in %s: %s", folder,
		                   status_text(status));
	site_reopen_index(site);
	site_say(site, FINDING_REPAIRED, "corrected the counts");
	return true;
}

static bool set_strays_aside(struct site *site, const struct audit *audit)
{
	bool moved = true;
	for (size_t number = 0; audit->stray_count && number < store_drives_max; number++) {
		struct file_walk walk;
		if (!site->drives[number])
			continue;
		for (file_walk_begin(&walk, site->drives[number]); file_walk_next(&walk);)
			if (moved && audit_is_stray(audit, walk.name))
				moved = swap_set_aside(site, site->drives[number], walk.path);
	}
	return moved;
}

static bool mend_index(struct site *site, struct audit *audit, bool retired, bool *rebuilt)
{
	*rebuilt = audit->index_is_damaged || retired ||
	           (site->options->drop_damaged && audit->summary.damaged_objects) ||
	           (audit->has_damaged_copies && !site_missing_drives(site));
	if (!*rebuilt) {
		if (site->options->index_file)
			site_say(site, FINDING_NOTE, "the index is whole, so %s was not used",
			         site->options->index_file);
		return !audit->corrections.size || correct_counts(site, audit);
	}
	if (!rebuild(site, audit))
		return false;
	audit_free(audit);
	*audit = (struct audit){site, .silent_kinds = LEFT_TO_LAST_CHECK};
	return audit_run(audit);
}

static bool mend(struct site *site, struct repair_summary *summary)
{
	bool retired = false, rebuilt = false;
	if (!swap_recover(site) || !retire_drives(site, &retired))
		return false;
	bool may_drop = site->options->drop_damaged ||
	                (site->index && catalog_next_sequence(site->index) > 1);
	struct audit audit = {site, may_drop, LEFT_TO_LAST_CHECK};
	bool done = audit_run(&audit) && mend_index(site, &audit, retired, &rebuilt);
	site->unlabelled |= audit.drives_lacking_folders;
	done = done && labels_write(site) &&
	       (audit.index_is_damaged || set_strays_aside(site, &audit));
	audit_free(&audit);
	for (unsigned number = 0; done && retired && number < store_drives_max; number++)
		if (site->options->retire_drives >> number & 1)
			site_say(site, FINDING_REPAIRED, "retired drive %u", number);
	done = done && check(site, summary);
	summary->rebuilt = rebuilt;
	return done;
}

static bool run(bool (*work)(struct site *, struct repair_summary *),
                const struct repair_options *options, struct repair_summary *summary,
                struct problem *problem)
{
	struct site site;
	*summary = (struct repair_summary){0};
	bool done = site_open(&site, options, problem) && work(&site, summary);
	site_close(&site);
	return done;
}

bool repair_check(const struct repair_options *options, struct repair_summary *summary,
                  struct problem *problem)
{
	return run(check, options, summary, problem);
}

bool repair_mend(const struct repair_options *options, struct repair_summary *summary,
                 struct problem *problem)
{
	return run(mend, options, summary, problem);
}
