/*
 * Removing files. Each is named by a row, in the dead files or the reserved ids, and that row goes
 * only after the unlink is durable. So a crash repeats a removal, and never forgets or invents one.
 */
#include "store/internal.h"
#include "store/tables.h"
#include "store/upkeep.h"

enum {
	files_per_slice = 256,
	slices_before_serving_max = 4,
	unknown_drive = UINT16_MAX
};

struct sweep {
	struct store *store;
	enum index_table table;
	uint64_t *from;
	struct file_name files[files_per_slice];
	size_t count;
	struct file_name folders[files_per_slice]; /* one file for each folder to sync */
	size_t folder_count;
	bool unsynced;
};

static enum status list_dead(struct index_txn *txn, void *argument)
{
	struct sweep *sweep = argument;
	struct index_row row;
	enum status status = index_seek(txn, TABLE_DEAD_FILES, ROW(key_of_id(*sweep->from)), &row);
	for (; row.key.size && sweep->count < files_per_slice;
	     status = index_next(txn, TABLE_DEAD_FILES, &row))
		sweep->count += !dead_file_decode(row.value, &sweep->files[sweep->count]);
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

/* What earlier runs reserved and never committed may be on any drive, or on none. */
static enum status list_left_over(struct index_txn *txn, void *argument)
{
	struct sweep *sweep = argument;
	struct index_row row;
	enum status status = index_seek(txn, TABLE_RESERVED, ROW(key_of_id(*sweep->from)), &row);
	for (; row.key.size == 8 && sweep->count < files_per_slice;
	     status = index_next(txn, TABLE_RESERVED, &row)) {
		uint64_t id = wire_load(row.key.data, 8);
		if (id >= sweep->store->ledger.first_id)
			break;
		if (!status)
			sweep->files[sweep->count++] = (struct file_name){id, unknown_drive};
	}
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

static enum status keep_unclaimed(struct index_txn *txn, void *argument)
{
	struct sweep *sweep = argument;
	size_t listed = sweep->count;
	sweep->count = 0;
	for (size_t i = 0; i < listed; i++) {
		struct str nothing;
		if (!index_get(txn, TABLE_RESERVED, ROW(key_of_id(sweep->files[i].id)), &nothing))
			sweep->files[sweep->count++] = sweep->files[i];
	}
	return STATUS_OK;
}

static yields void sync_folders(struct sweep *sweep)
{
	while (sweep->folder_count) {
		struct file_name file = sweep->folders[--sweep->folder_count];
		if (drive_sync_folder(sweep->store->drives[file.drive].drive, file))
			sweep->unsynced = true;
	}
}

static yields void note_folder(struct sweep *sweep, struct file_name file)
{
	struct file_path folder = file_folder_of(file);
	for (size_t i = 0; i < sweep->folder_count; i++)
		if (sweep->folders[i].drive == file.drive &&
		    !strcmp(file_folder_of(sweep->folders[i]).text, folder.text))
			return;
	if (sweep->folder_count == files_per_slice)
		sync_folders(sweep);
	sweep->folders[sweep->folder_count++] = file;
}

static yields bool remove_from_drive(struct sweep *sweep, struct file_name file, bool charged)
{
	struct store *store = sweep->store;
	struct drive *drive = store->drives[file.drive].drive;
	if (!drive)
		return store->record.retired_drives >> file.drive & 1;
	if (drive_is_faulty(drive))
		return false;
	enum status status = drive_remove_file(drive, file, charged);
	if (!status)
		open_files_forget(store->open_files, file.id);
	if (end_of_rows(status))
		return false;
	note_folder(sweep, file); /* a missing file may be one whose unlink was never synced */
	return true;
}

static yields bool remove_file(struct sweep *sweep, struct file_name file)
{
	if (file.drive != unknown_drive)
		return remove_from_drive(sweep, file, true);
	bool gone = true;
	for (file.drive = 0; file.drive < sweep->store->record.drive_count; file.drive++)
		for (file.kind = FILE_BLOB; file.kind <= FILE_PACK; file.kind++)
			gone &= remove_from_drive(sweep, file, false);
	return gone;
}

static enum status delete_rows(struct index_txn *txn, void *argument)
{
	struct sweep *sweep = argument;
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < sweep->count; i++)
		status = end_of_rows(
			index_delete(txn, sweep->table, ROW(key_of_id(sweep->files[i].id))));
	return status;
}

/* Whatever fails here keeps its row, for a later round or the next start. */
static yields void remove_listed(struct sweep *sweep)
{
	struct store *store = sweep->store;
	size_t listed = sweep->count;
	sweep->count = 0;
	for (size_t i = 0; i < listed; i++) {
		struct file_name file = sweep->files[i];
		if (remove_file(sweep, file))
			sweep->files[sweep->count++] = file;
		else if (!sweep->from) /* a settled file, which no round over a table would find */
			ledger_settle(&store->ledger, file);
	}
	sync_folders(sweep);
	if (sweep->count && !sweep->unsynced)
		index_commit(store->index, delete_rows, sweep);
}

/* `*from` is where the round goes on; it is left as it was once the table has no more. */
static yields bool sweep_table(struct store *store, enum index_table table, index_change *list,
                               uint64_t *from)
{
	struct sweep sweep = {store, table, from};
	if (store_read(store, list, &sweep) || !sweep.count)
		return false;
	*from = sweep.files[sweep.count - 1].id + 1;
	remove_listed(&sweep);
	return true;
}

static yields bool sweep_settled(struct store *store)
{
	struct sweep sweep = {store, TABLE_RESERVED};
	sweep.count = ledger_take_settled(&store->ledger, sweep.files, files_per_slice);
	if (!sweep.count || store_read(store, keep_unclaimed, &sweep))
		return false;
	size_t unclaimed = sweep.count;
	remove_listed(&sweep);
	return sweep.count == unclaimed;
}

yields bool upkeep_remove_files(struct upkeep *upkeep)
{
	struct store *store = upkeep->store;
	bool more = sweep_table(store, TABLE_DEAD_FILES, list_dead, &upkeep->dead_from);
	if (!more)
		upkeep->dead_from = 0;
	more |= sweep_table(store, TABLE_RESERVED, list_left_over, &upkeep->reserved_from);
	return sweep_settled(store) || more;
}

yields void upkeep_restock(struct upkeep *upkeep)
{
	struct store *store = upkeep->store;
	store_update_budget(store);
	for (size_t i = 0; i < store->present_count; i++) {
		struct store_drive *drive = &store->drives[store->present[i]];
		if (!drive_is_faulty(drive->drive))
			packer_restock(drive->compactor);
	}
}

yields void upkeep_prepare(struct upkeep *upkeep)
{
	for (size_t slice = 0;
	     slice < slices_before_serving_max &&
	     sweep_table(upkeep->store, TABLE_RESERVED, list_left_over, &upkeep->reserved_from);
	     slice++)
		;
	upkeep_restock(upkeep);
}
