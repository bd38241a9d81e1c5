#include "store/chunk_rows.h"
#include "store/content.h"
#include "store/internal.h"
#include "store/upkeep.h"

enum {
	manifests_per_slice = 512,
	rows_per_slice = 2048
};

struct garbage_slice {
	uint64_t from;
	uint64_t ids[manifests_per_slice];
	size_t count;
	size_t finished;
};

static enum status list_garbage(struct index_txn *txn, void *argument)
{
	struct garbage_slice *slice = argument;
	struct index_row row;
	enum status status = index_seek(txn, TABLE_GARBAGE, ROW(key_of_id(slice->from)), &row);
	for (; row.key.size && slice->count < manifests_per_slice;
	     status = index_next(txn, TABLE_GARBAGE, &row))
		if (!status && row.key.size == 8) /* a damaged row may name a live manifest */
			slice->ids[slice->count++] = wire_load(row.key.data, 8);
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

/* Deletes a row that was read with `found`, and releases its extents if they could be read. */
static enum status drop_row(struct index_txn *txn, uint64_t id, uint32_t part, enum status found,
                            const struct str *extents, size_t *rows)
{
	if (found && found != STATUS_DAMAGED)
		return found;
	struct text copy = {0};
	text_append(&copy, found ? STR("") : *extents);
	uint64_t chunk_rows = index_count(txn, TABLE_SHRINK);
	enum status status = index_delete(txn, TABLE_CONTENT,
	                                  ROW(part ? key_of_part(id, part) : key_of_manifest(id)));
	if (!status && chunk_rows)
		status = chunk_rows_remove_holder(txn, id, part, text_str(&copy));
	if (!status)
		status = content_release_blobs(txn, text_str(&copy));
	chunk_rows -= min_u64(chunk_rows, index_count(txn, TABLE_SHRINK));
	*rows += 1 + copy.size / extent_encoded_size + chunk_rows;
	text_free(&copy);
	return status;
}

static enum status collect_manifest(struct index_txn *txn, uint64_t id, size_t *rows,
                                    bool *finished)
{
	struct str nothing;
	enum status status = index_get(txn, TABLE_GARBAGE, ROW(key_of_id(id)), &nothing);
	*finished = true;
	if (status) /* it was staged when it was listed, and has been published since */
		return end_of_rows(status);
	for (uint32_t number = 0; !status && *rows < rows_per_slice;) {
		struct part_record part;
		status = tables_next_part(txn, id, &number, &part);
		status = drop_row(txn, id, number, status, &part.extents, rows);
	}
	*finished = status == STATUS_NOT_FOUND;
	if (!*finished)
		return status;
	struct manifest_record manifest;
	status = tables_get_manifest(txn, id, &manifest);
	status = end_of_rows(drop_row(txn, id, 0, status, &manifest.extents, rows));
	return status ? status : index_delete(txn, TABLE_GARBAGE, ROW(key_of_id(id)));
}

static enum status collect(struct index_txn *txn, void *argument)
{
	struct garbage_slice *slice = argument;
	size_t rows = 0;
	for (slice->finished = 0; slice->finished < slice->count; slice->finished++) {
		bool finished;
		enum status status =
			collect_manifest(txn, slice->ids[slice->finished], &rows, &finished);
		if (status || !finished)
			return status;
	}
	return STATUS_OK;
}

yields bool upkeep_collect_garbage(struct upkeep *upkeep)
{
	struct store *store = upkeep->store;
	struct garbage_slice slice = {upkeep->garbage_from};
	upkeep->garbage_from = 0;
	if (store_read(store, list_garbage, &slice) || !slice.count)
		return false;
	uint64_t next = slice.ids[slice.count - 1] + 1;

	/* Whoever found one of these under its key has pinned it by the end of that snapshot. */
	index_await_readers(store->index);
	size_t listed = slice.count;
	slice.count = 0;
	for (size_t i = 0; i < listed; i++)
		if (!pins_hold(&store->pins, slice.ids[i]))
			slice.ids[slice.count++] = slice.ids[i];
	if (slice.count && index_commit(store->index, collect, &slice))
		return false;
	if (slice.finished < slice.count)
		upkeep->garbage_from = slice.ids[slice.finished];
	else if (listed == manifests_per_slice)
		upkeep->garbage_from = next;
	return upkeep->garbage_from != 0;
}
