#include "repair/swap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SWAP_READY "index.ready"
#define STRAYS "strays"

static bool exists(const struct folder *folder, const char *name)
{
	struct stat about;
	return !fstatat(folder->file, name, &about, AT_SYMLINK_NOFOLLOW);
}

static bool fail(struct site *site, const struct folder *folder, const char *action,
                 const char *name)
{
	return problem_set(site->problem, "cannot %s %s/%s: %s", action, folder->path, name,
	                   strerror(errno));
}

static bool move(struct site *site, const struct folder *folder, const char *from, const char *to)
{
	return (!renameat(folder->file, from, folder->file, to) && !fsync(folder->file)) ||
	       fail(site, folder, "move", from);
}

/* Removes an index folder that a repair made. */
static bool discard(struct site *site, const struct folder *folder, const char *name)
{
	static const char *const files[] = {INDEX_FILE, "lock.mdb"};
	for (size_t i = 0; i < COUNT_OF(files); i++)
		unlinkat(folder->file, arena_printf(&site->arena, "%s/%s", name, files[i]).data, 0);
	return !unlinkat(folder->file, name, AT_REMOVEDIR) || errno == ENOENT ||
	       fail(site, folder, "remove", name);
}

static bool take_ready(struct site *site, struct folder *home)
{
	if (!move(site, home, SWAP_READY, FOLDER_INDEX))
		return false;
	site->home = home;
	site_reopen_index(site);
	site->record_is_deduced = !site->index || catalog_store(site->index, &site->record);
	return true;
}

bool swap_recover(struct site *site)
{
	for (size_t number = 0; number < store_drives_max; number++) {
		struct folder *folder = site->drives[number];
		if (!folder)
			continue;
		if (!site->home && exists(folder, SWAP_READY)) {
			if (!take_ready(site, folder))
				return false;
			site_say(site, FINDING_REPAIRED,
			         "put the index that an earlier repair built in its place in %s",
			         folder->path);
		}
		/* Beside an index, one that is ready is out of date if a server has run since. */
		if ((exists(folder, SWAP_READY) && !discard(site, folder, SWAP_READY)) ||
		    (exists(folder, SWAP_DRAFT) &&
		     (!discard(site, folder, SWAP_DRAFT "/" SWAP_SCRATCH) ||
		      !discard(site, folder, SWAP_DRAFT))))
			return false;
	}
	return true;
}

bool swap_in(struct site *site, struct folder *home)
{
	if (!discard(site, home, SWAP_DRAFT "/" SWAP_SCRATCH) ||
	    !move(site, home, SWAP_DRAFT, SWAP_READY))
		return false;
	if (exists(home, FOLDER_INDEX)) {
		char old[32];
		unsigned number = 0;
		do
			snprintf(old, sizeof(old), FOLDER_INDEX ".old-%u", ++number);
		while (exists(home, old));
		if (!move(site, home, FOLDER_INDEX, old))
			return false;
		site_say(site, FINDING_REPAIRED, "kept the old index as %s/%s", home->path, old);
	}
	if (!take_ready(site, home))
		return false;
	site_say(site, FINDING_REPAIRED, "built a new index in %s/" FOLDER_INDEX, home->path);
	return true;
}

/* Unsynced: a crash that undoes the move leaves a stray for the next repair. */
bool swap_set_aside(struct site *site, const struct folder *folder, const char *path)
{
	if (!exists(folder, STRAYS) && (mkdirat(folder->file, STRAYS, 0700) || fsync(folder->file)))
		return fail(site, folder, "make", STRAYS);
	const char *name = strrchr(path, '/') + 1;
	struct text to = {0};
	text_printf(&to, STRAYS "/%s", name);
	for (unsigned number = 2; exists(folder, to.data); number++) {
		to.size = 0;
		text_printf(&to, STRAYS "/%.200s.%u", name, number);
	}
	bool moved = !renameat(folder->file, path, folder->file, to.data) ||
	             fail(site, folder, "move", path);
	if (moved)
		site_say(site, FINDING_REPAIRED,
		         "moved %s/%s, which the index does not know, to %s", folder->path, path,
		         to.data);
	text_free(&to);
	return moved;
}
