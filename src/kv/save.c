#include "kv/saved.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/log.h"
#include "kv/drives.h"
#include "kv/entry.h"
#include "kv/records.h"

static_assert((int)saved_piece_size == (int)piece_size_max &&
                      (int)saved_block_size == (int)piece_block_size,
              "the format fixes both");

struct saving {
	struct kv *kv;
	struct new_file file;
	struct saved_output output;
	struct text parts, pieces;
	uint64_t lost_drives; /* a bit for each whose file could not be synced */
	uint64_t kept, dropped;
};

static void sync_values(struct saving *saving)
{
	for (size_t i = 0; i < saving->kv->drive_count; i++) {
		struct new_file *file = &saving->kv->drives[i].file;
		if (file->file >= 0 &&
		    (drive_call(file->drive, (struct io){IO_SYNC_DATA, file->file}) < 0 ||
		     drive_sync_folder(file->drive, file->name)))
			saving->lost_drives |= UINT64_C(1) << file->drive->number;
	}
}

static enum status flush(struct saving *saving)
{
	struct new_file *file = &saving->file;
	struct iovec place = {saving->output.out.data, saving->output.out.size};
	uint64_t offset = file->allocated_bytes;
	saving->output.out.size = 0;
	enum status status = new_file_resize(file, offset + place.iov_len);
	if (status)
		return status;
	int64_t result = drive_call(file->drive, (struct io){IO_WRITE, file->file, .pieces = &place,
	                                                     .count = 1, .offset = offset});
	return result == (int64_t)place.iov_len ? STATUS_OK : STATUS_IO_ERROR;
}

/* False unless all of it is on the drives. */
static bool encode_value(struct saving *saving, const struct value *value)
{
	saving->parts.size = saving->pieces.size = 0;
	for (uint32_t i = 0; i < value->piece_count; i++) {
		const struct piece *piece = value->pieces[i];
		if (!piece->drive)
			return false;
		struct saved_piece saved = {drive_of(piece->drive)->file.drive->number,
		                            piece->drive->offset, piece->size};
		if (saving->lost_drives >> saved.drive & 1)
			return false;
		memcpy(saved.checksums, piece->checksums, sizeof(saved.checksums));
		saved_piece_append(&saving->pieces, &saved);
	}
	for (uint32_t i = 0; i < value->part_count; i++)
		saved_part_append(&saving->parts, &value->parts[i]);
	return true;
}

static enum status add_entries(struct saving *saving, const struct list *entries)
{
	enum status status = STATUS_OK;
	uint64_t now_ms = kv_now_ms(saving->kv);
	for (struct list *link = entries->previous; !status && link != entries;
	     link = link->previous) {
		const struct entry *entry = CONTAINER_OF(link, struct entry, by_use);
		if (entry_is_expired(entry, now_ms))
			continue;
		if (!encode_value(saving, entry->value)) {
			saving->dropped++;
			continue;
		}
		saving->kept++;
		saved_add(&saving->output,
		          &(struct saved_value){entry->bucket->id, entry->bucket->created_ms,
		                                entry->written_ms, entry->expires_ms,
		                                entry->leased_until_ms ? now_ms : entry->used_ms,
		                                entry->value->upload_id, entry->node.name.key,
		                                entry->info, text_str(&saving->parts),
		                                text_str(&saving->pieces)});
		if (saving->output.out.size >= MIB)
			status = flush(saving);
	}
	return status;
}

static enum status write_file(struct saving *saving)
{
	struct kv *kv = saving->kv;
	struct new_file *file = &saving->file;
	struct file_path path = file_path_of(file->name);
	int64_t result = drive_call(
		file->drive, (struct io){IO_OPEN, file->drive->folder.file,
	                                 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, path.text});
	enum status status = drive_status(file->drive, file->name, "create", result);
	if (status)
		return status;
	file->file = (int)result;
	saved_begin(&saving->output, &kv->store->record.id);
	for (size_t slot = 0; !status && slot < kv->slot_count; slot++)
		if (!(status = add_entries(saving, &kv->buckets[slot]->leased)))
			status = add_entries(saving, &kv->buckets[slot]->unleased);
	saved_end(&saving->output);
	if (status || (status = flush(saving)))
		return status;
	result = drive_call(file->drive, (struct io){IO_SYNC_DATA, saving->file.file});
	status = drive_status(file->drive, file->name, "sync", result);
	return status ? status : drive_sync_folder(saving->file.drive, saving->file.name);
}

void saved_write(struct kv *kv)
{
	if (!kv->ram.index_bytes)
		return;
	/* An entry takes less room in the file than in RAM. */
	uint64_t free_bytes = store_measure(kv->store).free_bytes;
	if (free_bytes < kv->ram.index_bytes)
		kv_shrink(kv, kv->ram.index_bytes - free_bytes, false);

	struct drive *home = kv->store->drives[kv->store->home].drive;
	struct saving saving = {kv, {home, {0, home->number, FILE_CACHE_INDEX}, .file = -1}};
	sync_values(&saving);
	enum status status = write_file(&saving);
	new_file_close(&saving.file);
	home->budget->used_bytes -= saving.file.allocated_bytes;
	if (status)
		log_warning("the cache buckets will start empty: %s", status_text(status));
	else if (saving.dropped)
		log_warning("kept %" PRIu64 " values of cache buckets; %" PRIu64
		            " more did not reach the drives within --stop-timeout",
		            saving.kept, saving.dropped);
	else
		log_info("kept %" PRIu64 " values of cache buckets", saving.kept);
	text_free(&saving.output.out);
	text_free(&saving.parts);
	text_free(&saving.pieces);
}
