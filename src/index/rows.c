/* Rows within a transaction. A stored value ends in the CRC32C of its table, key and bytes. */
#include "index/internal.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/wire.h"
#include "codec/crc.h"

enum {
	seal_size = 4,
	value_size_max = 1024 * 1024,
};

static MDB_val to_lmdb(struct str string)
{
	return (MDB_val){string.size, (void *)string.data};
}

static struct str from_lmdb(MDB_val value)
{
	return (struct str){value.mv_data, value.mv_size};
}

uint32_t index_row_checksum(enum index_table table, struct str key, struct str value)
{
	uint64_t crc = crc_update(CRC_32C, table, key.data, key.size);
	return (uint32_t)crc_update(CRC_32C, crc, value.data, value.size);
}

/* A damaged length can lead past the end of the file, where a read would be SIGBUS. */
static bool is_readable(const struct index *index, MDB_val stored)
{
	uintptr_t start = align_down((uintptr_t)stored.mv_data, index->page_size);
	size_t span = (uintptr_t)stored.mv_data + stored.mv_size - start;
	if (stored.mv_size < seal_size || stored.mv_size > value_size_max)
		return false;
	return span <= index->page_size || !madvise((void *)start, span, MADV_POPULATE_READ) ||
	       errno == EINVAL;
}

static enum status unseal(const struct index *index, enum index_table table, struct str key,
                          MDB_val stored, struct str *value)
{
	if (is_readable(index, stored)) {
		*value = str_head(from_lmdb(stored), stored.mv_size - seal_size);
		if (wire_load(value->data + value->size, seal_size) ==
		    index_row_checksum(table, key, *value))
			return STATUS_OK;
	}
	log_error("a record in table %d of the index fails its checksum", table);
	*value = STR("");
	return STATUS_DAMAGED;
}

static bool is_valid_key(struct str key)
{
	return key.size && key.size <= index_key_size_max;
}

enum status index_get(struct index_txn *txn, enum index_table table, struct str key,
                      struct str *value)
{
	if (!is_valid_key(key))
		return STATUS_NOT_FOUND;
	MDB_val name = to_lmdb(key), stored;
	int error = mdb_get(txn->lmdb, txn->index->tables[table], &name, &stored);
	return error ? index_status(error) : unseal(txn->index, table, key, stored, value);
}

/* The caller's strings may lie in a page that the write moves, so LMDB is given copies. */
static MDB_val copy_key(struct index_txn *txn, struct str key)
{
	txn->scratch.size = 0;
	text_append(&txn->scratch, key);
	return to_lmdb(text_str(&txn->scratch));
}

enum status index_put(struct index_txn *txn, enum index_table table, struct str key,
                      struct str value)
{
	if (!is_valid_key(key) || value.size + seal_size > value_size_max)
		return STATUS_INVALID;
	copy_key(txn, key);
	text_append(&txn->scratch, value);
	wire_put(&txn->scratch, index_row_checksum(table, key, value), seal_size);
	MDB_val name = to_lmdb(str_head(text_str(&txn->scratch), key.size));
	MDB_val stored = to_lmdb(str_skip(text_str(&txn->scratch), key.size));
	txn->rows_written++;
	return index_status(mdb_put(txn->lmdb, txn->index->tables[table], &name, &stored, 0));
}

enum status index_delete(struct index_txn *txn, enum index_table table, struct str key)
{
	if (!is_valid_key(key))
		return STATUS_NOT_FOUND;
	MDB_val name = copy_key(txn, key);
	int error = mdb_del(txn->lmdb, txn->index->tables[table], &name, NULL);
	txn->rows_written += error != MDB_NOTFOUND;
	return index_status(error);
}

static enum status move(struct index_txn *txn, enum index_table table, MDB_cursor_op how,
                        MDB_val name, struct index_row *row)
{
	MDB_val stored;
	*row = (struct index_row){0};
	int error = mdb_cursor_get(txn->cursors[table], &name, &stored, how);
	if (error) /* without a row to step over, damage is an error like any other */
		return index_status(error) == STATUS_NOT_FOUND ? STATUS_NOT_FOUND : STATUS_IO_ERROR;
	if (!is_valid_key(from_lmdb(name))) {
		index_status(MDB_CORRUPTED);
		return STATUS_IO_ERROR;
	}
	row->key = from_lmdb(name);
	return unseal(txn->index, table, row->key, stored, &row->value);
}

enum status index_seek(struct index_txn *txn, enum index_table table, struct str key,
                       struct index_row *row)
{
	assert(key.size <= index_key_size_max);
	int error = 0;
	if (!txn->cursors[table])
		error = mdb_cursor_open(txn->lmdb, txn->index->tables[table], &txn->cursors[table]);
	else if (txn->stale_cursors & 1U << table)
		error = mdb_cursor_renew(txn->lmdb, txn->cursors[table]);
	if (error) {
		index_status(error);
		return STATUS_IO_ERROR;
	}
	txn->stale_cursors &= ~(1U << table);
	return move(txn, table, key.size ? MDB_SET_RANGE : MDB_FIRST, to_lmdb(key), row);
}

enum status index_next(struct index_txn *txn, enum index_table table, struct index_row *row)
{
	assert(txn->cursors[table] && !(txn->stale_cursors & 1U << table));
	return move(txn, table, MDB_NEXT, (MDB_val){0}, row);
}

uint64_t index_count(struct index_txn *txn, enum index_table table)
{
	MDB_stat statistics;
	return mdb_stat(txn->lmdb, txn->index->tables[table], &statistics) ? 0
	                                                                   : statistics.ms_entries;
}

enum status index_check_room(struct index_txn *txn)
{
	return txn->index->short_of_space ? STATUS_NO_SPACE : STATUS_OK;
}
