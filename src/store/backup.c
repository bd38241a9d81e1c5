#include "store/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/internal.h"

#define COPY_FILE "data.mdb"
#define COPY_DRAFT_FILE "data.mdb.draft"

static enum status result_of(int result)
{
	return result >= 0       ? STATUS_OK
	       : errno == ENOENT ? STATUS_IO_ERROR
	                         : status_from_errno(errno);
}

static enum status replace_copy(struct store *store, int folder)
{
	int file = openat(folder, COPY_DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (file < 0)
		return result_of(file);
	enum status status = index_copy(store->index, file);
	if (!status)
		status = result_of(fsync(file));
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	close(file);
	if (!status)
		status = result_of(renameat(folder, COPY_DRAFT_FILE, folder, COPY_FILE));
	if (status)
		unlinkat(folder, COPY_DRAFT_FILE, 0);
	return status ? status : result_of(fsync(folder));
}

static enum status copy_to_drive(struct store *store, const struct drive *drive)
{
	int root = drive->folder.file;
	if (mkdirat(root, FOLDER_INDEX_COPY, 0700) ? errno != EEXIST : fsync(root))
		return result_of(-1);
	int folder = openat(root, FOLDER_INDEX_COPY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return result_of(folder);
	enum status status = replace_copy(store, folder);
	close(folder);
	return status;
}

enum status store_copy_index(struct store *store)
{
	enum status status = STATUS_NOT_FOUND;
	for (size_t number = 0; status && status != STATUS_DAMAGED && number < store_drives_max;
	     number++)
		if (number != store->home && store->drives[number].drive)
			status = copy_to_drive(store, store->drives[number].drive);
	return status;
}

static enum status snapshot_on(struct store *store, const struct drive *drive, int *file,
                               uint64_t *size)
{
	*file = openat(drive->folder.file, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (*file < 0)
		return result_of(*file);
	struct stat about = {0};
	enum status status = index_copy(store->index, *file);
	if (status || (status = result_of(fstat(*file, &about))))
		close(*file);
	*size = (uint64_t)about.st_size;
	return status;
}

enum status store_snapshot_index(struct store *store, int *file, uint64_t *size)
{
	enum status status = STATUS_IO_ERROR;
	for (size_t i = 0; status && status != STATUS_DAMAGED && i < store->present_count; i++)
		status = snapshot_on(store, store->drives[store->present[i]].drive, file, size);
	return status;
}
