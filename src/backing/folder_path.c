/*
 * From keys to files. Others may rename and link things at any moment, so every step goes from an
 * open folder to one name in it, or is left to a kernel that checks the whole path.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backing/folder.h"
#include "codec/encoding.h"

/* Headers from before Linux 5.6 lack these. */
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
struct open_request {
	uint64_t flags, mode, resolve;
};

enum {
	resolve_no_magic_links = 0x02,
	resolve_beneath = 0x08,
	links_max = 40, /* as in the kernel */
	hollow_steps_max = 100000,
};

/* What an NFS client calls a file that was removed while it was open. */
static bool is_nfs_leftover(struct str name)
{
	uint8_t number[12];
	return str_starts_with(name, STR(".nfs")) &&
	       hex_decode(str_skip(name, 4), number, sizeof(number));
}

const char *folder_check_name(struct str name)
{
	if (!name.size)
		return "a key in a folder cannot be empty, start with / or contain //";
	if (name.size > folder_name_size_max)
		return "a key in a folder may have at most 255 bytes between two slashes";
	if (memchr(name.data, 0, name.size) || !str_is_utf8(name))
		return "a key in a folder must be UTF-8, with no zero byte";
	if (str_equal(name, STR(".")) || str_equal(name, STR("..")))
		return "a key in a folder cannot have . or .. as a part";
	/* Below .lustre, any file of the file system can be opened by its number. */
	if (str_equal(name, STR(FOLDER_OWN)) || str_equal(name, STR(FOLDER_MARKER)) ||
	    str_equal(name, STR(".lustre")) || is_nfs_leftover(name))
		return "the names .stoker, .stoker-folder, .lustre and .nfs with 24 hex digits are "
		       "reserved in a folder";
	return NULL;
}

struct folder_path folder_path_of(struct str key)
{
	assert(key.size <= folder_key_size_max);
	struct folder_path path;
	snprintf(path.text, sizeof(path.text), "%.*s%s", STR_ARG(key),
	         str_ends_with(key, STR("/")) ? FOLDER_MARKER : "");
	return path;
}

bool folder_is_absence(int error)
{
	return error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -EXDEV ||
	       error == -ENAMETOOLONG;
}

static int open_at(int folder, const char *name, int flags)
{
	int file = openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC);
	return file < 0 ? -errno : file;
}

/* A lookup in progress, for kernels without openat2. */
struct lookup {
	int root, at;
	struct text walked; /* from the root to `at`: real folders, each with a slash after it */
	struct text todo;
	struct str rest; /* of `todo` */
	int links;
};

static void move_to(struct lookup *lookup, int folder)
{
	if (lookup->at != lookup->root)
		close(lookup->at);
	lookup->at = folder;
}

static void walk_first(struct lookup *lookup, struct str path)
{
	struct text todo = {0};
	text_append(&todo, path);
	if (lookup->rest.data)
		text_printf(&todo, "/%.*s", STR_ARG(lookup->rest));
	text_free(&lookup->todo);
	lookup->todo = todo;
	lookup->rest = text_str(&todo);
}

/* Goes down again from the root: the real ".." of a folder that was just moved may lie outside. */
static int step_up(struct lookup *lookup)
{
	struct text *walked = &lookup->walked;
	if (!walked->size)
		return -EXDEV;
	for (walked->size--; walked->size && walked->data[walked->size - 1] != '/';)
		walked->size--;
	walk_first(lookup, text_str(walked));
	walked->size = 0;
	move_to(lookup, lookup->root);
	return 0;
}

static int follow(struct lookup *lookup, int link)
{
	char target[PATH_MAX];
	ssize_t size = readlinkat(link, "", target, sizeof(target));
	if (size <= 0)
		return size ? -errno : -ENOENT;
	if (++lookup->links > links_max)
		return -ELOOP;
	if (target[0] == '/')
		return -EXDEV;
	walk_first(lookup, (struct str){target, (size_t)size});
	return 0;
}

/* Takes the next name. It stays in `name` if it is the last and no link. */
static int step(struct lookup *lookup, char name[folder_name_size_max + 1])
{
	struct str part = str_cut(&lookup->rest, '/');
	memcpy(name, ".", 2);
	if (!part.size || str_equal(part, STR(".")))
		return 0;
	if (str_equal(part, STR("..")))
		return step_up(lookup);
	if (part.size > folder_name_size_max)
		return -ENAMETOOLONG;
	snprintf(name, folder_name_size_max + 1, "%.*s", STR_ARG(part));
	int next = open_at(lookup->at, name, O_PATH);
	if (next < 0)
		return next;
	struct stat facts;
	int error = 0;
	if (fstat(next, &facts)) {
		error = -errno;
	} else if (S_ISLNK(facts.st_mode)) {
		error = follow(lookup, next);
	} else if (lookup->rest.data && !S_ISDIR(facts.st_mode)) {
		error = -ENOTDIR;
	} else if (lookup->rest.data) {
		text_printf(&lookup->walked, "%s/", name);
		move_to(lookup, next);
		return 0;
	}
	close(next);
	return error;
}

static int open_stepwise(int root, const char *path, int flags)
{
	struct lookup lookup = {root, root, .rest = str_from(path)};
	char name[folder_name_size_max + 1];
	int result;
	do
		result = step(&lookup, name);
	while (!result && lookup.rest.data);
	if (!result)
		result = open_at(lookup.at, name, flags);
	move_to(&lookup, root);
	text_free(&lookup.walked);
	text_free(&lookup.todo);
	return result;
}

int folder_open_beneath(int root, const char *path, int flags)
{
	struct open_request request = {
		.flags = (uint64_t)flags | O_CLOEXEC,
		.resolve = resolve_beneath | resolve_no_magic_links,
	};
	int file = (int)syscall(SYS_openat2, root, path, &request, sizeof(request));
	if (file >= 0)
		return file;
	/* Older container runtimes answer EPERM. EAGAIN: something, anywhere, was renamed. */
	if (errno == ENOSYS || errno == EPERM || errno == EAGAIN)
		return open_stepwise(root, path, flags);
	return -errno;
}

int folder_stat_beneath(int root, const char *path, struct stat *facts)
{
	int file = folder_open_beneath(root, path, O_PATH);
	if (file < 0)
		return file;
	int error = fstat(file, facts) ? -errno : 0;
	close(file);
	return error;
}

DIR *folder_entries(int root, const char *path)
{
	int folder = folder_open_beneath(root, path, O_RDONLY | O_DIRECTORY);
	if (folder < 0) {
		errno = -folder;
		return NULL;
	}
	DIR *entries = fdopendir(folder);
	if (!entries)
		close(folder);
	return entries;
}

int folder_descend(int parent, const char *name, bool create)
{
	int folder = open_at(parent, name, O_RDONLY | O_DIRECTORY);
	if (folder == -ENOENT && create) {
		if (mkdirat(parent, name, 0777) && errno != EEXIST)
			return -errno;
		folder = open_at(parent, name, O_RDONLY | O_DIRECTORY);
	}
	return folder == -ELOOP ? -ENOTDIR : folder;
}

int folder_place_find(struct folder_place *place, int root, const char *path, bool create)
{
	*place = (struct folder_place){.folder = root, .name = path};
	for (const char *slash; (slash = strchr(place->name, '/'));) {
		char name[folder_name_size_max + 1];
		snprintf(name, sizeof(name), "%.*s", (int)(slash - place->name), place->name);
		int next = folder_descend(place->folder, name, create);
		if (next < 0)
			return next;
		folder_place_leave(place);
		*place = (struct folder_place){next, place->depth + 1, slash + 1};
	}
	return 0;
}

void folder_place_leave(struct folder_place *place)
{
	if (place->depth)
		close(place->folder);
}

int folder_settle(int folder, size_t levels)
{
	for (int at = folder;; levels--) {
		/* EINVAL: this file system has no way to sync a folder. */
		int next = fsync(at) && errno != EINVAL ? -errno : 0;
		if (!next && levels)
			next = open_at(at, "..", O_RDONLY | O_DIRECTORY);
		if (at != folder)
			close(at);
		if (next < 0 || !levels)
			return next;
		at = next;
	}
}

static int remove_folder(int root, const char *path)
{
	struct folder_place place;
	int error = folder_place_find(&place, root, path, false);
	if (!error && unlinkat(place.folder, place.name, AT_REMOVEDIR))
		error = errno == EEXIST ? -ENOTEMPTY : -errno;
	folder_place_leave(&place);
	return error == -ENOENT ? 0 : error;
}

void folder_prune(int root, const char *path)
{
	struct folder_path above;
	snprintf(above.text, sizeof(above.text), "%s", path);
	for (char *slash; (slash = strrchr(above.text, '/'));) {
		*slash = 0;
		if (remove_folder(root, above.text))
			break;
	}
}

/* Appends the name of something in the folder at `path`, if it has anything. */
static int append_any_entry(int root, struct folder_path *path)
{
	DIR *entries = folder_entries(root, path->text);
	if (!entries)
		return folder_is_absence(-errno) ? 0 : -errno;
	struct dirent *entry;
	do
		entry = readdir(entries);
	while (entry && (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")));
	size_t size = strlen(path->text), room = sizeof(path->text) - size;
	bool fits = entry && (size_t)snprintf(path->text + size, room, "/%s", entry->d_name) < room;
	closedir(entries);
	return fits ? 0 : -ENOTEMPTY;
}

int folder_remove_hollow(int root, const char *path)
{
	struct folder_path at;
	snprintf(at.text, sizeof(at.text), "%s", path);
	for (int steps = 0; steps < hollow_steps_max; steps++) {
		int error = remove_folder(root, at.text);
		if (!error && !strcmp(at.text, path))
			return 0;
		if (!error)
			*strrchr(at.text, '/') = 0;
		else if (error == -ENOTEMPTY)
			error = append_any_entry(root, &at);
		if (error)
			return error == -ENOTDIR ? -ENOTEMPTY : error;
	}
	return -ENOTEMPTY;
}
