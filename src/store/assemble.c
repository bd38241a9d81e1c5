#include "store/assemble.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "store/tables.h"

struct assembly {
	struct store *store;
	struct folder *folders;
	size_t count;
	struct problem *problem;
};

static bool same_store(const struct store_id *a, const struct store_id *b)
{
	return !memcmp(a->bytes, b->bytes, store_id_size);
}

static bool same_folder(const char *a, const char *b)
{
	struct stat first, second;
	return !strcmp(a, b) || (!stat(a, &first) && !stat(b, &second) &&
	                         first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static bool check_pair(const struct folder *a, const struct folder *b, struct problem *problem)
{
	if (a->state != FOLDER_LABELLED || b->state != FOLDER_LABELLED)
		return true;
	if (!same_store(&a->label.store, &b->label.store))
		return problem_set(problem, "%s and %s are drives of different stores", a->path,
		                   b->path);
	if (a->label.drive == b->label.drive)
		return problem_set(problem, "%s and %s are copies of the same drive: name only one",
		                   a->path, b->path);
	if (a->has_index && b->has_index)
		return problem_set(problem,
		                   "%s and %s both hold an index: leave out the drive that was "
		                   "given up for lost",
		                   a->path, b->path);
	return true;
}

/* Opens and locks every folder, and checks that the labelled ones belong together. */
static bool folders_open(struct folder *folders, const struct store_options *options,
                         struct problem *problem)
{
	for (size_t i = 0; i < options->folder_count; i++)
		folders[i] = (struct folder){.file = -1};
	for (size_t i = 0; i < options->folder_count; i++) {
		for (size_t earlier = 0; earlier < i; earlier++)
			if (same_folder(options->folders[earlier], options->folders[i]))
				return problem_set(problem, "%s is named twice",
				                   options->folders[i]);
		if (!folder_open(&folders[i], options->folders[i], problem))
			return false;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (!check_pair(&folders[earlier], &folders[i], problem))
				return false;
	}
	return true;
}

static void folders_close(struct folder *folders, size_t count)
{
	for (size_t i = 0; i < count; i++)
		folder_close(&folders[i]);
}

enum status store_write_first_rows(struct index_txn *txn, const struct store_record *record,
                                   uint64_t first_id)
{
	enum status status = tables_put_store(txn, record);
	if (!status)
		status = tables_put_number(txn, META_ID_LIMIT, first_id);
	if (!status)
		status = tables_put_number(txn, META_NEXT_SPACE, 1);
	return status ? status : tables_put_number(txn, META_BLOB_FILE_BYTES, 0);
}

static enum status write_record(struct index_txn *txn, void *argument)
{
	const struct store *store = argument;
	if (!store->is_new)
		return tables_put_store(txn, &store->record);
	/* An index beside a draft label was never served from, unless someone renamed the label. */
	return index_count(txn, TABLE_BUCKETS) ? STATUS_NOT_EMPTY
	                                       : store_write_first_rows(txn, &store->record, 1);
}

static enum status read_record(struct index_txn *txn, void *argument)
{
	return must_exist(tables_get_store(txn, argument));
}

struct format_call {
	const char *path;
	struct problem *problem;
};

static enum status check_format(struct index_txn *txn, void *argument)
{
	const struct format_call *call = argument;
	struct str bytes;
	bool known = index_get(txn, TABLE_META, META_STORE, &bytes) ||
	             store_check_format(bytes, call->path, call->problem);
	return known ? STATUS_OK : STATUS_REFUSED;
}

static struct folder *find_folder(const struct assembly *assembly, enum folder_state state)
{
	for (size_t i = 0; i < assembly->count; i++)
		if (assembly->folders[i].state == state)
			return &assembly->folders[i];
	return NULL;
}

static const char *fault_of(const struct folder *folder)
{
	return folder->error == EBADMSG ? "its label is damaged" : strerror(folder->error);
}

static bool open_index(struct assembly *assembly, const struct folder *home)
{
	struct text path = {0};
	text_printf(&path, "%s/" FOLDER_INDEX, home->path);
	assembly->store->index = index_open(path.data, assembly->store->is_new, assembly->problem);
	assembly->store->home = (uint16_t)home->label.drive;
	text_free(&path);
	return assembly->store->index != NULL;
}

/* Drafts a label for each blank folder, has the index count them, and only then makes them final.
 */
static bool add_drives(struct assembly *assembly)
{
	struct store *store = assembly->store;
	if (!find_folder(assembly, FOLDER_BLANK))
		return true;
	for (struct folder *folder; (folder = find_folder(assembly, FOLDER_BLANK));) {
		if (store->record.drive_count == store_drives_max)
			return problem_set(assembly->problem, "a store has at most %d drives",
			                   store_drives_max);
		struct label label = {store->record.id, store->record.drive_count++};
		if (!folder_draft(folder, &label, assembly->problem))
			return false;
		if (!store->is_new)
			log_info("adding %s to the store as drive %u", folder->path, label.drive);
	}
	if (store->is_new && !open_index(assembly, &assembly->folders[0]))
		return false;
	enum status status = index_commit(store->index, write_record, store);
	return !status ||
	       problem_set(assembly->problem, "cannot write the index: %s", status_text(status));
}

static bool open_existing(struct assembly *assembly, const struct folder *labelled)
{
	struct store *store = assembly->store;
	const struct folder *home = NULL, *unreadable = find_folder(assembly, FOLDER_UNREADABLE);
	for (size_t i = 0; i < assembly->count; i++)
		if (assembly->folders[i].state == FOLDER_LABELLED && assembly->folders[i].has_index)
			home = &assembly->folders[i];
	if (!home)
		return problem_set(
			assembly->problem,
			"%s belongs to a store whose index is on none of these drives%s%s: "
			"name all its drives, or if the index is lost run `stoker check "
			"--repair`",
			labelled->path, unreadable ? " that can be read, unlike " : "",
			unreadable ? unreadable->path : "");
	struct format_call call = {home->path, assembly->problem};
	if (!open_index(assembly, home) || store_read(store, check_format, &call) == STATUS_REFUSED)
		return false;
	enum status status = store_read(store, read_record, &store->record);
	if (status)
		return problem_set(assembly->problem, "cannot read the index in %s: %s", home->path,
		                   status_text(status));
	return same_store(&store->record.id, &home->label.store) ||
	       problem_set(assembly->problem, "the index in %s is that of another store",
	                   home->path);
}

/* Sorts drafts into those that the index counts and those to redo. Returns the drives not found. */
static bool take_roll(struct assembly *assembly, uint64_t *missing)
{
	const struct store_record *record = &assembly->store->record;
	*missing =
		~record->retired_drives &
		(record->drive_count == 64 ? UINT64_MAX : (UINT64_C(1) << record->drive_count) - 1);
	static const enum folder_state order[] = {FOLDER_LABELLED, FOLDER_DRAFT};
	for (size_t pass = 0; pass < COUNT_OF(order); pass++) {
		for (size_t i = 0; i < assembly->count; i++) {
			struct folder *folder = &assembly->folders[i];
			if (folder->state != order[pass])
				continue;
			uint32_t number = folder->label.drive;
			if (number < store_drives_max && *missing >> number & 1 &&
			    same_store(&folder->label.store, &record->id))
				*missing &= ~(UINT64_C(1) << number);
			else if (folder->state == FOLDER_DRAFT)
				folder->state = FOLDER_BLANK;
			else
				return problem_set(
					assembly->problem,
					"%s is no longer a drive of this store: leave it "
					"out, or empty it to add it again",
					folder->path);
		}
	}
	return true;
}

/* An empty folder may be the mount point of the missing drive, so none is formatted now. */
static void warn_of_missing(const struct assembly *assembly, uint64_t missing)
{
	for (unsigned number = 0; number < store_drives_max; number++)
		if (missing >> number & 1)
			log_warning(
				"running degraded: drive %u is missing, and objects with data on "
				"it cannot be read",
				number);
	for (size_t i = 0; i < assembly->count; i++) {
		const struct folder *folder = &assembly->folders[i];
		if (folder->state == FOLDER_UNREADABLE || folder->state == FOLDER_BLANK)
			log_warning("not using %s: %s", folder->path,
			            folder->state == FOLDER_BLANK ? "it is empty"
			                                          : fault_of(folder));
	}
}

/* The first folder gets the index. A first start that was cut short may have begun it in another.
 */
static void begin_new_store(struct assembly *assembly)
{
	random_bytes(assembly->store->record.id.bytes, store_id_size);
	for (size_t i = 1; i < assembly->count; i++) {
		struct folder begun = assembly->folders[i];
		if (begun.has_index) {
			assembly->folders[i] = assembly->folders[0];
			assembly->folders[0] = begun;
		}
	}
}

static bool assemble(struct assembly *assembly)
{
	struct store *store = assembly->store;
	const struct folder *labelled = find_folder(assembly, FOLDER_LABELLED);
	uint64_t missing = 0;
	store->is_new = !labelled;
	if (store->is_new)
		begin_new_store(assembly);
	const struct folder *unreadable = find_folder(assembly, FOLDER_UNREADABLE);
	if ((labelled && !open_existing(assembly, labelled)) || !take_roll(assembly, &missing))
		return false;
	if (missing)
		warn_of_missing(assembly, missing);
	else if (unreadable)
		return problem_set(assembly->problem, "cannot use %s: %s", unreadable->path,
		                   fault_of(unreadable));
	else if (!add_drives(assembly))
		return false;
	/* In order, so that the drive with a new store's index is the first to be final. */
	for (struct folder *draft; (draft = find_folder(assembly, FOLDER_DRAFT));)
		if (!folder_finish(draft, assembly->problem))
			return false;
	return true;
}

bool store_assemble(struct store *store, const struct store_options *options,
                    struct problem *problem)
{
	if (!options->folder_count || options->folder_count > store_drives_max)
		return problem_set(problem, "a store has from 1 to %d drives", store_drives_max);
	struct folder folders[store_drives_max];
	struct assembly assembly = {store, folders, options->folder_count, problem};
	bool assembled = folders_open(folders, options, problem) && assemble(&assembly);
	for (size_t i = 0; assembled && i < assembly.count; i++) {
		if (folders[i].state != FOLDER_LABELLED)
			continue;
		struct drive *drive = drive_create(&folders[i], options->seam, &store->budget);
		store->drives[drive->number].drive = drive;
		store->present[store->present_count++] = drive->number;
	}
	folders_close(folders, assembly.count);
	return assembled;
}
