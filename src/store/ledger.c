#include "store/ledger.h"

#include <stdlib.h>

#include "store/tables.h"

#define IDS_PER_COMMIT (UINT64_C(1) << 32)

enum {
	files_per_commit = 256
};

static enum status raise_limit(struct index_txn *txn, void *argument)
{
	uint64_t *limit = argument;
	enum status status = tables_get_number(txn, META_ID_LIMIT, limit);
	return status ? status : tables_put_number(txn, META_ID_LIMIT, *limit += IDS_PER_COMMIT);
}

yields enum status ledger_open(struct ledger *ledger, struct index *index)
{
	*ledger = (struct ledger){.index = index, .lock = PTHREAD_MUTEX_INITIALIZER};
	mutex_init(&ledger->reserving);
	uint64_t limit = 0;
	enum status status = index_commit(index, raise_limit, &limit);
	ledger->id_limit = limit;
	ledger->next_id = ledger->first_id = limit - IDS_PER_COMMIT;
	return status;
}

void ledger_close(struct ledger *ledger)
{
	free(ledger->settled);
}

yields enum status ledger_new_ids(struct ledger *ledger, uint64_t count, uint64_t *first)
{
	*first = atomic_fetch_add(&ledger->next_id, count);
	while (*first + count > ledger->id_limit) {
		uint64_t limit;
		enum status status = index_commit(ledger->index, raise_limit, &limit);
		if (status)
			return status;
		ledger->id_limit = limit; /* a racing, lower one only costs another commit */
	}
	return STATUS_OK;
}

static enum status list_reserved(struct index_txn *txn, void *argument)
{
	uint64_t first = *(const uint64_t *)argument;
	enum status status = STATUS_OK;
	for (uint64_t i = 0; !status && i < files_per_commit; i++)
		status = tables_list_id(txn, TABLE_RESERVED, first + i);
	return status;
}

yields enum status ledger_reserve_file(struct ledger *ledger, uint64_t *id)
{
	enum status status = STATUS_OK;
	mutex_lock_for(&ledger->reserving, WAIT_COMMIT);
	if (ledger->next_file_id == ledger->file_id_limit) {
		uint64_t first;
		status = ledger_new_ids(ledger, files_per_commit, &first);
		if (!status && !(status = index_commit(ledger->index, list_reserved, &first))) {
			ledger->next_file_id = first;
			ledger->file_id_limit = first + files_per_commit;
		}
	}
	if (!status)
		*id = ledger->next_file_id++;
	mutex_unlock(&ledger->reserving);
	return status;
}

void ledger_settle(struct ledger *ledger, struct file_name file)
{
	pthread_mutex_lock(&ledger->lock);
	if (ledger->settled_count == ledger->settled_capacity) {
		ledger->settled_capacity = max_u64(64, 2 * ledger->settled_capacity);
		ledger->settled =
			must_realloc(ledger->settled, ledger->settled_capacity * sizeof(file));
	}
	ledger->settled[ledger->settled_count++] = file;
	pthread_mutex_unlock(&ledger->lock);
}

size_t ledger_take_settled(struct ledger *ledger, struct file_name *files, size_t capacity)
{
	size_t count = 0;
	pthread_mutex_lock(&ledger->lock);
	while (count < capacity && ledger->settled_count)
		files[count++] = ledger->settled[--ledger->settled_count];
	pthread_mutex_unlock(&ledger->lock);
	return count;
}
