/* A copy of the index, taken while it serves. */
#include "index/internal.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A copy ends in a page that LMDB never looks at. Served as it is, a stale index would sweep away
 * the files that were committed after it, so the mark makes it go through a repair.
 */
#define COPY_MARK "stoker index copy\n"

enum {
	mark_page_size = 4096
};

static int append_mark(int file)
{
	char page[mark_page_size] = COPY_MARK;
	errno = ENOSPC; /* what a short write means */
	return write(file, page, sizeof(page)) == sizeof(page) ? 0 : errno;
}

bool index_file_is_copy(int file)
{
	struct stat about;
	char page[mark_page_size], mark[mark_page_size] = COPY_MARK;
	return !fstat(file, &about) &&
	       pread(file, page, sizeof(page), about.st_size - mark_page_size) == sizeof(page) &&
	       !memcmp(page, mark, sizeof(page));
}

/* A page that has gone bad may read as fewer rows, so the rows are counted as well as checked. */
static enum status verify_table(struct index_txn *txn, enum index_table table)
{
	struct index_row row;
	uint64_t count = 0;
	enum status status = index_seek(txn, table, STR(""), &row);
	for (; !status; status = index_next(txn, table, &row))
		count++;
	if (status != STATUS_NOT_FOUND)
		return status;
	return count == index_count(txn, table) ? STATUS_OK : STATUS_DAMAGED;
}

enum status index_copy(struct index *index, int file)
{
	struct index_txn *txn;
	enum status status = STATUS_OK;
	for (unsigned table = 0; !status && table < index_table_count; table++) {
		if (!(status = index_read_begin(index, &txn))) {
			txn->unawaited = true;
			status = verify_table(txn, table);
			txn->unawaited = false;
			index_read_end(txn);
		}
	}
	if (status)
		return status;
	index_in_use++;
	int error = mdb_env_copyfd2(index->environment, file, MDB_CP_COMPACT);
	index_in_use--;
	return index_status(error ? error : append_mark(file));
}

uint64_t index_generation(struct index *index)
{
	MDB_envinfo information;
	mdb_env_info(index->environment, &information);
	return information.me_last_txnid;
}
