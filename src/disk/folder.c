#include "disk/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_FILE "label.draft"

/* The verdict is that of the content, if the file could be read; else `*error` is set. */
static enum label_verdict read_label(struct folder *folder, const char *name, int *error)
{
	char text[label_size_max];
	int file = openat(folder->file, name, O_RDONLY | O_CLOEXEC);
	ssize_t size = file < 0 ? -1 : read(file, text, sizeof(text));
	*error = size < 0 ? errno : 0;
	if (file >= 0)
		close(file);
	return size < 0 ? LABEL_DAMAGED
	                : label_decode((struct str){text, (size_t)size}, &folder->label);
}

static bool check_empty(struct folder *folder, struct problem *problem)
{
	DIR *listing = opendir(folder->path);
	if (!listing)
		return problem_set(problem, "cannot list %s: %s", folder->path, strerror(errno));
	struct dirent *entry;
	while ((entry = readdir(listing)))
		if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..") &&
		    strcmp(entry->d_name, "lost+found"))
			break;
	bool empty = !entry || problem_set(problem,
	                                   "%s holds other files (such as '%s') and is no Stoker "
	                                   "drive: name an empty folder",
	                                   folder->path, entry->d_name);
	closedir(listing);
	return empty;
}

static bool identify(struct folder *folder, struct problem *problem)
{
	folder->has_index = !faccessat(folder->file, FOLDER_INDEX, F_OK, 0);
	enum label_verdict verdict = read_label(folder, FOLDER_LABEL, &folder->error);
	if (verdict == LABEL_TOO_NEW)
		return problem_set(problem,
		                   "%s has a format version or feature that this release does not "
		                   "know: use a later one",
		                   folder->path);
	if (verdict == LABEL_VALID) {
		folder->state = FOLDER_LABELLED;
		return true;
	}
	if (folder->error != ENOENT) {
		folder->error = folder->error ? folder->error : EBADMSG;
		return true;
	}
	verdict = read_label(folder, DRAFT_FILE, &folder->error);
	folder->state = verdict == LABEL_VALID ? FOLDER_DRAFT : FOLDER_BLANK;
	return folder->error != ENOENT || check_empty(folder, problem);
}

static bool open_and_lock(struct folder *folder, struct problem *problem)
{
	folder->file = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	folder->error = folder->file < 0 ? errno : 0;
	if (folder->file < 0 || !flock(folder->file, LOCK_EX | LOCK_NB))
		return true;
	if (errno == EWOULDBLOCK)
		return problem_set(problem, "%s is in use by another Stoker process", folder->path);
	return problem_set(problem, "cannot lock %s: %s", folder->path, strerror(errno));
}

bool folder_open(struct folder *folder, const char *path, struct problem *problem)
{
	*folder = (struct folder){.path = str_duplicate(str_from(path)), .file = -1};
	if (!*path)
		return problem_set(problem, "a drive's folder has an empty name");
	if (!open_and_lock(folder, problem))
		return false;
	if (folder->error == ENOENT)
		folder->state = FOLDER_BLANK;
	return folder->file < 0 || identify(folder, problem);
}

void folder_close(struct folder *folder)
{
	if (folder->file >= 0)
		close(folder->file);
	free(folder->path);
	*folder = (struct folder){.file = -1};
}

static int sync_path(int base, const char *path)
{
	int file = openat(base, path, O_RDONLY | O_CLOEXEC);
	int error = file < 0 || fsync(file) ? errno : 0;
	if (file >= 0)
		close(file);
	return error;
}

/* Makes each missing folder on the way, and syncs the one that then names it. */
static int make_path(const char *path)
{
	struct text step = {0};
	int error = 0;
	for (struct str rest = str_from(path); !error && rest.data;) {
		text_append(&step, str_cut(&rest, '/'));
		text_append_char(&step, '/');
		if (!access(step.data, F_OK))
			continue;
		if (mkdir(step.data, 0700) && errno != EEXIST) {
			error = errno;
			break;
		}
		text_append(&step, STR(".."));
		error = sync_path(AT_FDCWD, step.data);
		step.size -= 2;
	}
	text_free(&step);
	return error;
}

static int write_draft(struct folder *folder)
{
	int file = openat(folder->file, DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	if (file < 0)
		return errno;
	struct text text = {0};
	label_encode(&folder->label, &text);
	errno = ENOSPC; /* what a short write means */
	int error = write(file, text.data, text.size) != (ssize_t)text.size || fsync(file) ||
	                            fsync(folder->file)
	                    ? errno
	                    : 0;
	text_free(&text);
	close(file);
	return error;
}

static int make_subfolder(const struct folder *folder, const char *name)
{
	return mkdirat(folder->file, name, 0700) && errno != EEXIST ? errno : 0;
}

static int make_subfolders(const struct folder *folder)
{
	int error = make_subfolder(folder, FOLDER_PACKS);
	if (!error)
		error = make_subfolder(folder, FOLDER_BLOBS);
	for (unsigned i = 0; !error && i < blob_folder_count; i++) {
		char name[32];
		snprintf(name, sizeof(name), FOLDER_BLOBS "/%02x", i);
		error = make_subfolder(folder, name);
	}
	if (!error)
		error = sync_path(folder->file, FOLDER_BLOBS);
	if (!error)
		error = sync_path(folder->file, ".");
	if (!error) {
		/* The folder itself may be a moment old. Its parent need not be ours to read. */
		error = sync_path(folder->file, "..");
		error = error == EACCES || error == EINVAL || error == EROFS ? 0 : error;
	}
	return error;
}

static bool report(const struct folder *folder, int error, struct problem *problem)
{
	return !error ||
	       problem_set(problem, "cannot write to %s: %s", folder->path, strerror(error));
}

bool folder_draft(struct folder *folder, const struct label *label, struct problem *problem)
{
	if (folder->file < 0) {
		if (!report(folder, make_path(folder->path), problem) ||
		    !open_and_lock(folder, problem) || !report(folder, folder->error, problem) ||
		    !check_empty(folder, problem))
			return false;
	}
	folder->label = *label;
	folder->state = FOLDER_DRAFT;
	int error = write_draft(folder);
	return report(folder, error ? error : make_subfolders(folder), problem);
}

bool folder_finish(struct folder *folder, struct problem *problem)
{
	bool failed = renameat(folder->file, DRAFT_FILE, folder->file, FOLDER_LABEL) ||
	              fsync(folder->file);
	folder->state = FOLDER_LABELLED;
	return report(folder, failed ? errno : 0, problem);
}

int folder_open_label(const struct folder *folder)
{
	return openat(folder->file, FOLDER_LABEL, O_RDONLY | O_CLOEXEC);
}

bool folder_supports_direct_io(const struct folder *folder)
{
	int file = openat(folder->file, FOLDER_LABEL, O_RDONLY | O_DIRECT | O_CLOEXEC);
	if (file < 0)
		return errno != EINVAL;
	close(file);
	return true;
}
