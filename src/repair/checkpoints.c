/* The rows that follow checkpoints: checking them, and taking them into a new index. */
#include "base/pairs.h"
#include "repair/pass.h"
#include "repair/rebuild.h"
#include "store/checkpoint.h"
#include "store/internal.h"

static bool lacks_marker(struct pass *pass, const struct checkpoint *checkpoint)
{
	struct arena arena = {0};
	struct str key = checkpoint_marker_key(&arena, checkpoint->rules, checkpoint->folder,
	                                       checkpoint->record.kind, 0);
	bool lacks = catalog_name(pass->tree, objects_space(checkpoint->bucket), key,
	                          &pass->bytes) == STATUS_NOT_FOUND;
	arena_clear(&arena);
	return lacks;
}

void audit_checkpoints(struct pass *pass, const struct bucket *bucket)
{
	struct checkpoint_rules rules;
	struct checkpoint checkpoint = {bucket, &rules};
	struct checkpoint_file file;
	struct backlog backlog;
	uint64_t tick;
	bool kept = checkpoint_rules_of(bucket->settings, &rules);
	catalog_backlog(pass->tree, bucket, &backlog);
	catalog_number(pass->tree, META_CHECKPOINT_TICK, &tick);

	struct catalog_cursor names;
	for (catalog_scan(&names, pass->tree, checkpoints_space(bucket)); catalog_next(&names);) {
		checkpoint.folder = names.name;
		if (checkpoint_decode(names.record, &checkpoint.record))
			pass_undecodable(pass, TABLE_NAMES);
		else if (pass->sound && (!kept || checkpoint.record.changed > tick))
			pass_fault_in(pass, FINDING_INDEX, bucket->name, names.name,
			              "its record as a checkpoint does not fit the bucket's");
		else if (pass->sound && checkpoint.record.state == CHECKPOINT_COMPLETE &&
		         !backlog.epoch && !backlog.rework && lacks_marker(pass, &checkpoint))
			pass_fault_in(pass, FINDING_INDEX, bucket->name, names.name,
			              "it counts as a complete checkpoint, but has no marker");
	}
	pass->name_rows += names.rows;
	for (catalog_scan(&names, pass->tree, checkpoint_files_space(bucket));
	     catalog_next(&names);)
		if (checkpoint_file_decode(names.record, &file))
			pass_undecodable(pass, TABLE_NAMES);
	pass->name_rows += names.rows;
}

static void copy_rows(struct rebuild *rebuild, const struct bucket *old,
                      const struct bucket *bucket)
{
	struct draft *target = &rebuild->target;
	struct checkpoint checkpoint = {bucket};
	struct checkpoint_file file;
	struct catalog_cursor names;
	uint64_t tick = 0;
	draft_note(target, checkpoint_next_tick(&target->txn, &tick));
	for (catalog_scan(&names, rebuild->current->tree, checkpoints_space(old));
	     catalog_next(&names);) {
		checkpoint.folder = names.name;
		if (checkpoint_decode(names.record, &checkpoint.record) || !rebuild_step(rebuild))
			continue;
		tick = max_u64(tick, checkpoint.record.changed);
		draft_note(target, checkpoint_put(&target->txn, &checkpoint));
	}
	for (catalog_scan(&names, rebuild->current->tree, checkpoint_files_space(old));
	     catalog_next(&names);)
		if (!checkpoint_file_decode(names.record, &file) && rebuild_step(rebuild))
			draft_note(target, checkpoint_put_file(
						   &target->txn,
						   checkpoint_name(&checkpoint, names.name), file));
	if (rebuild_step(rebuild))
		draft_note(target, tables_put_number(&target->txn, META_CHECKPOINT_TICK, tick));
}

/* Without its pins, retention would delete what no one asked it to. */
static void stop_pruning(struct rebuild *rebuild, const struct bucket *bucket)
{
	struct text changes = {0};
	pairs_append(&changes, STR("keep-checkpoints"), STR("all"));
	draft_note(&rebuild->target,
	           store_change_settings(&rebuild->target.txn, bucket, text_str(&changes)));
	text_free(&changes);
	site_report(rebuild->site, FINDING_UNCERTAIN, bucket->name, STR_NONE,
	            "which checkpoints were pinned or torn may be lost, so it now has "
	            "keep-checkpoints=all: look them over, and set the number again");
}

void checkpoints_restore(struct rebuild *rebuild)
{
	struct draft *target = &rebuild->target;
	struct draft_cursor rows = {0};
	for (struct bucket bucket, old; buckets_next_restored(rebuild, &rows, &bucket);) {
		struct checkpoint_rules rules;
		if (!checkpoint_rules_of(bucket.settings, &rules) || !rebuild_step(rebuild))
			continue;
		/* Restoring the objects has made rows, as if they were written now. */
		draft_note(target, checkpoint_forget_all(&target->txn, &bucket));
		bool known = rebuild->current && buckets_find(rebuild, 0, bucket.name, &old);
		if (known)
			copy_rows(rebuild, &old, &bucket);
		if (!rebuild_step(rebuild))
			continue;
		draft_note(target, checkpoint_review(&target->txn, &bucket));
		if (rules.keep != CHECKPOINT_KEEP_ALL &&
		    (!known || tree_flaws(rebuild->current->tree, TABLE_NAMES)))
			stop_pruning(rebuild, &bucket);
	}
}
