#include "tier/checkpoint_survey.h"

#include <stdlib.h>

#include "runtime/runtime.h"
#include "tier/checkpoints.h"
#include "tier/dcp_marker.h"
#include "tier/objects.h"

struct page {
	struct arena arena;
	struct page_entry *entries;
	size_t count;
};

static void add_entry(const struct list_entry *entry, void *context)
{
	struct page *page = context;
	if (entry->object && page->count < survey_page_size)
		page->entries[page->count++] =
			(struct page_entry){arena_copy(&page->arena, entry->key),
		                            entry->object->size, entry->object->modified_ms};
}

yields enum status survey_pages(struct tier *tier, struct object_name prefix, page_visitor *visit,
                                void *context)
{
	struct page page = {.entries = must_calloc(survey_page_size, sizeof(*page.entries))};
	struct text after = {0};
	enum status status = STATUS_OK;
	for (bool more = true; more && !status; fiber_be_fair()) {
		struct list_request request = {prefix.bucket, prefix.key, STR(""), text_str(&after),
		                               .limit = survey_page_size};
		page.count = 0;
		status = tier->stop_at_ms
		                 ? STATUS_BUSY
		                 : tier_list_objects(tier, &request, add_entry, &page, &more);
		if (status || !page.count)
			break;
		after.size = 0;
		text_append(&after, page.entries[page.count - 1].key);
		status = visit(page.entries, page.count, context);
		arena_clear(&page.arena);
	}
	arena_clear(&page.arena);
	free(page.entries);
	text_free(&after);
	return end_of_rows(status);
}

struct search {
	struct tier *tier;
	const struct checkpoint_rules *rules;
	const struct bucket *bucket;
	const struct page_entry *entries;
	size_t count;
};

static bool rules_hold(struct index_txn *txn, const struct search *search)
{
	struct checkpoint_rules now;
	return checkpoint_get_rules(txn, search->bucket, &now) &&
	       !strcmp(now.marker, search->rules->marker);
}

static enum status adopt_markers(struct index_txn *txn, void *argument)
{
	const struct search *search = argument;
	enum status status = rules_hold(txn, search) ? STATUS_OK : STATUS_CHANGED;
	for (size_t i = 0; !status && i < search->count; i++)
		status = checkpoint_adopt(
			txn, search->rules,
			(struct object_name){search->bucket, search->entries[i].key},
			search->entries[i].modified_ms);
	return status;
}

static yields enum status search_page(const struct page_entry *entries, size_t count, void *context)
{
	struct search *search = context;
	search->entries = entries;
	search->count = count;
	for (size_t i = 0; i < count; i++)
		if (checkpoint_marker_kind(search->rules, entries[i].key))
			return index_commit(search->tier->store->index, adopt_markers, search);
	return STATUS_OK;
}

static enum status note_searched(struct index_txn *txn, void *argument)
{
	const struct search *search = argument;
	if (!rules_hold(txn, search))
		return STATUS_CHANGED;
	return checkpoint_put_file(txn, (struct object_name){search->bucket, CHECKPOINT_SEARCHED},
	                           (struct checkpoint_file){0});
}

yields enum status survey_markers(struct tier *tier, const struct checkpoint_rules *rules,
                                  struct object_name prefix)
{
	struct search search = {tier, rules, prefix.bucket};
	enum status status = survey_pages(tier, prefix, search_page, &search);
	if (status || prefix.key.size || survey_is_done(tier, prefix.bucket))
		return status;
	return index_commit(tier->store->index, note_searched, &search);
}

static enum status find_searched(struct index_txn *txn, void *space)
{
	struct str bytes;
	return names_get(txn, *(uint64_t *)space, CHECKPOINT_SEARCHED, &bytes);
}

bool survey_is_done(struct tier *tier, const struct bucket *bucket)
{
	return !store_read(tier->store, find_searched, &(uint64_t){checkpoint_files_space(bucket)});
}

struct count {
	struct tier *tier;
	const struct checkpoint *checkpoint;
	const struct page_entry *entries;
	size_t entry_count;
	struct census census;
	enum activity activity;
	bool whole, is_item;
	struct checkpoint_record outcome;
};

static enum status count_entries(struct index_txn *txn, void *argument)
{
	struct count *count = argument;
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < count->entry_count; i++)
		status = census_add(txn, count->checkpoint, count->entries[i].key,
		                    count->entries[i].size, &count->census);
	return status;
}

static yields enum status count_page(const struct page_entry *entries, size_t entry_count,
                                     void *context)
{
	struct count *count = context;
	count->entries = entries;
	count->entry_count = entry_count;
	return count->census.files > checkpoint_files_max
	               ? STATUS_NOT_FOUND
	               : store_read(count->tier->store, count_entries, count);
}

static yields enum status take_census(struct count *count)
{
	return survey_pages(count->tier,
	                    checkpoint_name(count->checkpoint, count->checkpoint->folder),
	                    count_page, count);
}

static enum status count_locally(struct index_txn *txn, void *argument)
{
	struct count *count = argument;
	return census_take(txn, count->checkpoint, &count->census);
}

static enum status look_for_writers(struct index_txn *txn, void *argument)
{
	struct count *count = argument;
	count->activity = checkpoint_activity(count->tier->store, txn, count->checkpoint);
	return STATUS_OK;
}

static yields bool has_step_file(struct tier *tier, struct object_name folder)
{
	struct arena arena = {0};
	struct object_info info;
	folder.key = key_join(&arena, folder.key, ORBAX_STEP_FILE);
	bool found = !tier_stat(tier, folder, &arena, &info);
	arena_clear(&arena);
	return found;
}

static yields enum status judge(struct count *count)
{
	const struct checkpoint *checkpoint = count->checkpoint;
	const struct checkpoint_record *record = &checkpoint->record;
	struct str run = key_folder(checkpoint->folder);
	enum status status = take_census(count);
	/* An outage must not keep what is written here from counting. */
	if (status == STATUS_UNAVAILABLE && !(record->flags & CHECKPOINT_FOUND))
		status = store_read(count->tier->store, count_locally, count);
	if (status)
		return status;
	count->is_item =
		record->kind == MARKER_ORBAX && run.size &&
		!has_step_file(count->tier, checkpoint_name(checkpoint, checkpoint->folder)) &&
		has_step_file(count->tier, checkpoint_name(checkpoint, run));

	const struct census *census = &count->census;
	struct dcp_verdict verdict = {0};
	if (record->kind == MARKER_DCP && census->markers &&
	    (status = dcp_marker_verify(count->tier, checkpoint, &verdict)))
		return status;
	count->whole = census->markers && census->files >= record->files &&
	               (record->kind != MARKER_RANK || census->markers == census->ranks) &&
	               (verdict.names_shards ? !verdict.lacks_one : !census->stale);
	return STATUS_OK;
}

static enum status conclude_wait(struct index_txn *txn, void *argument)
{
	struct count *count = argument;
	struct checkpoint checkpoint = *count->checkpoint;
	enum status status = checkpoint_reload(txn, &checkpoint);
	if (status)
		return status;
	if (count->is_item) {
		checkpoint.record.state = CHECKPOINT_TORN;
		status = checkpoint_forget(txn, &checkpoint);
	} else if (!count->whole) {
		checkpoint.record.flags |= CHECKPOINT_STALLED;
		if (!count->activity && !count->census.markers)
			checkpoint.record.state = CHECKPOINT_SAVING;
		status = checkpoint_put(txn, &checkpoint);
	} else if (checkpoint_activity(count->tier->store, txn, &checkpoint)) {
		return STATUS_CHANGED;
	} else {
		status = checkpoint_complete(txn, &checkpoint, &count->census);
	}
	count->outcome = checkpoint.record;
	return status;
}

yields enum status survey_settle(struct tier *tier, struct checkpoint *checkpoint)
{
	struct count count = {tier, checkpoint};
	if (!checkpoint_is_quiet(tier->store, checkpoint))
		return STATUS_OK;
	enum status status = store_read(tier->store, look_for_writers, &count);
	if (status || count.activity == ACTIVITY_WRITING ||
	    (!count.activity && (status = judge(&count))))
		return status;
	if (checkpoint->record.flags & CHECKPOINT_STALLED && !count.whole &&
	    (count.activity || count.census.markers))
		return STATUS_OK;
	if (!(status = index_commit(tier->store->index, conclude_wait, &count)))
		checkpoint->record = count.outcome;
	return status;
}

static enum status conclude_count(struct index_txn *txn, void *argument)
{
	struct count *count = argument;
	struct checkpoint checkpoint = *count->checkpoint;
	enum status status = checkpoint_reload(txn, &checkpoint);
	if (status)
		return status;
	checkpoint.record.files = count->census.files;
	checkpoint.record.bytes = count->census.bytes;
	checkpoint.record.flags &= ~(unsigned)CHECKPOINT_UNSEEN;
	if (count->whole)
		status = checkpoint_put(txn, &checkpoint);
	else if (!(status = checkpoint_next_tick(txn, &checkpoint.record.changed)))
		status = checkpoint_tear(txn, &checkpoint);
	count->outcome = checkpoint.record;
	return status;
}

yields enum status survey_recount(struct tier *tier, struct checkpoint *checkpoint)
{
	struct count count = {tier, checkpoint};
	const struct checkpoint_record *record = &checkpoint->record;
	enum status status = take_census(&count);
	count.whole = count.census.markers && count.census.files >= record->files;
	if (status || (count.whole && count.census.files == record->files &&
	               !(record->flags & CHECKPOINT_UNSEEN)))
		return status;
	if (!(status = index_commit(tier->store->index, conclude_count, &count)))
		checkpoint->record = count.outcome;
	return status;
}

struct load_call {
	const struct checkpoint *prefix;
	struct str from;
	struct survey_rows *rows;
};

static enum status load_rows(struct index_txn *txn, void *argument)
{
	const struct load_call *call = argument;
	struct survey_rows *rows = call->rows;
	struct checkpoint row = *call->prefix;
	struct names_cursor cursor = {txn, checkpoints_space(row.bucket)};
	enum status status = names_seek(&cursor, call->from);
	for (; (!status || status == STATUS_DAMAGED) &&
	       str_starts_with(cursor.name, call->prefix->folder);
	     status = names_next(&cursor)) {
		if (status || checkpoint_decode(cursor.record, &row.record))
			continue;
		if ((rows->more = rows->count == checkpoints_listed_max))
			break;
		if (rows->count == rows->capacity) {
			rows->capacity = max_u64(2 * rows->capacity, 16);
			rows->items = must_realloc(rows->items, rows->capacity * sizeof(row));
		}
		row.folder = arena_copy(&rows->arena, cursor.name);
		rows->items[rows->count++] = row;
	}
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

enum status survey_load(struct tier *tier, const struct checkpoint *prefix, struct str from,
                        struct survey_rows *rows)
{
	return store_read(tier->store, load_rows, &(struct load_call){prefix, from, rows});
}

void survey_rows_free(struct survey_rows *rows)
{
	free(rows->items);
	arena_clear(&rows->arena);
	*rows = (struct survey_rows){0};
}

/* Those that were found may have one time, and then step-10 is newer than step-9. */
int survey_compare_newest_first(const void *a, const void *b)
{
	const struct checkpoint *first = a, *second = b;
	if (first->record.order != second->record.order)
		return first->record.order < second->record.order ? 1 : -1;
	return strverscmp(second->folder.data, first->folder.data);
}
