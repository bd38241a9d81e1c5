/*
 * What the files of the folder back end share. An object is a plain file at its key. Beside those:
 *
 *   DIR/.stoker-folder           the object whose key is "DIR/"
 *   .stoker/id-HEX               an empty file, by which a server knows the folder again
 *   .stoker/drafts/NODE-RUN-N    a put in progress, or what a crash left of one
 *   .stoker/meta/XX/FILE-FACTS   the metadata of a file that could not take it as an attribute
 *
 * No descriptor outlasts a call, so the folder can be unmounted and come back. A function that
 * returns an int gives a descriptor or 0, or else a negated errno.
 */
#pragma once

#include <dirent.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "backing/kind.h"
#include "base/text.h"

#define FOLDER_OWN ".stoker"
#define FOLDER_MARKER ".stoker-folder"

enum {
	folder_key_size_max = 1024,
	folder_name_size_max = 255,
	folder_path_size_max = folder_key_size_max + sizeof(FOLDER_MARKER) - 1,
};

struct shared_folder {
	struct backing backing;
	char *path, *traits;
	uint64_t node;
	_Atomic uint64_t writers;  /* threads that are filling drafts */
	_Atomic uint64_t draining; /* of those, in the middle of a part that no client waits for */
	_Atomic uint64_t swept_ms; /* on the steady clock; 0 for never */
};

/* One call's stay in the folder. */
struct visit {
	struct shared_folder *folder;
	struct backing_call *call;
	int root;
};

/* folder.c */

/* STATUS_REFUSED or STATUS_UNAVAILABLE, as befits a negated errno: "cannot ACTION in FOLDER". */
enum status visit_fail(const struct visit *visit, int error, const char *action);
enum status visit_say(const struct visit *visit, enum status status, const char *words);
bool visit_is_cancelled(const struct visit *visit);

/* folder_path.c */

/* A key as a path below the root. */
struct folder_path {
	char text[folder_path_size_max + 1];
};

/* NULL if a part of a key between slashes can be a name here, and else the reason. */
const char *folder_check_name(struct str name);
struct folder_path folder_path_of(struct str key);

/* For reading: follows relative links, as long as they stay below `root`. */
int folder_open_beneath(int root, const char *path, int flags);
int folder_stat_beneath(int root, const char *path, struct stat *facts);
DIR *folder_entries(int root, const char *path); /* NULL, with errno set */

/* Whether the error says that nothing which could be an object is at a path. */
bool folder_is_absence(int error);

/* For writing: opens a folder in `parent`, but never a link. -ENOTDIR for anything else. */
int folder_descend(int parent, const char *name, bool create);

/* The folder that holds a path's last name, or the deepest on the way to it. */
struct folder_place {
	int folder;
	size_t depth;     /* below the root */
	const char *name; /* the rest of the path */
};

/* Follows no link. Whatever it returns, the place must be left. */
int folder_place_find(struct folder_place *place, int root, const char *path, bool create);
void folder_place_leave(struct folder_place *place);

/* Makes the names in a folder durable, and in the `levels` folders above it. */
int folder_settle(int folder, size_t levels);

/* Removes the folders that hold `path`, from the deepest, for as long as they are empty. */
void folder_prune(int root, const char *path);

/* Removes a tree that has nothing but folders. -ENOTEMPTY if it has more. */
int folder_remove_hollow(int root, const char *path);

/* folder_meta.c */

/* Whether both are of one version of one file. */
bool folder_same_version(const struct stat *a, const struct stat *b);
bool folder_same_content(const struct stat *a, const struct stat *b); /* a rename aside */
struct str folder_version(struct arena *arena, const struct stat *facts);

/* As a listing shows it. */
struct backing_object folder_object_of(struct arena *arena, const struct stat *facts);

/* Durable once the file is synced. The file's size and time must be final. */
int folder_meta_write(int root, int file, const struct stat *facts,
                      const struct backing_object *object);

/* Adds to the object what was kept for this file, if that still fits it. */
int folder_meta_read(int root, int file, const struct stat *facts, struct arena *arena,
                     struct backing_object *object);

/* Once a name of the file is gone, with its facts from before. */
void folder_meta_drop(int root, const struct stat *facts);

/* folder_draft.c */

/* A file that has no key yet. */
struct draft {
	struct folder_place place; /* of all drafts */
	char name[64];
	struct stat facts;
};

/* With STATUS_OK it is whole, durable and closed, and must be ended. */
enum status draft_write(struct draft *draft, const struct visit *visit,
                        const struct backing_object *object, const struct backing_source *source);

/* Removes it, unless it has been renamed. */
void draft_end(struct draft *draft, const struct visit *visit);

/* folder_fill.c */

enum status folder_fill(const struct visit *visit, int file, uint64_t size,
                        const struct backing_source *source);
int folder_write_at(int file, struct str bytes, uint64_t offset);

/* folder_read.c */

/* As folder_open_beneath, for reading. -ENOENT for anything but a plain file. */
int folder_open_file(int root, const char *path, struct stat *facts);
int folder_read_at(int file, char *buffer, size_t size, uint64_t offset); /* -ENODATA if short */

/* folder_read.c, folder_write.c and folder_list.c: the calls of kind.h, within a visit */

enum status folder_head(const struct visit *visit, struct str key, struct backing_object *object);
enum status folder_get(const struct visit *visit, struct str key, struct backing_range range,
                       const struct backing_sink *sink);
enum status folder_put(const struct visit *visit, struct str key, struct backing_object *object,
                       const struct backing_source *source, bool only_if_absent);
enum status folder_delete(const struct visit *visit, struct str key, bool only_if_absent);
enum status folder_list(const struct visit *visit, const struct backing_listing *listing,
                        struct backing_page *page);
