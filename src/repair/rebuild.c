#include "repair/rebuild.h"

#include <inttypes.h>

#include "repair/swap.h"
#include "store/assemble.h"

/* Ids that were given out and left no trace are still far below this much more. */
#define ID_MARGIN (UINT64_C(1) << 40)

bool rebuild_step(struct rebuild *rebuild)
{
	return !rebuild->failed && draft_step(&rebuild->target) && draft_step(&rebuild->scratch);
}

static void copy_table(struct rebuild *rebuild, enum index_table table)
{
	struct tree_cursor rows;
	for (tree_scan(&rows, rebuild->current->tree, table, STR("")); tree_next(&rows);)
		if (rebuild_step(rebuild))
			draft_put(&rebuild->target, table, rows.key, rows.value);
}

static void note_ids(struct rebuild *rebuild, const struct source *source)
{
	rebuild->highest_id =
		max_u64(rebuild->highest_id, max_u64(source->id_limit, source->newest_id));
	static const enum index_table tables[] = {TABLE_USAGE, TABLE_CONTENT, TABLE_PACKS,
	                                          TABLE_RESERVED, TABLE_DEAD_FILES};
	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		struct tree_cursor rows;
		for (tree_scan(&rows, source->tree, tables[i], STR("")); tree_next(&rows);)
			if (rows.key.size >= 8)
				rebuild->highest_id =
					max_u64(rebuild->highest_id, wire_load(rows.key.data, 8));
	}
}

static void write_first_rows(struct rebuild *rebuild)
{
	struct draft *target = &rebuild->target, *scratch = &rebuild->scratch;
	/* Spaces start there too, so that a bucket's id in an old copy is never another's. */
	uint64_t first_id = align_up(rebuild->highest_id + ID_MARGIN, ID_MARGIN);
	rebuild->first_id = first_id;
	rebuild->highest_id = first_id - ID_MARGIN / 2; /* for the manifests that are made here */
	if (draft_note(target,
	               store_write_first_rows(&target->txn, &rebuild->site->record, first_id)))
		draft_note(target, tables_put_number(&target->txn, META_NEXT_SPACE, first_id));
	draft_note(scratch, tables_put_number(&scratch->txn, META_NEXT_SPACE, 1));
}

static void explain(struct rebuild *rebuild)
{
	struct site *site = rebuild->site;
	for (size_t i = 0; i < site->source_count; i++)
		site_say(site, FINDING_NOTE, "read %s", site->sources[i].name);
	if (rebuild->salvaged)
		site_say(site, FINDING_NOTE,
		         "%" PRIu64
		         " objects were found by their data alone: they lack their tags and "
		         "S3 checksums, and any headers that were not stored with the data",
		         rebuild->salvaged);
	struct tree *tree = rebuild->current ? rebuild->current->tree : NULL;
	if (!tree || tree_flaws(tree, TABLE_NAMES) || tree_flaws(tree, TABLE_BUCKETS))
		site_say(site, FINDING_NOTE,
		         "objects that were deleted after a copy of the index was taken, or whose "
		         "bytes "
		         "were not yet reclaimed, may have reappeared, and so may refused writes. "
		         "Copies "
		         "and renames that no index recorded are undone");
	if (site->record.retired_drives &&
	    (!tree || tree_flaws(tree, TABLE_NAMES) || tree_flaws(tree, TABLE_BUCKETS)))
		site_say(site, FINDING_NOTE,
		         "writes that lay on a retired drive and that no index lists cannot be "
		         "named: their keys are missing or hold something older");
	if (site->record_is_deduced && !site->source_count)
		site_say(
			site, FINDING_NOTE,
			"no index says how many drives the store has: it is taken to have %" PRIu32,
			site->record.drive_count);
}

static void build(struct rebuild *rebuild, bool index_is_whole)
{
	struct site *site = rebuild->site;
	if (site->source_count && site->sources[0].current)
		rebuild->current = &site->sources[0];
	remains_scan(rebuild);
	for (size_t i = 0; i < site->source_count; i++)
		note_ids(rebuild, &site->sources[i]);
	if (!rebuild_step(rebuild))
		return;
	write_first_rows(rebuild);
	/* These lists make the server delete files, so none is taken from a doubtful index. */
	if (index_is_whole && rebuild->current) {
		copy_table(rebuild, TABLE_RESERVED);
		copy_table(rebuild, TABLE_DEAD_FILES);
	}
	buckets_restore(rebuild);
	tiers_restore(rebuild);
	claims_restore(rebuild);
	tier_ends_review(rebuild);
	rescue_nameless(rebuild);
	tier_ends_finish(rebuild);
	checkpoints_restore(rebuild);
	access_keys_restore(rebuild);
	if (rebuild_step(rebuild))
		explain(rebuild);
}

bool rebuild_index(struct site *site, const char *folder, bool index_is_whole)
{
	struct rebuild rebuild = {.site = site, .reader = {site}};
	const char *scratch = arena_printf(&site->arena, "%s/" SWAP_SCRATCH, folder).data;
	rebuild.failed = !draft_open(&rebuild.target, folder, site->problem) ||
	                 !draft_open(&rebuild.scratch, scratch, site->problem);
	if (!rebuild.failed)
		build(&rebuild, index_is_whole);
	data_reader_close(&rebuild.reader);
	remote_close(&rebuild);
	enum status status = draft_close(&rebuild.scratch, false);
	enum status kept = draft_close(&rebuild.target, !status && !rebuild.failed);
	status = status ? status : kept;
	return !rebuild.failed &&
	       (!status || problem_set(site->problem, "cannot build the index in %s: %s", folder,
	                               status_text(status)));
}
