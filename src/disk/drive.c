#include "disk/drive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "telemetry/telemetry.h"

enum {
	faulty_for_ms = 10000,
	full_for_ms = 1000,
	aligned_file_bytes_min = 4 * 1024 * 1024,
};

/* Files with neighbouring ids share a folder, and so the blocks that its sync writes. */
static unsigned blob_folder_of(uint64_t id)
{
	return (unsigned)(id >> 8) % blob_folder_count;
}

struct file_path file_folder_of(struct file_name name)
{
	if (name.kind == FILE_CACHE_VALUES || name.kind == FILE_CACHE_INDEX)
		return (struct file_path){"."};
	struct file_path path = {FOLDER_PACKS};
	if (name.kind == FILE_BLOB)
		snprintf(path.text, sizeof(path.text), FOLDER_BLOBS "/%02x",
		         blob_folder_of(name.id));
	return path;
}

struct file_path file_path_of(struct file_name name)
{
	if (name.kind == FILE_CACHE_VALUES)
		return (struct file_path){FOLDER_CACHE_VALUES};
	if (name.kind == FILE_CACHE_INDEX)
		return (struct file_path){FOLDER_CACHE_INDEX};
	struct file_path path = file_folder_of(name);
	size_t used = strlen(path.text);
	snprintf(path.text + used, sizeof(path.text) - used, "/%016" PRIx64, name.id);
	return path;
}

struct drive *drive_create(struct folder *folder, const struct disk_seam *seam,
                           struct disk_budget *budget)
{
	struct drive *drive = must_calloc(1, sizeof(*drive));
	drive->folder = *folder;
	*folder = (struct folder){.file = -1};
	drive->number = (uint16_t)drive->folder.label.drive;
	drive->open_flags = O_CLOEXEC;
	if (folder_supports_direct_io(&drive->folder))
		drive->open_flags |= O_DIRECT;
	else
		log_warning("%s has no O_DIRECT: data goes through the page cache, which is slower",
		            drive->folder.path);
	drive->label_file = folder_open_label(&drive->folder);
	drive->queue = sched_queue_create();
	drive->seam = seam;
	drive->budget = budget;
	return drive;
}

void drive_destroy(struct drive *drive)
{
	sched_queue_destroy(drive->queue);
	if (drive->label_file >= 0)
		close(drive->label_file);
	folder_close(&drive->folder);
	free(drive);
}

struct drive_space drive_measure(const struct drive *drive)
{
	struct statvfs about;
	if (fstatvfs(drive->folder.file, &about))
		return (struct drive_space){0};
	uint64_t free_blocks = geteuid() ? about.f_bavail : about.f_bfree;
	return (struct drive_space){(uint64_t)about.f_blocks * about.f_frsize,
	                            free_blocks * about.f_frsize};
}

bool drive_is_faulty(const struct drive *drive)
{
	return clock_was_within(drive->last_fault_ms, faulty_for_ms);
}

bool drive_is_troubled(const struct drive *drive)
{
	return drive_is_faulty(drive) || clock_was_within(drive->last_full_ms, full_for_ms);
}

/* Spares a full drive the work of making and removing a file for each write that it refuses. */
static bool has_room(const struct drive *drive, uint64_t bytes)
{
	struct drive_space space = drive_measure(drive);
	return drive->budget->used_bytes + bytes <= drive->budget->limit_bytes &&
	       (!space.total_bytes || space.free_bytes >= bytes + drive->margin_bytes);
}

void drive_start(struct drive *drive, struct io *io)
{
	if (io->operation == IO_SYNC || io->operation == IO_SYNC_DATA)
		telemetry_add(COUNTER_DRIVE_SYNCS, 1);
	if (drive->seam)
		io_finish(io, drive->seam->execute(drive->seam->context, drive, io));
	else
		io_start(io);
}

yields int64_t drive_call(struct drive *drive, struct io io)
{
	drive_start(drive, &io);
	return io_wait(&io);
}

enum status drive_status(struct drive *drive, struct file_name name, const char *action,
                         int64_t result)
{
	if (result >= 0)
		return STATUS_OK;
	enum status status = status_from_errno((int)-result);
	if (status == STATUS_BUSY) {
		log_warning("cannot %s a data file just now: %s", action, strerror((int)-result));
	} else if (status != STATUS_NO_SPACE) {
		telemetry_add(COUNTER_DRIVE_ERRORS, 1);
		drive->last_fault_ms = clock_steady_ms();
		log_error("cannot %s %s/%s: %s", action, drive->folder.path,
		          file_path_of(name).text, strerror((int)-result));
	}
	/* A missing file is a fault of the drive, never a missing key. */
	return status == STATUS_NOT_FOUND ? STATUS_IO_ERROR : status;
}

static bool charge(struct disk_budget *budget, uint64_t bytes)
{
	uint64_t used = budget->used_bytes;
	do
		if (used + bytes > budget->limit_bytes)
			return false;
	while (!atomic_compare_exchange_weak(&budget->used_bytes, &used, used + bytes));
	return true;
}

static void refund(struct disk_budget *budget, uint64_t bytes)
{
	uint64_t used = budget->used_bytes;
	while (!atomic_compare_exchange_weak(&budget->used_bytes, &used,
	                                     used - min_u64(used, bytes)))
		;
}

static yields int64_t truncate_to(struct new_file *file, uint64_t bytes)
{
	return drive_call(file->drive, (struct io){IO_TRUNCATE, file->file, .size = bytes});
}

/*
 * ext4 aligns a request to its size only if that is a power of two. With a blob's trailer in the
 * same request, each large write would straddle two units of the device, which costs a tenth.
 */
static yields int64_t allocate(struct new_file *file, uint64_t bytes)
{
	uint64_t from = file->allocated_bytes, head = 0;
	int64_t result = 0;
	if (!from && bytes >= aligned_file_bytes_min && bytes & (bytes - 1)) {
		head = UINT64_C(1) << (63 - __builtin_clzll(bytes));
		result =
			drive_call(file->drive, (struct io){IO_ALLOCATE, file->file, .size = head});
	}
	struct io rest = {IO_ALLOCATE, file->file, .offset = from + head,
	                  .size = bytes - from - head};
	return result < 0 ? result : drive_call(file->drive, rest);
}

static yields int64_t grow(struct new_file *file, uint64_t bytes)
{
	uint64_t more = bytes - file->allocated_bytes;
	if (!has_room(file->drive, more) || !charge(file->drive->budget, more))
		return -ENOSPC;
	int64_t result = allocate(file, bytes);
	if (result == -EOPNOTSUPP)
		result = truncate_to(file, bytes);
	if (result < 0) {
		truncate_to(file, file->allocated_bytes); /* ext4 keeps what it got so far */
		refund(file->drive->budget, more);
	}
	return result;
}

yields enum status new_file_resize(struct new_file *file, uint64_t bytes)
{
	int64_t result = 0;
	if (bytes > file->allocated_bytes)
		result = grow(file, bytes);
	else if (bytes < file->allocated_bytes && (result = truncate_to(file, bytes)) >= 0)
		refund(file->drive->budget, file->allocated_bytes - bytes);
	if (result >= 0)
		file->allocated_bytes = bytes;
	return drive_status(file->drive, file->name, "make room in", result);
}

yields enum status new_file_create(struct new_file *file, struct drive *drive, enum file_kind kind,
                                   const struct file_ledger *ledger, uint64_t bytes)
{
	*file = (struct new_file){drive, {.drive = drive->number, .kind = kind}, .file = -1};
	if (!has_room(drive, bytes))
		return STATUS_NO_SPACE;
	enum status status = ledger->reserve(ledger->context, &file->name.id);
	if (status)
		return status;
	struct file_path path = file_path_of(file->name);
	int flags = O_WRONLY | O_CREAT | O_EXCL | drive->open_flags;
	int64_t result =
		drive_call(drive, (struct io){IO_OPEN, drive->folder.file, flags, path.text});
	status = drive_status(drive, file->name, "create", result);
	if (!status) {
		file->file = (int)result;
		status = new_file_resize(file, bytes);
	}
	if (status) {
		new_file_close(file);
		ledger->settle(ledger->context, file->name);
	}
	return status;
}

void new_file_close(struct new_file *file)
{
	if (file->file >= 0)
		close(file->file);
	file->file = -1;
}

yields enum status drive_sync_folder(struct drive *drive, struct file_name name)
{
	struct file_path path = file_folder_of(name);
	int64_t result =
		drive_call(drive, (struct io){IO_OPEN, drive->folder.file,
	                                      O_RDONLY | O_DIRECTORY | O_CLOEXEC, path.text});
	if (result >= 0) {
		int folder = (int)result;
		result = drive_call(drive, (struct io){IO_SYNC, folder});
		close(folder);
	}
	return drive_status(drive, name, "sync the folder of", result);
}

yields enum status drive_remove_file(struct drive *drive, struct file_name name, bool charged)
{
	struct file_path path = file_path_of(name);
	int folder = drive->folder.file;
	int64_t size = drive_call(drive, (struct io){IO_SIZE, folder, .path = path.text});
	int64_t result =
		size == -ENOENT
			? size
			: drive_call(drive, (struct io){IO_UNLINK, folder, .path = path.text});
	if (result == -ENOENT)
		return STATUS_NOT_FOUND;
	if (result >= 0 && size > 0) {
		telemetry_add(COUNTER_RECLAIMED_BYTES, (uint64_t)size);
		refund(drive->budget, charged ? (uint64_t)size : 0);
	}
	return drive_status(drive, name, "remove", result);
}
