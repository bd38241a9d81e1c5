/*
 * The file of a put, until it is renamed to its key. A crash leaves it in .stoker/drafts, under a
 * name that tells the server and the process, so that the server's next put can remove it.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "backing/folder.h"
#include "backing/lustre.h"
#include "base/clock.h"

enum {
	sweep_interval_ms = 3600 * 1000,
	abandoned_after_s = 24 * 3600, /* without a write: its server is not coming back */
	node_prefix_size = 17,
	run_prefix_size = 34,
};

static uint64_t run_salt;

static void choose_run_salt(void)
{
	random_bytes(&run_salt, sizeof(run_salt));
}

static void choose_name(struct draft *draft, uint64_t node)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static _Atomic uint64_t count;
	pthread_once(&once, choose_run_salt);
	snprintf(draft->name, sizeof(draft->name), "%016" PRIx64 "-%016" PRIx64 "-%" PRIx64, node,
	         run_salt + (uint64_t)getpid(), count++);
}

static void discard(int root, int folder, const char *name)
{
	struct stat facts;
	if (fstatat(folder, name, &facts, AT_SYMLINK_NOFOLLOW))
		return;
	folder_meta_drop(root, &facts);
	unlinkat(folder, name, 0);
}

static bool is_left_over(const struct draft *ours, const char *name)
{
	if (!strncmp(name, ours->name, node_prefix_size) &&
	    strncmp(name, ours->name, run_prefix_size))
		return true;
	/* Not by its mtime, which a put sets to the object's. */
	struct stat facts;
	return !fstatat(ours->place.folder, name, &facts, AT_SYMLINK_NOFOLLOW) &&
	       facts.st_ctim.tv_sec < (time_t)(clock_wall_ms() / 1000) - abandoned_after_s;
}

static void sweep_if_due(const struct visit *visit, const struct draft *ours)
{
	uint64_t swept_ms = visit->folder->swept_ms;
	if (clock_was_within(swept_ms, sweep_interval_ms) ||
	    !atomic_compare_exchange_strong(&visit->folder->swept_ms, &swept_ms, clock_steady_ms()))
		return;
	DIR *entries = folder_entries(ours->place.folder, ".");
	if (!entries)
		return;
	for (struct dirent *entry; (entry = readdir(entries));)
		if (entry->d_name[0] != '.' && is_left_over(ours, entry->d_name))
			discard(visit->root, ours->place.folder, entry->d_name);
	closedir(entries);
}

/*
 * Listings then show the time that the client saw. The digits below a millisecond tell apart two
 * puts that get the same inode. Where times cannot be set, the file keeps its own.
 */
static void set_time(int file, uint64_t modified_ms)
{
	uint32_t noise;
	random_bytes(&noise, sizeof(noise));
	struct timespec times[2] = {
		{.tv_nsec = UTIME_OMIT},
		{(time_t)(modified_ms / 1000),
	         (long)(modified_ms % 1000 * 1000000 + noise % 1000000)},
	};
	futimens(file, times);
}

static int finish(struct draft *draft, int root, int file, const struct backing_object *object)
{
	set_time(file, object->modified_ms);
	if (fstat(file, &draft->facts))
		return -errno;
	int error = folder_meta_write(root, file, &draft->facts, object);
	if (!error && fsync(file))
		error = -errno;
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	return error;
}

static enum status write_file(struct draft *draft, const struct visit *visit,
                              const struct backing_object *object,
                              const struct backing_source *source)
{
	int file = lustre_create(draft->place.folder, draft->name, object->size);
	if (file < 0)
		return visit_fail(visit, file, "create a file");
	enum status status = folder_fill(visit, file, object->size, source);
	int error = status ? 0 : finish(draft, visit->root, file, object);
	/* NFS may report a failed write only here. */
	if (close(file) && !status && !error)
		error = -errno;
	return error ? visit_fail(visit, error, "write the file") : status;
}

enum status draft_write(struct draft *draft, const struct visit *visit,
                        const struct backing_object *object, const struct backing_source *source)
{
	int error = folder_place_find(&draft->place, visit->root, FOLDER_OWN "/drafts/", true);
	if (error) {
		folder_place_leave(&draft->place);
		return visit_fail(visit, error, "make " FOLDER_OWN "/drafts");
	}
	choose_name(draft, visit->folder->node);
	sweep_if_due(visit, draft);
	enum status status = write_file(draft, visit, object, source);
	if (status)
		draft_end(draft, visit);
	return status;
}

void draft_end(struct draft *draft, const struct visit *visit)
{
	discard(visit->root, draft->place.folder, draft->name);
	folder_place_leave(&draft->place);
}
