/*
 * Gives a draft its key, and takes keys away. Nothing is locked: a delete prunes a folder only if
 * it is empty, and a put whose folder was pruned under it makes it again. A crash may leave empty
 * folders, which no listing shows and no put minds.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "backing/folder.h"

enum {
	attempts_max = 1000
};

struct put {
	const struct visit *visit;
	struct folder_path path;
	bool only_if_absent;
	struct draft draft;
	struct stat old; /* what has the name now; its mode is 0 if nothing has */
};

static bool is_object(int root, const char *path)
{
	struct stat facts;
	return !folder_stat_beneath(root, path, &facts) && S_ISREG(facts.st_mode);
}

static enum status refuse_parent(const struct visit *visit, const char *path,
                                 const struct folder_place *place)
{
	size_t size = (size_t)(place->name - path) + strcspn(place->name, "/");
	if (size > folder_name_size_max)
		path = place->name, size = strcspn(path, "/");
	problem_set(&visit->call->problem,
	            "'%.*s' is a file or a link in the backing folder, so no key below it can be "
	            "written",
	            (int)size, path);
	return STATUS_REFUSED;
}

static enum status refuse_folder(const struct put *put)
{
	return visit_say(
		put->visit, STATUS_REFUSED,
		"the backing folder has a folder of this name with files in it, and cannot "
		"hold a key 'a' beside 'a/b'");
}

static enum status check_nothing_below(const struct put *put)
{
	struct backing_listing listing = {
		.prefix = arena_printf(&put->visit->call->arena, "%s/", put->path.text),
		.delimiter = STR("/"),
		.limit = 1,
	};
	struct backing_page page;
	enum status status = folder_list(put->visit, &listing, &page);
	return status || !page.count ? status : refuse_folder(put);
}

/* Looks at what has the key's name, and clears it away if that is a folder without files. */
static enum status make_way(struct put *put, const struct folder_place *place)
{
	const struct visit *visit = put->visit;
	if (fstatat(place->folder, place->name, &put->old, AT_SYMLINK_NOFOLLOW)) {
		put->old = (struct stat){0};
		return errno == ENOENT || errno == ESTALE
		               ? STATUS_OK
		               : visit_fail(visit, -errno, "look up the key");
	}
	mode_t mode = put->old.st_mode;
	if (put->only_if_absent && is_object(visit->root, put->path.text))
		return STATUS_CONDITION_FAILED;
	if (S_ISREG(mode))
		return STATUS_OK;
	if (!S_ISDIR(mode) && !S_ISLNK(mode))
		return visit_say(visit, STATUS_REFUSED,
		                 "the backing folder has a FIFO, socket or device of this name");
	enum status status = check_nothing_below(put);
	if (status || S_ISLNK(mode))
		return status;
	put->old = (struct stat){0};
	int error = folder_remove_hollow(visit->root, put->path.text);
	if (error == -ENOTEMPTY)
		return refuse_folder(put);
	return error ? visit_fail(visit, error, "remove an empty folder") : STATUS_OK;
}

/* A key that will be turned down should not cost its bytes at every try. */
static enum status look_ahead(struct put *put)
{
	struct folder_place place;
	int error = folder_place_find(&place, put->visit->root, put->path.text, false);
	enum status status = STATUS_OK;
	if (error == -ENOTDIR)
		status = refuse_parent(put->visit, put->path.text, &place);
	else if (!error && faccessat(place.folder, ".", W_OK, AT_EACCESS) && errno == EACCES)
		status = visit_fail(put->visit, -EACCES, "write to the key's folder");
	else if (!error)
		status = make_way(put, &place);
	folder_place_leave(&place);
	return status;
}

static int rename_draft(const struct put *put, const struct folder_place *place)
{
	int from = put->draft.place.folder;
	const char *name = put->draft.name;
	if (!put->only_if_absent || S_ISLNK(put->old.st_mode))
		return renameat(from, name, place->folder, place->name) ? -errno : 0;
	if (!renameat2(from, name, place->folder, place->name, RENAME_NOREPLACE))
		return 0;
	/* NFS and Lustre take no flags. */
	if ((errno != EINVAL && errno != ENOSYS) ||
	    linkat(from, name, place->folder, place->name, 0))
		return -errno;
	unlinkat(from, name, 0);
	return 0;
}

static enum status conclude(struct put *put, const struct folder_place *place,
                            struct backing_object *object)
{
	/*
	 * The rename has changed the ctime. If another writer has come since, the version stays one
	 * that no file has.
	 */
	struct stat facts;
	if (fstatat(place->folder, place->name, &facts, AT_SYMLINK_NOFOLLOW) ||
	    !folder_same_content(&facts, &put->draft.facts))
		facts = put->draft.facts;
	/* Up to the root: whoever made a folder on the way may not have synced its name yet. */
	int error = folder_settle(place->folder, place->depth);
	if (error)
		return visit_fail(put->visit, error, "sync the key's folders");
	folder_meta_drop(put->visit->root, &put->old);
	object->version = folder_version(&put->visit->call->arena, &facts);
	return STATUS_OK;
}

/* Another writer has pruned the folder, or taken the name, since it was looked at. */
static bool is_lost_race(int error)
{
	return error == -ENOENT || error == -ESTALE || error == -EEXIST || error == -EISDIR ||
	       error == -ENOTEMPTY;
}

static enum status publish(struct put *put, struct backing_object *object)
{
	const struct visit *visit = put->visit;
	for (int attempt = 1;; attempt++) {
		struct folder_place place;
		int error = folder_place_find(&place, visit->root, put->path.text, true);
		enum status status = error ? STATUS_OK : make_way(put, &place);
		if (error == -ENOTDIR)
			status = refuse_parent(visit, put->path.text, &place);
		if (!status && !error)
			error = rename_draft(put, &place);
		if (!status && !error)
			status = conclude(put, &place, object);
		folder_place_leave(&place);
		if (status || !error)
			return status;
		if (!is_lost_race(error) || attempt == attempts_max ||
		    faccessat(put->draft.place.folder, put->draft.name, F_OK, 0))
			return visit_fail(visit, error,
			                  "move the file from " FOLDER_OWN " to its key");
	}
}

enum status folder_put(const struct visit *visit, struct str key, struct backing_object *object,
                       const struct backing_source *source, bool only_if_absent)
{
	struct put put = {visit, folder_path_of(key), only_if_absent};
	enum status status = look_ahead(&put);
	if (!status)
		status = draft_write(&put.draft, visit, object, source);
	if (status)
		return status;
	status = publish(&put, object);
	draft_end(&put.draft, visit);
	return status;
}

/* A link to a file is removed itself. What is no object stays, and leaves `old` with no mode. */
static int remove_name(int root, const char *path, const struct folder_place *place,
                       struct stat *old)
{
	int error = fstatat(place->folder, place->name, old, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
	if (error || !(S_ISREG(old->st_mode) || (S_ISLNK(old->st_mode) && is_object(root, path)))) {
		*old = (struct stat){0};
		return error;
	}
	return unlinkat(place->folder, place->name, 0) ? -errno : 0;
}

enum status folder_delete(const struct visit *visit, struct str key, bool only_if_absent)
{
	struct folder_path path = folder_path_of(key);
	if (only_if_absent)
		return is_object(visit->root, path.text) ? STATUS_CONDITION_FAILED : STATUS_OK;
	struct folder_place place;
	struct stat old = {0};
	enum status status = STATUS_OK;
	int error = folder_place_find(&place, visit->root, path.text, false);
	if (error == -ENOTDIR && is_object(visit->root, path.text))
		status = refuse_parent(visit, path.text, &place);
	if (!error)
		error = remove_name(visit->root, path.text, &place, &old);
	/* Also if nothing was there: an earlier try may have ended between its unlink and sync. */
	if (!error || folder_is_absence(error))
		error = folder_settle(place.folder, 0);
	folder_place_leave(&place);
	if (status || error)
		return status ? status : visit_fail(visit, error, "remove the file");
	folder_meta_drop(visit->root, &old);
	if (old.st_mode || str_ends_with(key, STR("/")))
		folder_prune(visit->root, path.text);
	return STATUS_OK;
}
