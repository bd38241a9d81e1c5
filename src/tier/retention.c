/*
 * Pruning takes a checkpoint's markers away in the commit that notes its state, and then its files
 * a page at a time. So a crash leaves nothing that loads, and the next pass goes on from the row.
 */
#include "tier/checkpoints.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "tier/change.h"
#include "tier/checkpoint_survey.h"
#include "tier/objects.h"

struct tending {
	struct tier *tier;
	struct link *link; /* NULL in a local bucket */
	const atomic_bool *stopping;
	bool thorough, waits;
};

struct pruning {
	struct tending *tending;
	struct checkpoint *checkpoint;
	struct checkpoint_record outcome;
	const struct page_entry *entries;
	size_t count;
	bool holds_others;
};

static enum status withdraw(struct index_txn *txn, void *argument)
{
	struct pruning *pruning = argument;
	struct store *store = pruning->tending->tier->store;
	struct checkpoint checkpoint = *pruning->checkpoint;
	struct checkpoint_rules now;
	enum status status = checkpoint_reload(txn, &checkpoint);
	if (status)
		return status;
	if (!checkpoint_get_rules(txn, checkpoint.bucket, &now) ||
	    now.keep != checkpoint.rules->keep || checkpoint.record.flags & CHECKPOINT_PINNED ||
	    checkpoint_activity(store, txn, &checkpoint) ||
	    checkpoint_is_being_read(store, &checkpoint))
		return STATUS_BUSY;
	checkpoint.record.state = CHECKPOINT_PRUNING;
	pruning->outcome = checkpoint.record;
	status = checkpoint_withdraw(txn, &checkpoint, UINT64_MAX, STR_NONE);
	return status ? status : checkpoint_put(txn, &checkpoint);
}

static enum status check_pruning(struct index_txn *txn, struct pruning *pruning)
{
	struct checkpoint now = *pruning->checkpoint;
	if (checkpoint_get(txn, &now) || now.record.state != CHECKPOINT_PRUNING)
		return STATUS_CHANGED; /* a new save has taken the folder */
	struct names_cursor rows = {txn, checkpoints_space(now.bucket)};
	enum status status = names_seek(&rows, now.folder);
	if (!status)
		status = names_next(&rows);
	pruning->holds_others |=
		status != STATUS_NOT_FOUND && str_starts_with(rows.name, now.folder);
	return STATUS_OK;
}

/* In doubt it is someone's notes, logs or data, and stays. */
static bool is_of_the_save(const struct pruning *pruning, const struct page_entry *file,
                           const struct file_facts *facts)
{
	const struct checkpoint *checkpoint = pruning->checkpoint;
	const struct checkpoint_record *record = &checkpoint->record;
	bool is_deep = str_find(str_skip(file->key, checkpoint->folder.size), STR("/")) >= 0;
	if (facts->role == ROLE_FOREIGN || (facts->role == ROLE_EXTRA && facts->written) ||
	    (is_deep && pruning->holds_others))
		return false;
	if (record->flags & CHECKPOINT_KEPT || checkpoint_is_shard(file->key))
		return true;
	if (is_deep && record->flags & CHECKPOINT_SHARDED && !checkpoint->rules->marker[0])
		return false;
	/* No one noted the extras of one that was found, so their times must tell. */
	return record->marked ||
	       file->modified_ms <= record->written_ms + checkpoint->rules->quiet_ms;
}

static enum status delete_file(struct index_txn *txn, const struct pruning *pruning,
                               const struct page_entry *file)
{
	struct file_facts facts;
	struct key_state state;
	enum status status = checkpoint_judge_file(txn, pruning->checkpoint, file->key, &facts);
	if (status || !is_of_the_save(pruning, file, &facts))
		return status;
	status = keys_inspect(txn, checkpoint_name(pruning->checkpoint, file->key), NULL, &state);
	return status ? status : keys_replace_untracked(txn, &state, NULL);
}

static enum status delete_files(struct index_txn *txn, void *argument)
{
	struct pruning *pruning = argument;
	enum status status = check_pruning(txn, pruning);
	for (size_t i = 0; !status && i < pruning->count; i++)
		status = delete_file(txn, pruning, &pruning->entries[i]);
	return status;
}

static yields enum status delete_page(const struct page_entry *entries, size_t count, void *context)
{
	struct pruning *pruning = context;
	struct tending *tending = pruning->tending;
	if (*tending->stopping)
		return STATUS_BUSY;
	pruning->entries = entries;
	pruning->count = count;
	size_t locked = tending->link ? count : 0;
	struct change *changes = must_calloc(locked + 1, sizeof(*changes));
	for (size_t i = 0; i < locked; i++) {
		change_init(&changes[i], tending->link, entries[i].key);
		changes[i].through = false; /* the drain keeps the order */
	}
	if (locked)
		changes_lock(changes, locked);
	enum status status = index_commit(tending->tier->store->index, delete_files, pruning);
	changes_unlock(changes, locked);
	free(changes);
	store_wake_upkeep(tending->tier->store);
	return status;
}

static bool has_names(struct index_txn *txn, uint64_t space, struct str prefix)
{
	struct names_cursor cursor = {txn, space};
	return names_seek(&cursor, prefix) != STATUS_NOT_FOUND &&
	       str_starts_with(cursor.name, prefix);
}

/* The drain needs the row until it has sent the folder's deletes. */
static enum status check_forgettable(struct index_txn *txn, void *argument)
{
	const struct checkpoint *checkpoint = argument;
	bool in_use = has_names(txn, pending_space(checkpoint->bucket), checkpoint->folder) ||
	              (checkpoint->record.state != CHECKPOINT_PRUNING &&
	               has_names(txn, objects_space(checkpoint->bucket), checkpoint->folder));
	return in_use ? STATUS_NOT_EMPTY : STATUS_OK;
}

static enum status forget(struct index_txn *txn, void *argument)
{
	struct checkpoint checkpoint = *(struct checkpoint *)argument;
	enum status status = checkpoint_reload(txn, &checkpoint);
	if (status || (status = check_forgettable(txn, &checkpoint)))
		return status;
	return checkpoint_forget(txn, &checkpoint);
}

static enum status check_drained(struct index_txn *txn, void *argument)
{
	return checkpoint_is_drained(txn, argument) ? STATUS_OK : STATUS_NOT_EMPTY;
}

static yields enum status finish_pruning(struct tending *tending, struct checkpoint *checkpoint)
{
	struct store *store = tending->tier->store;
	enum status status =
		survey_pages(tending->tier, checkpoint_name(checkpoint, checkpoint->folder),
	                     delete_page, &(struct pruning){tending, checkpoint});
	if (status || (status = store_read(store, check_forgettable, checkpoint)))
		return status;
	return index_commit(store->index, forget, checkpoint);
}

static yields enum status prune(struct tending *tending, struct checkpoint *checkpoint)
{
	struct pruning pruning = {tending, checkpoint};
	if (checkpoint_is_being_read(tending->tier->store, checkpoint))
		return STATUS_BUSY;
	enum status status = index_commit(tending->tier->store->index, withdraw, &pruning);
	if (status)
		return status;
	log_info("pruning the checkpoint s3://%.*s/%.*s", STR_ARG(checkpoint->bucket->name),
	         STR_ARG(checkpoint->folder));
	checkpoint->record = pruning.outcome;
	return finish_pruning(tending, checkpoint);
}

static yields enum status prune_abandoned_copy(struct tending *tending, struct checkpoint *copy)
{
	if (tending->link && !mutex_try_lock(&tending->link->guarding))
		return STATUS_BUSY;
	enum status status = prune(tending, copy);
	if (tending->link)
		mutex_unlock(&tending->link->guarding);
	return status;
}

static yields enum status note_any(const struct page_entry *entries, size_t count, void *context)
{
	(void)entries, (void)count, (void)context;
	return STATUS_NOT_EMPTY;
}

static yields enum status forget_if_empty(struct tending *tending, struct checkpoint *checkpoint)
{
	struct store *store = tending->tier->store;
	enum status status = store_read(store, check_forgettable, checkpoint);
	if (!status && tending->link)
		status =
			survey_pages(tending->tier, checkpoint_name(checkpoint, checkpoint->folder),
		                     note_any, NULL);
	return status ? status : index_commit(store->index, forget, checkpoint);
}

/* Other nodes may have written its shards, and other checkpoints of its run. */
static yields enum status look_around(struct tending *tending, struct checkpoint *checkpoint)
{
	struct str run = key_folder(checkpoint->folder);
	enum status status = run.size && checkpoint->record.flags & CHECKPOINT_UNSEEN
	                             ? survey_markers(tending->tier, checkpoint->rules,
	                                              checkpoint_name(checkpoint, run))
	                             : STATUS_OK;
	return status ? status : survey_recount(tending->tier, checkpoint);
}

static bool may_delete(const struct tending *tending)
{
	return !tending->link || (tending->link->write != WRITE_OFF && !tending->link->down);
}

/* In a backed bucket a look costs a request, so one that has stalled is looked at seldom. */
static bool is_due(const struct tending *tending, const struct checkpoint *checkpoint)
{
	uint64_t idle_ms = clock_wall_ms() - checkpoint->record.written_ms;
	return tending->thorough ||
	       (checkpoint->record.state == CHECKPOINT_WAITING
	                ? !(checkpoint->record.flags & CHECKPOINT_STALLED)
	                : !tending->link || idle_ms < checkpoint->rules->quiet_ms);
}

static yields enum status tend(struct tending *tending, struct checkpoint *checkpoint)
{
	const struct checkpoint_record *record = &checkpoint->record;
	switch (record->state) {
	case CHECKPOINT_WAITING:
		tending->waits |= !(record->flags & CHECKPOINT_STALLED);
		return is_due(tending, checkpoint) ? survey_settle(tending->tier, checkpoint)
		                                   : STATUS_OK;
	case CHECKPOINT_COMPLETE:
		return record->flags & CHECKPOINT_UNSEEN ? look_around(tending, checkpoint)
		                                         : STATUS_OK;
	case CHECKPOINT_COPYING:
		return may_delete(tending) ? prune_abandoned_copy(tending, checkpoint)
		                           : STATUS_BUSY;
	case CHECKPOINT_PRUNING:
		if (store_read(tending->tier->store, check_forgettable, checkpoint) &&
		    !tending->thorough)
			return STATUS_OK;
		return may_delete(tending) ? finish_pruning(tending, checkpoint) : STATUS_BUSY;
	default:
		return is_due(tending, checkpoint) ? forget_if_empty(tending, checkpoint)
		                                   : STATUS_OK;
	}
}

static void note_outcome(struct tending *tending, enum status status)
{
	tending->waits |= status && status != STATUS_NOT_EMPTY;
}

/* Those that are to stay must be whole, wherever their files are, before another goes. */
static yields bool newer_are_whole(struct tending *tending, struct checkpoint *run, size_t count)
{
	for (size_t i = 0; tending->link && i < count; i++)
		if (run[i].record.state == CHECKPOINT_COMPLETE &&
		    (survey_recount(tending->tier, &run[i]) ||
		     run[i].record.state != CHECKPOINT_COMPLETE))
			return false;
	return true;
}

/* `run` is sorted, newest first. A copy counts only until its folder is whole again. */
static yields void retain(struct tending *tending, struct checkpoint *run, size_t count)
{
	struct store *store = tending->tier->store;
	uint64_t counted = 0;
	bool any_newer = false, any_drained = false, checked = false;
	for (size_t i = 0; i < count && !*tending->stopping; i++) {
		unsigned flags = run[i].record.flags;
		if (run[i].record.state != CHECKPOINT_COMPLETE)
			continue;
		bool replaced = flags & CHECKPOINT_REPLACED && any_newer;
		bool is_last_drained = tending->link && !any_drained &&
		                       (flags & CHECKPOINT_WAS_DRAINED ||
		                        !store_read(store, check_drained, &run[i]));
		any_drained |= is_last_drained;
		any_newer = true;
		bool is_surplus = replaced || counted++ >= run[i].rules->keep;
		if (!is_surplus || flags & CHECKPOINT_PINNED || is_last_drained)
			continue;
		if (checkpoint_is_being_read(store, &run[i])) {
			tending->waits = true;
			continue;
		}
		if (!checked && !(checked = newer_are_whole(tending, run, i))) {
			tending->waits = true;
			return;
		}
		note_outcome(tending, prune(tending, &run[i]));
	}
}

/* Without its run and its slash. A kept copy goes by the folder that it was made of. */
static struct str name_of(const struct checkpoint *checkpoint)
{
	struct str name = str_skip(checkpoint->folder, key_folder(checkpoint->folder).size);
	const char *dot = memrchr(name.data, '.', name.size);
	bool is_copy = dot && checkpoint->record.flags & CHECKPOINT_KEPT;
	return str_head(name, is_copy ? (size_t)(dot - name.data) : name.size - 1);
}

/* The folder's name if it says that this is one part of a save, such as `optimizer`; else empty. */
static struct str part_of(const struct checkpoint *checkpoint)
{
	static const char *const words[] = {"model", "weights", "params", "optim",
	                                    "sched", "state",   "data",   "rng",
	                                    "ema",   "extra",   "actor",  "critic"};
	struct str name = name_of(checkpoint);
	bool found = false;
	for (size_t at = 0; at < name.size; at++) {
		if (isdigit((unsigned char)name.data[at]))
			return STR("");
		if (at && isalpha((unsigned char)name.data[at - 1]))
			continue;
		for (size_t i = 0; i < COUNT_OF(words); i++)
			found |= strlen(words[i]) <= name.size - at &&
			         !strncasecmp(name.data + at, words[i], strlen(words[i]));
	}
	return found ? name : STR("");
}

/* Each part is a run of its own, or one half of a save would make the other surplus. */
static int compare_runs(const struct checkpoint *a, const struct checkpoint *b)
{
	int order = str_compare(key_folder(a->folder), key_folder(b->folder));
	return order ? order : str_compare(part_of(a), part_of(b));
}

static int compare_for_retention(const void *a, const void *b)
{
	int order = compare_runs(a, b);
	return order ? order : survey_compare_newest_first(a, b);
}

static yields void tend_rows(struct tending *tending, struct checkpoint *rows, size_t count)
{
	for (size_t i = 0; i < count && !*tending->stopping; i++)
		note_outcome(tending, tend(tending, &rows[i]));
	if (!may_delete(tending) || !count)
		return;
	qsort(rows, count, sizeof(*rows), compare_for_retention);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_runs(&rows[first], &rows[end]))
			end++;
		retain(tending, rows + first, end - first);
	}
}

yields void tier_find_checkpoints(struct tier *tier, const struct bucket *bucket)
{
	struct checkpoint_rules rules;
	if (checkpoint_rules_of(bucket->settings, &rules) && !survey_is_done(tier, bucket))
		survey_markers(tier, &rules, (struct object_name){bucket, STR("")});
}

yields bool tier_tend_checkpoints(struct tier *tier, const struct bucket *bucket, bool thorough,
                                  const atomic_bool *stopping)
{
	struct checkpoint_rules rules;
	if (!checkpoint_rules_of(bucket->settings, &rules) || !survey_is_done(tier, bucket))
		return false;
	struct checkpoint all = {bucket, &rules, STR("")};
	struct tending tending = {tier, links_find(tier, bucket->id), stopping, thorough};
	struct text from = {0};
	/* A run that two pages share keeps more than it must, never less. */
	for (bool more = true; more && !*stopping;) {
		struct survey_rows rows = {0};
		note_outcome(&tending, survey_load(tier, &all, text_str(&from), &rows));
		from.size = 0;
		if ((more = rows.more))
			text_append(&from, rows.items[rows.count - 1].folder);
		tend_rows(&tending, rows.items, rows.count);
		survey_rows_free(&rows);
	}
	text_free(&from);
	link_release(tending.link);
	return tending.waits;
}
