/*
 * Lists files as S3 lists keys. The walk's whole position is `floor`, the least key that may come
 * next. Each step raises it or enters the folder that it points into, so what lies before `after`,
 * outside the prefix or within a common prefix is never visited.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backing/folder_names.h"

enum {
	levels_max = folder_key_size_max / 2 + 1,
	levels_with_names_max = 8, /* those further up are read again on the way back */
};

struct level {
	size_t path_size;
	dev_t device;
	ino_t inode;
	struct folder_names *names;
};

struct walk {
	const struct visit *visit;
	const struct backing_listing *listing;
	struct backing_page *page;
	struct text floor;
	struct text path; /* of the folder that it is in, with a slash; `floor` starts with it */
	int folder;       /* that folder, or -1 until it is needed */
	struct level *levels;
	size_t depth;
	bool done;
};

/* Raises the floor past all keys that start with its first `size` bytes. */
static void pass_all_under(struct walk *walk, size_t size)
{
	walk->floor.size = size;
	unsigned char *last = (unsigned char *)&walk->floor.data[size - 1];
	/* No key has the byte 0xff. */
	if (*last == 0xff)
		text_append_char(&walk->floor, (char)0xff);
	else
		++*last;
}

/* The size of the common prefix that a key goes into, or 0. */
static size_t common_size(const struct backing_listing *listing, struct str key)
{
	if (!listing->delimiter.size || !str_starts_with(key, listing->prefix))
		return 0;
	ptrdiff_t at = str_find(str_skip(key, listing->prefix.size), listing->delimiter);
	return at < 0 ? 0 : listing->prefix.size + (size_t)at + listing->delimiter.size;
}

/* Raises the floor, which is a key, past that key or its common prefix. */
static void pass_entry(struct walk *walk)
{
	size_t common = common_size(walk->listing, text_str(&walk->floor));
	if (common)
		pass_all_under(walk, common);
	else
		text_append_char(&walk->floor, 0);
}

/* The floor is the key of a file, or starts with a common prefix that has one. */
static void emit(struct walk *walk, const struct stat *facts)
{
	struct backing_page *page = walk->page;
	if (page->count == walk->listing->limit) {
		page->truncated = walk->done = true;
		return;
	}
	struct arena *arena = &walk->visit->call->arena;
	struct str key = text_str(&walk->floor);
	size_t common = common_size(walk->listing, key);
	struct backing_object *entry = &page->entries[page->count++];
	*entry = common ? (struct backing_object){0} : folder_object_of(arena, facts);
	entry->key = arena_copy(arena, common ? str_head(key, common) : key);
	pass_entry(walk);
}

static void set_folder(struct walk *walk, int folder)
{
	if (walk->folder >= 0)
		close(walk->folder);
	walk->folder = folder;
}

static void leave(struct walk *walk)
{
	folder_names_release(&walk->levels[walk->depth--].names);
	walk->path.size = walk->levels[walk->depth].path_size;
	set_folder(walk, -1);
}

static int open_level(const struct walk *walk, struct str path, struct stat *facts)
{
	char text[folder_key_size_max + 2];
	snprintf(text, sizeof(text), "%.*s.", STR_ARG(path));
	int folder = folder_open_beneath(walk->visit->root, text, O_PATH | O_DIRECTORY);
	if (folder < 0 || !fstat(folder, facts))
		return folder;
	int error = -errno;
	close(folder);
	return error;
}

/* A link to a folder above would give keys without end. */
static bool is_above(const struct walk *walk, const struct stat *facts)
{
	for (size_t i = 0; i <= walk->depth; i++)
		if (walk->levels[i].inode == facts->st_ino &&
		    walk->levels[i].device == facts->st_dev)
			return true;
	return false;
}

/* Enters the folder whose path is the floor's first `size` bytes. */
static int enter(struct walk *walk, size_t size)
{
	struct str path = str_head(text_str(&walk->floor), size);
	struct str name = str_skip(str_head(path, size - 1), walk->path.size);
	if (size > folder_key_size_max || folder_check_name(name))
		return -ENOENT;
	struct stat facts;
	int folder = open_level(walk, path, &facts);
	if (folder < 0)
		return folder;
	if (is_above(walk, &facts)) {
		close(folder);
		return -ELOOP;
	}
	set_folder(walk, folder);
	text_append(&walk->path, str_skip(path, walk->path.size));
	walk->levels[++walk->depth] = (struct level){size, facts.st_dev, facts.st_ino};
	if (walk->depth >= levels_with_names_max)
		folder_names_release(&walk->levels[walk->depth - levels_with_names_max].names);
	/* For a common prefix any file will do, and the folder need not be read and sorted. */
	if (common_size(walk->listing, path) &&
	    folder_names_glimpse_file(folder, folder_key_size_max - size))
		emit(walk, &facts);
	return 0;
}

/* The floor is the key that the name would have. */
static int look_at_file(struct walk *walk, struct str name)
{
	struct str key = text_str(&walk->floor);
	struct stat facts;
	int error = 0;
	if (key.size > folder_key_size_max || !key.size)
		error = -ENOENT;
	else if (fstatat(walk->folder, name.size ? name.data : FOLDER_MARKER, &facts,
	                 AT_SYMLINK_NOFOLLOW))
		error = -errno;
	else if (S_ISLNK(facts.st_mode))
		error = folder_stat_beneath(walk->visit->root, folder_path_of(key).text, &facts);
	if (!error && S_ISREG(facts.st_mode))
		emit(walk, &facts);
	else
		text_append_char(&walk->floor, 0);
	return folder_is_absence(error) || error == -ESTALE || error == -EACCES ? 0 : error;
}

/* Takes the next name in the present folder. -ENOENT if there is none. */
static int advance(struct walk *walk)
{
	if (walk->folder < 0) {
		struct stat facts;
		walk->folder = open_level(walk, text_str(&walk->path), &facts);
		if (walk->folder < 0)
			return walk->folder;
	}
	struct str name, position = str_skip(text_str(&walk->floor), walk->path.size);
	int error = folder_names_seek(&walk->levels[walk->depth].names, walk->visit, walk->folder,
	                              position, &name);
	if (error || !name.data)
		return error ? error : -ENOENT;
	walk->floor.size = walk->path.size;
	text_append(&walk->floor, name);
	if (str_ends_with(name, STR("/")) ||
	    !str_starts_with(text_str(&walk->floor), walk->listing->prefix))
		return 0;
	return look_at_file(walk, name);
}

/*
 * Whether to go on without a folder. One that is closed to us, such as lost+found, fails only a
 * listing whose prefix names it.
 */
static bool can_pass(const struct walk *walk, size_t path_size, int error)
{
	return folder_is_absence(error) || (error == -ESTALE && path_size) ||
	       (error == -EACCES && path_size > walk->listing->prefix.size);
}

static int step(struct walk *walk)
{
	struct str floor = text_str(&walk->floor);
	while (!str_starts_with(floor, text_str(&walk->path)))
		leave(walk);
	ptrdiff_t slash = str_find(str_skip(floor, walk->path.size), STR("/"));
	size_t size = walk->path.size + (size_t)(slash + 1);
	int error = slash < 0 ? advance(walk) : enter(walk, size);
	if (!error || !can_pass(walk, size, error))
		return error;
	if (size)
		pass_all_under(walk, size);
	else
		walk->done = true;
	return 0;
}

static int begin(struct walk *walk)
{
	const struct backing_listing *listing = walk->listing;
	if (listing->after.size && str_compare(listing->after, listing->prefix) >= 0) {
		text_append(&walk->floor, listing->after);
		pass_entry(walk);
	} else {
		text_append(&walk->floor, listing->prefix);
	}
	struct stat facts;
	if (fstat(walk->visit->root, &facts))
		return -errno;
	walk->levels[0] = (struct level){0, facts.st_dev, facts.st_ino};
	return 0;
}

enum status folder_list(const struct visit *visit, const struct backing_listing *listing,
                        struct backing_page *page)
{
	*page = (struct backing_page){
		arena_allocate(&visit->call->arena, listing->limit * sizeof(*page->entries))};
	struct walk walk = {visit, listing, page, .folder = -1};
	walk.levels = must_calloc(levels_max, sizeof(*walk.levels));
	int error = begin(&walk);
	while (!error && !walk.done && str_starts_with(text_str(&walk.floor), listing->prefix))
		error = visit_is_cancelled(visit) ? -ECANCELED : step(&walk);
	for (size_t i = 0; i <= walk.depth; i++)
		folder_names_release(&walk.levels[i].names);
	set_folder(&walk, -1);
	free(walk.levels);
	text_free(&walk.floor);
	text_free(&walk.path);
	return error ? visit_fail(visit, error, "list the files") : STATUS_OK;
}
