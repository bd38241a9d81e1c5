#include "s3client/note.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	folder_count = 2
};

struct note_name {
	char text[HOST_NAME_MAX + 32];
};

struct posted_note {
	DIR *folder;
	int file;
	struct note_name name;
};

/* Homes are often shared by a cluster's nodes, and 127.0.0.1 is another machine on each. */
static struct note_name name_prefix(void)
{
	char host[HOST_NAME_MAX + 1] = {0};
	gethostname(host, sizeof(host) - 1);
	struct note_name prefix;
	snprintf(prefix.text, sizeof(prefix.text), "server@%s@", host);
	return prefix;
}

static const char *absolute_variable(const char *name)
{
	const char *value = getenv(name);
	return value && value[0] == '/' ? value : NULL;
}

static bool is_private(int descriptor, mode_t type)
{
	struct stat facts;
	return !fstat(descriptor, &facts) && (facts.st_mode & S_IFMT) == type &&
	       facts.st_uid == geteuid() && !(facts.st_mode & (S_IWGRP | S_IWOTH));
}

/* Makes nothing in another user's home, as root would after sudo. */
static DIR *open_below(const char *base, struct str below, bool create)
{
	int folder = base ? open(base, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	while (folder >= 0 && below.data) {
		char name[16];
		struct str step = str_cut(&below, '/');
		snprintf(name, sizeof(name), "%.*s", STR_ARG(step));
		struct stat facts;
		if (create && !fstat(folder, &facts) && facts.st_uid == geteuid())
			mkdirat(folder, name, 0700);
		int inner = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		close(folder);
		folder = inner;
	}
	DIR *listing = folder >= 0 && is_private(folder, S_IFDIR) ? fdopendir(folder) : NULL;
	if (!listing && folder >= 0)
		close(folder);
	return listing;
}

/* The runtime folder comes second: it goes at logout, which a server may outlive. */
static DIR *open_folder(size_t which, bool create)
{
	const char *state = absolute_variable("XDG_STATE_HOME");
	if (which > 0)
		return open_below(absolute_variable("XDG_RUNTIME_DIR"), STR("stoker"), create);
	if (state && create)
		mkdir(state, 0700);
	return state ? open_below(state, STR("stoker"), create)
	             : open_below(absolute_variable("HOME"), STR(".local/state/stoker"), create);
}

/* Opens the next note of a running server, or gives -1. Removes those of dead ones on the way. */
static int next_live_note(DIR *folder)
{
	struct note_name prefix = name_prefix();
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (!str_starts_with(str_from(entry->d_name), str_from(prefix.text)))
			continue;
		int file = openat(dirfd(folder), entry->d_name,
		                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (file < 0)
			continue;
		if (is_private(file, S_IFREG)) {
			if (flock(file, LOCK_SH | LOCK_NB))
				return file;
			unlinkat(dirfd(folder), entry->d_name, 0);
		}
		close(file);
	}
	return -1;
}

/* A note gets its name only once it is whole and locked. */
static bool write_note(struct posted_note *posted, const json_t *content)
{
	uint64_t id;
	random_bytes(&id, sizeof(id));
	char temporary[32];
	snprintf(temporary, sizeof(temporary), "new-%016" PRIx64, id);
	posted->name = name_prefix();
	size_t size = strlen(posted->name.text);
	snprintf(posted->name.text + size, sizeof(posted->name.text) - size, "%016" PRIx64, id);

	int folder = dirfd(posted->folder);
	posted->file = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (posted->file < 0)
		return false;
	if (!flock(posted->file, LOCK_EX | LOCK_NB) && !json_dumpfd(content, posted->file, 0) &&
	    !renameat(folder, temporary, folder, posted->name.text))
		return true;
	unlinkat(folder, temporary, 0);
	close(posted->file);
	return false;
}

struct posted_note *note_post(const struct note *note)
{
	json_t *content = json_pack("{ss ss* ss*}", "address", note->address, "key_file",
	                            note->key_file, "certificate", note->certificate);
	struct posted_note *posted = must_calloc(1, sizeof(*posted));
	for (size_t i = 0; content && i < folder_count; i++) {
		posted->folder = open_folder(i, true);
		if (!posted->folder)
			continue;
		for (int file; (file = next_live_note(posted->folder)) >= 0;)
			close(file);
		if (write_note(posted, content)) {
			json_decref(content);
			return posted;
		}
		closedir(posted->folder);
	}
	json_decref(content);
	free(posted);
	return NULL;
}

void note_withdraw(struct posted_note *posted)
{
	if (!posted)
		return;
	unlinkat(dirfd(posted->folder), posted->name.text, 0);
	close(posted->file);
	closedir(posted->folder);
	free(posted);
}

static const char *copy_member(const json_t *content, const char *name, struct arena *arena)
{
	return arena_copy(arena, str_from(json_string_value(json_object_get(content, name)))).data;
}

static bool read_note(int file, struct arena *arena, struct note *note)
{
	json_t *content = json_loadfd(file, 0, NULL);
	*note = (struct note){copy_member(content, "address", arena),
	                      copy_member(content, "key_file", arena),
	                      copy_member(content, "certificate", arena)};
	json_decref(content);
	return note->address;
}

/* Both folders may be one. */
static bool is_known(const struct note *notes, size_t count, const char *address)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(notes[i].address, address))
			return true;
	return false;
}

size_t note_find_all(struct arena *arena, struct note notes[notes_max])
{
	size_t count = 0;
	for (size_t i = 0; i < folder_count; i++) {
		DIR *folder = open_folder(i, false);
		if (!folder)
			continue;
		for (int file; count < notes_max && (file = next_live_note(folder)) >= 0;) {
			if (read_note(file, arena, &notes[count]) &&
			    !is_known(notes, count, notes[count].address))
				count++;
			close(file);
		}
		closedir(folder);
	}
	return count;
}
