#include "kv/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "kv/drives.h"
#include "kv/entry.h"
#include "kv/ram.h"
#include "kv/records.h"
#include "kv/value.h"

/* A space is rebuilt in order of offset, once all its pieces are known. */
struct placement {
	struct kv_drive *drive;
	uint64_t offset;
	struct piece *piece;
};

struct restoring {
	struct kv *kv;
	struct drive *home;
	int file;
	struct kv_drive *by_number[store_drives_max];
	struct text placements;
};

static int64_t read_file(void *context, void *out, size_t size, uint64_t offset)
{
	const struct restoring *restoring = context;
	struct iovec place = {out, size};
	return drive_call(restoring->home, (struct io){IO_READ, restoring->file, .pieces = &place,
	                                               .count = 1, .offset = offset});
}

static bool lies_on_the_drives(const struct restoring *restoring, struct saved_value saved)
{
	struct saved_piece piece;
	for (uint32_t i = 0; saved_piece_next(&saved, i, &piece); i++) {
		const struct kv_drive *drive = restoring->by_number[piece.drive];
		if (!drive ||
		    piece.offset + align_up(piece.size, run_unit) > drive->file.allocated_bytes)
			return false;
	}
	return true;
}

static struct value *restore_value(struct restoring *restoring, struct saved_value *saved)
{
	struct value *value = value_create();
	value->upload_id = saved->upload_id;
	uint32_t count = saved->info.part_count;
	struct part_info *parts = count ? must_calloc(count, sizeof(*parts)) : NULL;
	for (uint32_t i = 0; i < count; i++)
		saved_part_next(saved, &parts[i]);
	value_set_parts(restoring->kv, value, parts, count);
	struct saved_piece piece;
	for (uint32_t i = 0; saved_piece_next(saved, i, &piece); i++) {
		struct placement placement = {restoring->by_number[piece.drive], piece.offset,
		                              value_add_piece(restoring->kv, value, piece.size)};
		memcpy(placement.piece->checksums, piece.checksums, sizeof(piece.checksums));
		wire_put_bytes(&restoring->placements, &placement, sizeof(placement));
	}
	return value;
}

/* The last used come first, so it is the oldest that a smaller --memory leaves out. */
static void restore_entry(struct restoring *restoring, struct saved_value *saved)
{
	struct kv *kv = restoring->kv;
	struct kv_bucket *bucket = kv_bucket_find(kv, saved->bucket_id);
	struct object_name name = {&(struct bucket){saved->bucket_id}, saved->key};
	if (!bucket || bucket->created_ms != saved->bucket_created_ms ||
	    bucket->bytes + saved->info.size > bucket->size_bytes || ram_has_too_many_entries(kv) ||
	    !lies_on_the_drives(restoring, *saved) || entry_find(kv, name))
		return;
	struct entry *entry = entry_create(name, &saved->info);
	entry->bucket = bucket;
	entry->written_ms = saved->written_ms;
	entry->expires_ms = saved->expires_ms;
	if (entry_is_expired(entry, kv_now_ms(kv))) {
		free(entry);
		return;
	}
	entry_install(kv, bucket, entry, restore_value(restoring, saved), NULL);
	entry->used_ms = saved->used_ms;
	list_remove(&entry->by_use);
	list_prepend(&bucket->unleased, &entry->by_use);
}

static int by_offset(const void *a, const void *b)
{
	const struct placement *first = a, *second = b;
	return (first->offset > second->offset) - (first->offset < second->offset);
}

static enum status place_pieces(struct restoring *restoring)
{
	struct placement *placements = (void *)restoring->placements.data;
	size_t count = restoring->placements.size / sizeof(*placements);
	if (count)
		qsort(placements, count, sizeof(*placements), by_offset);
	for (size_t i = 0; i < count; i++) {
		struct space *space = &placements[i].drive->space;
		struct piece *piece = placements[i].piece;
		if (placements[i].offset < space->size)
			return STATUS_DAMAGED;
		piece_set_drive(piece, space_append(space, placements[i].offset, piece->size));
	}
	return STATUS_OK;
}

static void forget_all(struct kv *kv)
{
	for (size_t slot = 0; slot < kv->slot_count; slot++)
		for (struct list *sweep = &kv->buckets[slot]->sweep; !list_is_empty(sweep);)
			entry_remove(kv, CONTAINER_OF(sweep->next, struct entry, in_sweep));
}

/* Under the lock, I/O and all: no one is served yet. */
static enum status load(struct restoring *restoring)
{
	struct kv *kv = restoring->kv;
	for (size_t i = 0; i < kv->drive_count; i++)
		restoring->by_number[kv->drives[i].file.drive->number] = &kv->drives[i];
	struct saved_input input = {read_file, restoring};
	struct saved_value saved;
	enum status status = saved_open(&input, &kv->store->record.id);
	while (!status && !(status = saved_next(&input, &saved)))
		restore_entry(restoring, &saved);
	if (status == STATUS_NOT_FOUND)
		status = place_pieces(restoring);
	if (status)
		forget_all(kv);
	saved_close(&input);
	text_free(&restoring->placements);
	return status;
}

static void restore(struct kv *kv, struct drive *home, const char *path)
{
	int64_t result = drive_call(
		home, (struct io){IO_OPEN, home->folder.file, O_RDONLY | O_CLOEXEC, path});
	enum status status = STATUS_IO_ERROR;
	if (result >= 0) {
		kv_lock(kv);
		status = load(&(struct restoring){kv, home, (int)result});
		kv_unlock(kv);
		close((int)result);
	}
	if (status)
		log_warning("the cache buckets start empty: %s/%s %s", home->folder.path, path,
		            saved_fault_text(status));
}

/*
 * A file on another drive is from before the store's index moved, and is only removed. The folder
 * is synced even if the file is gone: a start that was killed may have removed it and no more.
 */
bool saved_restore(struct kv *kv, struct problem *problem)
{
	for (size_t i = 0; i < kv->drive_count; i++) {
		struct drive *drive = kv->drives[i].file.drive;
		struct file_name name = {0, drive->number, FILE_CACHE_INDEX};
		struct file_path path = file_path_of(name);
		bool is_there =
			!faccessat(drive->folder.file, path.text, F_OK, 0) || errno != ENOENT;
		bool is_home = drive->number == kv->store->home;
		if (is_there && is_home)
			restore(kv, drive, path.text);
		enum status status = is_there ? drive_remove_file(drive, name, false) : STATUS_OK;
		if (!status && (is_there || (is_home && kv->slot_count)))
			status = drive_sync_folder(drive, name);
		if (status && is_home)
			return problem_set(problem, "cannot remove %s/%s: %s", drive->folder.path,
			                   path.text, status_text(status));
	}
	return true;
}
