#include "store/simulated_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "unit.h"

enum {
	sector_size = 512
};

static int64_t execute_sparsely(void *context, const struct drive *drive, const struct io *io)
{
	(void)context, (void)drive;
	if (io->operation != IO_ALLOCATE)
		return io_execute(io);
	return ftruncate(io->file, (off_t)(io->offset + io->size)) ? -errno : 0;
}

const struct disk_seam sparse_disk = {execute_sparsely};

static struct simulated_file *file_at(struct simulated_disk *disk, const char *path)
{
	for (size_t i = 0; i < disk->file_count; i++)
		if (!strcmp(disk->files[i].path, path))
			return &disk->files[i];
	assert(disk->file_count < simulated_files_max);
	struct simulated_file *file = &disk->files[disk->file_count++];
	snprintf(file->path, sizeof(file->path), "%s", path);
	file->name_is_durable = true;
	return file;
}

/* Where an unlinked file waits until its folder is synced. */
struct grave {
	char path[176];
};

static struct grave grave_of(const struct simulated_file *file)
{
	struct grave grave;
	snprintf(grave.path, sizeof(grave.path), "%s.unlinked", file->path);
	return grave;
}

static void spoil(struct simulated_disk *disk, int real, uint64_t offset, uint64_t size)
{
	char sector[sector_size];
	uint64_t fate =
		random_below(&disk->seed, 4); /* kept, dropped, or torn in one of two ways */
	for (uint64_t at = 0; fate && at < size; at += sector_size) {
		if (fate > 1 && random_below(&disk->seed, fate == 2 ? 2 : size / sector_size))
			continue;
		memset(sector, fate == 3 ? 0x5a : 0, sizeof(sector));
		assert_int_equal(pwrite(real, sector, sector_size, (off_t)(offset + at)),
		                 sector_size);
	}
}

static void lose_unsynced_writes(struct simulated_disk *disk, struct simulated_file *file)
{
	int real = open(file->path, O_WRONLY);
	for (size_t i = 0; real >= 0 && i < file->write_count; i++) {
		if (!file->writes[i].synced)
			spoil(disk, real, file->writes[i].offset, file->writes[i].size);
		file->writes[i].synced = true;
	}
	if (real >= 0)
		close(real);
}

static void record_write(struct simulated_disk *disk, const struct io *io, uint64_t size)
{
	struct simulated_file *file = file_at(disk, disk->paths[io->file]);
	for (size_t i = 0; i < file->write_count; i++)
		disk->rewrote_synced_bytes |=
			file->writes[i].synced &&
			io->offset < file->writes[i].offset + file->writes[i].size &&
			file->writes[i].offset < io->offset + size;
	assert(file->write_count < simulated_writes_max);
	file->writes[file->write_count].offset = io->offset;
	file->writes[file->write_count++].size = size;
}

static void sync_folder(struct simulated_disk *disk, const char *folder)
{
	size_t size = strlen(folder) - str_ends_with(str_from(folder), STR("/."));
	for (size_t i = 0; i < disk->file_count; i++) {
		struct simulated_file *file = &disk->files[i];
		if (strncmp(file->path, folder, size))
			continue;
		if (file->unlinked)
			unlink(grave_of(file).path);
		file->name_is_durable = true;
		file->unlinked = false;
	}
}

static int64_t perform(struct simulated_disk *disk, const char *path, const struct io *io)
{
	struct simulated_file *file;
	int64_t result = 0;
	switch (io->operation) {
	case IO_OPEN:
		if ((result = io_execute(io)) < 0)
			break;
		assert(result < simulated_descriptors_max);
		snprintf(disk->paths[result], sizeof(disk->paths[0]), "%s", path);
		if (io->flags & O_CREAT)
			file_at(disk, path)->name_is_durable = false;
		break;
	case IO_UNLINK:
		file = file_at(disk, path);
		result = rename(path, grave_of(file).path) ? -errno : 0;
		file->unlinked |= !result;
		break;
	case IO_WRITE:
		if ((result = io_execute(io)) > 0)
			record_write(disk, io, (uint64_t)result);
		break;
	case IO_SYNC_DATA:
		file = file_at(disk, disk->paths[io->file]);
		for (size_t i = 0; i < file->write_count; i++)
			file->writes[i].synced = true;
		break;
	case IO_SYNC:
		sync_folder(disk, disk->paths[io->file]);
		break;
	default:
		result = execute_sparsely(NULL, NULL, io);
	}
	return result;
}

/* Counts a step, and returns the errno that it fails with, or 0. */
static int next_step(struct simulated_disk *disk, bool takes_space)
{
	uint64_t step = disk->steps++;
	if (step < disk->fault_step || disk->fault == FAULT_SHORT)
		return 0;
	if (disk->fault == FAULT_ENOSPC && !takes_space)
		return 0;
	disk->struck_step = min_u64(disk->struck_step, step);
	if (disk->fault == FAULT_ENOSPC)
		return ENOSPC;
	return disk->fault == FAULT_POWER_CUT || step == disk->fault_step ? EIO : 0;
}

static int64_t execute(void *context, const struct drive *drive, const struct io *io)
{
	struct simulated_disk *disk = context;
	char path[sizeof(disk->paths[0])];
	snprintf(path, sizeof(path), "%s/%s", drive->folder.path, io->path ? io->path : "");
	/* Looking for what earlier runs reserved is hundreds of calls that find nothing. */
	if (io->operation == IO_SIZE && io->path && access(path, F_OK))
		return -ENOENT;

	bool halved = disk->fault == FAULT_SHORT && disk->steps >= disk->fault_step &&
	              disk->struck_step == UINT64_MAX && io->pieces &&
	              io->pieces->iov_len >= 2 * (size_t)disk_alignment;
	if (halved)
		disk->struck_step = disk->steps;
	int error = next_step(disk, io->operation == IO_ALLOCATE || io->operation == IO_WRITE ||
	                                    (io->operation == IO_OPEN && io->flags & O_CREAT));
	if (error && io->operation == IO_SYNC_DATA)
		lose_unsynced_writes(disk, file_at(disk, disk->paths[io->file]));
	if (error || !halved)
		return error ? -error : perform(disk, path, io);
	struct iovec half = {io->pieces->iov_base,
	                     align_down(io->pieces->iov_len / 2, disk_alignment)};
	struct io shortened = {io->operation, io->file, .pieces = &half, .count = 1,
	                       .offset = io->offset};
	return perform(disk, path, &shortened);
}

struct simulated_disk *simulated_disk_create(enum fault fault, uint64_t fault_step, uint64_t seed)
{
	struct simulated_disk *disk = must_calloc(1, sizeof(*disk));
	disk->seam = (struct disk_seam){execute, disk};
	disk->fault = fault;
	disk->fault_step = fault_step;
	disk->struck_step = UINT64_MAX;
	disk->seed = seed;
	return disk;
}

int simulated_disk_commit(void *context)
{
	return next_step(context, false);
}

void simulated_disk_cut_power(struct simulated_disk *disk)
{
	for (size_t i = 0; i < disk->file_count; i++) {
		struct simulated_file *file = &disk->files[i];
		if (file->unlinked && random_below(&disk->seed, 2))
			assert_int_equal(rename(grave_of(file).path, file->path), 0);
		else if (file->unlinked)
			unlink(grave_of(file).path);
		if (!file->name_is_durable && random_below(&disk->seed, 2))
			unlink(file->path);
		lose_unsynced_writes(disk, file);
	}
}
