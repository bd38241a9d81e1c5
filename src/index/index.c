/* Opening the index and taking snapshots. A crash leaves LMDB at its last synced transaction. */
#include "index/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "runtime/runtime.h"

#define MAP_BYTES_MAX TIB
#define SPARE_BYTES (16 * MIB)
#define SPARE_STEP_BYTES (2 * MIB)
#define WARM_BYTES_MAX (256 * MIB)

static const char *const table_names[index_table_count] = {
	[TABLE_META] = "meta",
	[TABLE_BUCKETS] = "buckets",
	[TABLE_USAGE] = "usage",
	[TABLE_NAMES] = "names",
	[TABLE_CONTENT] = "content",
	[TABLE_PACKS] = "packs",
	[TABLE_RESERVED] = "reserved",
	[TABLE_GARBAGE] = "garbage",
	[TABLE_DEAD_FILES] = "dead_files",
	[TABLE_ACCESS_KEYS] = "access_keys",
	[TABLE_DAMAGE] = "damage",
	[TABLE_TIER] = "tier",
	[TABLE_SHRINK] = "shrink",
};

const char *index_table_name(enum index_table table)
{
	return table_names[table];
}

enum status index_status(int lmdb_error)
{
	if (lmdb_error == MDB_SUCCESS || lmdb_error == MDB_NOTFOUND)
		return lmdb_error ? STATUS_NOT_FOUND : STATUS_OK;
	log_error("the index failed: %s", mdb_strerror(lmdb_error));
	if (lmdb_error == MDB_PANIC) /* it will not even read now, and a new start is safe */
		_exit(EXIT_FAILURE);
	if (lmdb_error == MDB_CORRUPTED || lmdb_error == MDB_PAGE_NOTFOUND)
		return STATUS_DAMAGED;
	if (lmdb_error == MDB_MAP_FULL)
		return STATUS_NO_SPACE;
	return lmdb_error == ENOENT ? STATUS_IO_ERROR : status_from_errno(lmdb_error);
}

void index_keep_spare_space(struct index *index)
{
	MDB_envinfo information;
	MDB_stat statistics;
	mdb_env_info(index->environment, &information);
	mdb_env_stat(index->environment, &statistics);
	uint64_t used = (information.me_last_pgno + 1) * (uint64_t)statistics.ms_psize;
	uint64_t allocated = max_u64(index->allocated_bytes, used);
	/* In steps, so that what is there is had even if all of it is not. */
	while (allocated + SPARE_STEP_BYTES <= used + SPARE_BYTES &&
	       (!fallocate(index->file, FALLOC_FL_KEEP_SIZE, (off_t)allocated, SPARE_STEP_BYTES) ||
	        errno == EOPNOTSUPP))
		allocated += SPARE_STEP_BYTES;
	index->allocated_bytes = allocated;
	index->short_of_space = allocated < used + SPARE_BYTES / 2;
}

static int open_environment(struct index *index, const char *folder)
{
	/* The map only reserves addresses, but a limit on those may refuse the largest. */
	int error = ENOMEM;
	for (uint64_t bytes = MAP_BYTES_MAX; error == ENOMEM && bytes >= GIB; bytes /= 4) {
		if ((error = mdb_env_create(&index->environment)))
			break;
		mdb_env_set_maxdbs(index->environment, index_table_count);
		mdb_env_set_maxreaders(index->environment, index_readers_max + 8);
		mdb_env_set_mapsize(index->environment, bytes);
		if ((error = mdb_env_open(index->environment, folder, MDB_NOTLS, 0600))) {
			mdb_env_close(index->environment);
			index->environment = NULL;
		}
	}
	return error ? error : mdb_env_get_fd(index->environment, &index->file);
}

static int open_tables(struct index *index, bool create)
{
	MDB_txn *txn;
	int error = mdb_txn_begin(index->environment, NULL, 0, &txn);
	if (error)
		return error;
	for (size_t i = 0; !error && i < index_table_count; i++)
		error = mdb_dbi_open(txn, table_names[i], create ? MDB_CREATE : 0,
		                     &index->tables[i]);
	if (!error)
		return mdb_txn_commit(txn);
	mdb_txn_abort(txn);
	return error == MDB_NOTFOUND ? MDB_CORRUPTED : error;
}

static int sync_folder(int folder, const char *name)
{
	int file = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = file < 0 || fsync(file) ? errno : 0;
	if (file >= 0)
		close(file);
	return error;
}

/* LMDB maps its lock file, and touching a hole in it on a full drive would be SIGBUS. */
static void allocate_lock_file(int folder)
{
	struct stat about;
	int file = openat(folder, "lock.mdb", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (file < 0)
		return;
	if (!fstat(file, &about) && about.st_blocks * 512 < (off_t)(64 * KIB))
		posix_fallocate(file, 0, 64 * KIB);
	close(file);
}

static int open_files(struct index *index, const char *path, bool create)
{
	if (create && mkdir(path, 0700) && errno != EEXIST)
		return errno;
	int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return errno;
	struct stat about;
	int error = 0;
	if (!create && (fstatat(folder, "data.mdb", &about, 0) || !about.st_size))
		error = ENOENT;
	if (!error) {
		allocate_lock_file(folder);
		error = open_environment(index, path);
	}
	if (!error)
		error = index_file_is_copy(index->file) ? ESTALE : open_tables(index, create);
	if (!error && create && !(error = sync_folder(folder, ".")))
		error = sync_folder(folder, "..");
	close(folder);
	return error;
}

static void release(struct index *index)
{
	for (size_t i = 0; i < index_readers_max; i++) {
		struct index_txn *reader = &index->readers[i];
		for (size_t table = 0; table < index_table_count; table++)
			if (reader->cursors[table])
				mdb_cursor_close(reader->cursors[table]);
		if (reader->lmdb)
			mdb_txn_abort(reader->lmdb);
	}
	if (index->environment)
		mdb_env_close(index->environment);
	free(index);
}

struct index *index_open(const char *folder, bool create, struct problem *problem)
{
	struct index *index = must_allocate_aligned(alignof(struct index), sizeof(*index));
	memset(index, 0, sizeof(*index));
	pthread_mutex_init(&index->lock, NULL);
	pthread_cond_init(&index->work, NULL);
	fair_init(&index->queue);
	list_init(&index->postponed);

	index->page_size = (size_t)sysconf(_SC_PAGESIZE);
	index_explain_crashes();
	index_in_use++;
	int error = open_files(index, folder, create);
	index_in_use--;
	if (!error) {
		/* A page fault stops a whole request thread, so start reading the pages now. */
		posix_fadvise(index->file, 0, WARM_BYTES_MAX, POSIX_FADV_WILLNEED);
		index_keep_spare_space(index);
		error = pthread_create(&index->thread, NULL, index_commit_main, index);
	}
	if (error) {
		bool damaged = error < 0 || error == ENOENT || error == ESTALE;
		problem_set(problem, "cannot open the index in %s: %s%s", folder,
		            error == ESTALE ? "it is a copy, and may be out of date"
		                            : mdb_strerror(error),
		            damaged ? "; run `stoker check --repair`" : "");
		release(index);
		return NULL;
	}
	return index;
}

void index_close(struct index *index)
{
	pthread_mutex_lock(&index->lock);
	index->stopping = true;
	pthread_mutex_unlock(&index->lock);
	pthread_cond_signal(&index->work);
	pthread_join(index->thread, NULL);
	release(index);
}

uint64_t index_disk_bytes(struct index *index)
{
	return index->allocated_bytes;
}

/* A thread keeps to the reader that it last had, so claiming one shares no cache line. */
static struct index_txn *claim_reader(struct index *index)
{
	static _Thread_local size_t last;
	for (size_t tries = 0; tries < index_readers_max; tries++) {
		struct index_txn *reader = &index->readers[last];
		uint64_t sequence = reader->sequence;
		if (sequence % 2 == 0 &&
		    atomic_compare_exchange_strong(&reader->sequence, &sequence, sequence + 1))
			return reader;
		last = (last + 1) % index_readers_max;
	}
	return NULL;
}

enum status index_read_begin(struct index *index, struct index_txn **txn)
{
	struct index_txn *reader = claim_reader(index);
	if (!reader)
		return STATUS_BUSY;
	reader->index = index;
	reader->stale_cursors = UINT32_MAX;
	int error = reader->lmdb
	                    ? mdb_txn_renew(reader->lmdb)
	                    : mdb_txn_begin(index->environment, NULL, MDB_RDONLY, &reader->lmdb);
	if (error)
		reader->sequence++;
	else
		index_in_use++;
	*txn = reader;
	return index_status(error);
}

void index_read_end(struct index_txn *txn)
{
	mdb_txn_reset(txn->lmdb);
	index_in_use--;
	txn->sequence++;
}

yields void index_await_readers(struct index *index)
{
	for (size_t i = 0; i < index_readers_max; i++) {
		uint64_t sequence = index->readers[i].sequence;
		while (sequence % 2 && index->readers[i].sequence == sequence &&
		       !index->readers[i].unawaited)
			fiber_sleep_ms(1);
	}
}
