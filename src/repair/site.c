#include "repair/site.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "repair/labels.h"
#include "store/backup.h"

enum {
	finding_size_max = 4096
};

void site_report(struct site *site, enum finding_kind kind, struct str bucket, struct str key,
                 const char *format, ...)
{
	char text[finding_size_max];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	const struct repair_observer *observer = &site->options->observer;
	observer->finding(observer->context, &(struct finding){kind, bucket, key, text});
}

void site_progress(struct site *site, const char *stage, uint64_t items, uint64_t bytes)
{
	const struct repair_observer *observer = &site->options->observer;
	if (observer->progress)
		observer->progress(observer->context, stage, items, bytes);
}

static bool is_open(const struct site *site, const char *path)
{
	struct stat wanted, held;
	for (size_t i = 0; i < site->folder_count; i++)
		if (!stat(path, &wanted) && !fstat(site->folders[i].file, &held) &&
		    wanted.st_dev == held.st_dev && wanted.st_ino == held.st_ino)
			return true;
	return false;
}

static bool open_folder(struct site *site, const char *path)
{
	if (is_open(site, path))
		return problem_set(site->problem, "%s is named twice", path);
	struct folder *folder = &site->folders[site->folder_count++];
	if (!folder_open(folder, path, site->problem)) {
		if (folder->state != FOLDER_BLANK ||
		    faccessat(folder->file, FOLDER_PACKS, F_OK, 0) ||
		    faccessat(folder->file, FOLDER_BLOBS, F_OK, 0))
			return false;
		folder->state = FOLDER_UNREADABLE; /* a drive that has lost its label */
		folder->error = EBADMSG;
	}
	if (!folder->has_index || (folder->state != FOLDER_LABELLED && !label_is_damaged(folder)))
		return true;
	if (site->home)
		return problem_set(site->problem,
		                   "%s and %s both hold an index: name the drives of one store, "
		                   "without any that was given up for lost",
		                   site->home->path, path);
	site->home = folder;
	return true;
}

static const char *index_path(struct site *site, const struct folder *folder, const char *name)
{
	return arena_printf(&site->arena, "%s/%s/" INDEX_FILE, folder->path, name).data;
}

static void close_indexes(struct site *site)
{
	while (site->source_count) {
		struct tree *tree = site->sources[--site->source_count].tree;
		if (tree != site->index)
			tree_close(tree);
	}
	tree_close(site->index);
	site->index = NULL;
}

void site_reopen_index(struct site *site)
{
	close_indexes(site);
	site_progress(site, "reading the index", 0, 0);
	if (site->home)
		site->index = tree_open(index_path(site, site->home, FOLDER_INDEX), false,
		                        &site->index_problem);
	else
		problem_set(&site->index_problem, "none of these drives holds the index");
}

static void find_newest(struct source *source)
{
	struct tree_cursor names;
	for (tree_scan(&names, source->tree, TABLE_NAMES, STR("")); tree_next(&names);) {
		struct object_record object;
		if (object_decode(names.value, &object) || object.mark.fetched)
			continue; /* a fetched object's time is that of another clock */
		source->newest_ms = max_u64(source->newest_ms, object.info.modified_ms);
		source->newest_id = max_u64(source->newest_id, object.manifest_id);
	}
}

/* Each start raises the limit on ids. Within one run, or without a limit, times decide. */
static bool is_fresher(const struct source *a, const struct source *b)
{
	if (a->id_limit && b->id_limit && a->id_limit != b->id_limit)
		return a->id_limit > b->id_limit;
	return a->newest_ms > b->newest_ms;
}

static bool is_foreign(const struct site *site, struct tree *tree)
{
	struct store_record record;
	return !catalog_store(tree, &record) &&
	       memcmp(record.id.bytes, site->record.id.bytes, store_id_size);
}

static void add_source(struct site *site, struct tree *tree, const char *name, bool current)
{
	struct source source = {tree, name, current};
	find_newest(&source);
	catalog_number(tree, META_ID_LIMIT, &source.id_limit);
	size_t at = site->source_count++;
	for (; at && !site->sources[at - 1].current && is_fresher(&source, &site->sources[at - 1]);
	     at--)
		site->sources[at] = site->sources[at - 1];
	site->sources[at] = source;
	/* An old index that was put back by hand is behind the server's copy. */
	if (site->sources[0].id_limit && source.id_limit > site->sources[0].id_limit)
		site->sources[0].current = false;
}

static void add_copies(struct site *site)
{
	for (size_t i = 0; i < site->folder_count; i++) {
		const char *path = index_path(site, &site->folders[i], FOLDER_INDEX_COPY);
		if (access(path, F_OK))
			continue;
		struct problem problem;
		struct tree *copy = tree_open(path, false, &problem);
		if (copy && !is_foreign(site, copy)) {
			add_source(site, copy, path, false);
			continue;
		}
		site_say(site, FINDING_NOTE, "not using the copy %s: it is %s", path,
		         copy ? "that of another store" : "unreadable");
		tree_close(copy);
	}
}

bool site_open_sources(struct site *site, bool index_is_stale)
{
	if (site->index) {
		const char *path = index_path(site, site->home, FOLDER_INDEX);
		add_source(site, site->index, path, !index_is_stale && tree_is_latest(site->index));
		struct problem problem;
		struct tree *previous =
			tree_is_sound(site->index) ? NULL : tree_open(path, true, &problem);
		if (previous)
			add_source(site, previous,
			           arena_printf(&site->arena, "%s, one commit earlier", path).data,
			           false);
	}
	add_copies(site);
	const char *path = site->options->index_file;
	struct tree *backup = path ? tree_open(path, false, site->problem) : NULL;
	if (backup)
		add_source(site, backup, path, false);
	for (size_t i = 0; i < site->source_count; i++)
		if (!catalog_check_format(site->sources[i].tree, site->sources[i].name,
		                          site->problem))
			return false;
	if (!backup)
		return !path;
	return !is_foreign(site, backup) ||
	       problem_set(site->problem, "%s is the index of another store", path);
}

static void merge_record(struct site *site, const struct store_record *record)
{
	site->record.drive_count = (uint32_t)max_u64(site->record.drive_count, record->drive_count);
	site->record.retired_drives |= record->retired_drives;
}

/* From the index; else from its copies, or failing those from the number of folders named. */
static bool find_record(struct site *site)
{
	struct store_record record;
	if (site->index && is_foreign(site, site->index))
		return problem_set(site->problem, "the index in %s is that of another store",
		                   site->home->path);
	site->record_is_deduced = !site->index || catalog_store(site->index, &record);
	if (!site->record_is_deduced) {
		merge_record(site, &record);
		return true;
	}
	if (!site_open_sources(site, false))
		return false;
	for (size_t i = 0; i < site->source_count; i++)
		if (!catalog_store(site->sources[i].tree, &record))
			merge_record(site, &record);
	if (!site->record.drive_count)
		site->record.drive_count = (uint32_t)site->folder_count;
	return true;
}

static bool seat_drive(struct site *site, struct folder *folder)
{
	uint32_t number = folder->label.drive;
	bool ours = !memcmp(folder->label.store.bytes, site->record.id.bytes, store_id_size);
	if (folder->state == FOLDER_DRAFT) {
		if (ours && number < site->record.drive_count && !site->drives[number] &&
		    !(site->record.retired_drives >> number & 1))
			site->drives[number] = folder;
		return true;
	}
	if (!ours)
		return problem_set(site->problem, "%s is a drive of another store", folder->path);
	if (number >= store_drives_max || site->record.retired_drives >> number & 1)
		return problem_set(site->problem,
		                   "%s is no longer a drive of this store: leave it out",
		                   folder->path);
	/* All of its files would be taken for strays. */
	if (number >= site->record.drive_count && !site->record_is_deduced &&
	    tree_is_latest(site->index))
		return problem_set(
			site->problem,
			"the index in %s was made without %s: to get that drive's objects "
			"back, move the index folder away and repair with all the drives",
			site->home->path, folder->path);
	if (site->drives[number])
		return problem_set(site->problem,
		                   "%s and %s are copies of the same drive: name only one",
		                   site->drives[number]->path, folder->path);
	site->drives[number] = folder;
	site->record.drive_count = (uint32_t)max_u64(site->record.drive_count, number + 1);
	return true;
}

bool site_open(struct site *site, const struct repair_options *options, struct problem *problem)
{
	*site = (struct site){options, problem};
	if (!options->folder_count || options->folder_count > store_drives_max)
		return problem_set(problem, "a store has from 1 to %d drives", store_drives_max);
	for (size_t i = 0; i < options->folder_count; i++)
		if (!open_folder(site, options->folders[i]))
			return false;
	site_reopen_index(site);
	if (site->index && !catalog_check_format(site->index, site->home->path, problem))
		return false;
	if (!labels_find_store(site) || !find_record(site))
		return false;
	static const enum folder_state order[] = {FOLDER_LABELLED, FOLDER_DRAFT};
	for (size_t pass = 0; pass < COUNT_OF(order); pass++)
		for (size_t i = 0; i < site->folder_count; i++)
			if (site->folders[i].state == order[pass] &&
			    !seat_drive(site, &site->folders[i]))
				return false;
	if (!labels_deduce(site))
		return false;
	if (site->source_count)
		site_reopen_index(site);
	return true;
}

void site_close(struct site *site)
{
	close_indexes(site);
	while (site->folder_count)
		folder_close(&site->folders[--site->folder_count]);
	arena_clear(&site->arena);
}

uint64_t site_missing_drives(const struct site *site)
{
	uint64_t missing = 0;
	for (uint32_t number = 0; number < store_drives_max; number++)
		if (number < site->record.drive_count && !site->drives[number])
			missing |= UINT64_C(1) << number;
	return missing & ~site->record.retired_drives;
}
