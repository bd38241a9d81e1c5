/* Reading a file that others may replace, or rewrite in place, at any moment. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "backing/folder.h"

enum {
	read_size_max = MIB,
	attempts_max = 16,
};

int folder_open_file(int root, const char *path, struct stat *facts)
{
	/* Merely opening a device or a FIFO has effects, so it looks first. */
	int error = folder_stat_beneath(root, path, facts);
	if (error || !S_ISREG(facts->st_mode))
		return error ? error : -ENOENT;
	int file = folder_open_beneath(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (file < 0)
		return file;
	if (fstat(file, facts) || fcntl(file, F_SETFL, 0))
		error = -errno;
	else if (!S_ISREG(facts->st_mode))
		error = -ENOENT;
	if (error)
		close(file);
	return error ? error : file;
}

int folder_read_at(int file, char *buffer, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(file, buffer + done, size - done, (off_t)(offset + done));
		if (!count)
			return -ENODATA;
		if (count < 0 && errno != EINTR)
			return -errno;
		done += count < 0 ? 0 : (size_t)count;
	}
	return 0;
}

/* -ESTALE if the file is no longer as it was, which is also what NFS says of one that is gone. */
static int check_version(int file, const struct stat *then)
{
	struct stat now;
	if (fstat(file, &now))
		return errno == ENOENT ? -ESTALE : -errno;
	return folder_same_version(then, &now) ? 0 : -ESTALE;
}

static int open_object(const struct visit *visit, struct str key, bool last_try, struct stat *facts,
                       struct backing_object *object)
{
	int file = folder_open_file(visit->root, folder_path_of(key).text, facts);
	if (file < 0)
		return file;
	*object = folder_object_of(&visit->call->arena, facts);
	int error = folder_meta_read(visit->root, file, facts, &visit->call->arena, object);
	/* A put may have replaced the file, and removed its sidecar, since it was opened. */
	struct stat now;
	if (!error && !object->stamped && !last_try && (fstat(file, &now) || !now.st_nlink))
		error = -ESTALE;
	if (error)
		close(file);
	return error ? error : file;
}

static int open_steadily(const struct visit *visit, struct str key, struct stat *facts,
                         struct backing_object *object)
{
	int file = -ESTALE;
	for (int attempt = 1; file == -ESTALE && attempt <= attempts_max; attempt++)
		file = open_object(visit, key, attempt == attempts_max, facts, object);
	return file;
}

enum status folder_head(const struct visit *visit, struct str key, struct backing_object *object)
{
	struct stat facts;
	int file = open_steadily(visit, key, &facts, object);
	if (file < 0)
		return folder_is_absence(file) ? STATUS_NOT_FOUND
		                               : visit_fail(visit, file, "open the file");
	close(file);
	return STATUS_OK;
}

/* Makes an NFS client ask its server, whose answer the next fstat then gives. */
static void refresh(int file)
{
	struct statx ignored;
	statx(file, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &ignored);
}

/* Each piece is checked before the sink has it, since the sink may pass it on at once. */
static enum status send_range(const struct visit *visit, int file, const struct stat *facts,
                              struct backing_range range, const struct backing_sink *sink)
{
	uint64_t offset = min_u64(range.offset, (uint64_t)facts->st_size);
	uint64_t end = offset + min_u64(range.size, (uint64_t)facts->st_size - offset);
	if (offset == end)
		return STATUS_OK;
	char *buffer = must_realloc(NULL, min_u64(end - offset, read_size_max));
	enum status status = STATUS_OK;
	while (!status && offset < end) {
		size_t size = min_u64(end - offset, read_size_max);
		int error = folder_read_at(file, buffer, size, offset);
		offset += size;
		if (offset == end)
			refresh(file);
		if (!error)
			error = check_version(file, facts);
		if (error == -ESTALE || error == -ENODATA)
			status = STATUS_CHANGED;
		else if (error)
			status = visit_fail(visit, error, "read the file");
		else if (visit_is_cancelled(visit))
			status = visit_say(visit, STATUS_UNAVAILABLE, "cancelled");
		else
			status = sink->write(sink->context, buffer, size);
	}
	free(buffer);
	return status;
}

enum status folder_get(const struct visit *visit, struct str key, struct backing_range range,
                       const struct backing_sink *sink)
{
	struct stat facts;
	struct backing_object object = {0};
	int file = open_steadily(visit, key, &facts, &object);
	if (folder_is_absence(file))
		return range.version.size ? STATUS_CHANGED : STATUS_NOT_FOUND;
	if (file < 0)
		return visit_fail(visit, file, "open the file");
	enum status status = STATUS_OK;
	if (range.version.size && !str_equal(range.version, object.version))
		status = STATUS_CHANGED;
	if (!status && sink->begin)
		status = sink->begin(sink->context, &object);
	if (!status)
		status = send_range(visit, file, &facts, range, sink);
	close(file);
	return status;
}
