#include "store/gather.h"

#include <stdlib.h>

#include "store/chunk_rows.h"
#include "store/ingest.h"
#include "store/moves.h"
#include "store/redraft.h"
#include "store/upkeep.h"
#include "telemetry/telemetry.h"

/* A round rebuilds each holder once, and until then needs room for its copies. */
#define ROUND_BYTES_MAX GIB

enum {
	round_blobs_max = 1024,
	round_rows_max = 128 * 1024, /* of its ranges, and of its holders */
	references_max = 64 * 1024,  /* of a blob that is looked at */
	unused_fraction = 8,         /* a blob is worth copying once an eighth of it is unused, */
	unused_size_min = 16 * 1024, /* and this much */
	piece_size = 1024 * 1024,
	garbage_slices_max = 1024,
};

struct sighting {
	uint64_t blob_id, references;
};

struct gather {
	struct shrink_batch *batch;
	bool (*proceed)(void *context, uint64_t read_bytes);
	void *context;
	char *piece;
	enum shrink_row_kind list;

	/* The blob at hand. */
	uint64_t blob_id, next_blob_id, end_blob_id;
	struct text ranges; /* struct extent */
	uint64_t references, used_bytes;
	struct ingest ingest;

	/* The round. */
	struct moves moves;
	struct text holders; /* uint64_t */
	struct text seen;    /* struct sighting */
	struct pin pins[round_blobs_max];
	size_t pin_count;
	uint64_t copied_bytes, bytes_max;
};

#define ITEMS(text, type) ((type *)(void *)(text).data)
#define ITEM_COUNT(text, type) ((text).size / sizeof(type))

static void push(struct text *list, const void *item, size_t size)
{
	memcpy(text_extend(list, size), item, size);
}

/* The rows of both lists start with a blob, and hold a bucket's id. */
static bool find_listed(struct index_txn *txn, enum shrink_row_kind list, uint64_t bucket_id,
                        uint64_t *blob_id)
{
	struct str prefix = SHRINK_KIND((char)list);
	struct index_row row;
	for (enum status status = shrink_rows_seek(txn, prefix, SHRINK_ROW(list, *blob_id), &row);
	     !status; status = shrink_rows_next(txn, prefix, &row)) {
		uint64_t owner;
		*blob_id = shrink_key_number(row.key, 0);
		if (!number_decode(row.value, &owner) && owner == bucket_id)
			return true;
	}
	return false;
}

bool gather_has_work(struct index_txn *txn, uint64_t bucket_id)
{
	return find_listed(txn, SHRINK_ROW_THINNED, bucket_id, &(uint64_t){0});
}

static bool is_held_only_here(struct index_txn *txn, uint64_t bucket_id, uint64_t manifest_id)
{
	struct str prefix = SHRINK_ROW(SHRINK_ROW_KEY, bucket_id, manifest_id);
	struct manifest_record manifest;
	struct index_row row;
	uint64_t keys = 0;
	for (enum status status = shrink_rows_seek(txn, prefix, prefix, &row); !status;
	     status = shrink_rows_next(txn, prefix, &row))
		keys++;
	return !tables_get_manifest(txn, manifest_id, &manifest) && manifest.references == keys;
}

static bool add_holder(struct index_txn *txn, struct gather *gather, struct str row_key)
{
	uint64_t id = shrink_key_number(row_key, 1);
	struct text extents = {0};
	bool movable =
		is_held_only_here(txn, gather->batch->bucket.id, id) &&
		!tables_get_extents(txn, id, (uint32_t)shrink_key_number(row_key, 2), &extents);
	struct str rest = text_str(&extents);
	for (struct extent extent; extent_next(&rest, &extent);)
		if (extent.blob_id == gather->blob_id)
			push(&gather->ranges, &extent, sizeof(extent));
	push(&gather->holders, &id, sizeof(id));
	text_free(&extents);
	return movable;
}

static int compare_offsets(const void *a, const void *b)
{
	uint32_t x = ((const struct extent *)a)->offset, y = ((const struct extent *)b)->offset;
	return (x > y) - (x < y);
}

static void merge_ranges(struct gather *gather)
{
	struct extent *ranges = ITEMS(gather->ranges, struct extent), *last = ranges;
	size_t count = ITEM_COUNT(gather->ranges, struct extent);
	qsort(ranges, count, sizeof(*ranges), compare_offsets);
	for (const struct extent *range = ranges + 1; range < ranges + count; range++)
		if (range->offset > last->offset + last->size)
			*++last = *range;
		else
			last->size = (uint32_t)max_u64(last->size,
			                               range->offset + range->size - last->offset);
	gather->ranges.size = (size_t)(last + 1 - ranges) * sizeof(*ranges);
	for (const struct extent *range = ranges; range <= last; range++)
		gather->used_bytes += range->size;
}

/* Holders of a whole blob are not listed, so with one of them the references do not add up. */
static bool is_worth_copying(struct index_txn *txn, struct gather *gather)
{
	struct blob_record blob;
	if (tables_get_blob(txn, gather->blob_id, &blob) || !blob.references ||
	    blob.references > references_max)
		return false;
	struct str prefix = SHRINK_ROW(SHRINK_ROW_HOLDER, gather->blob_id);
	struct index_row row;
	for (struct str from = prefix; !shrink_rows_seek(txn, prefix, from, &row);) {
		if (!add_holder(txn, gather, row.key))
			return false;
		/* That has moved the table's position. */
		index_seek(txn, TABLE_SHRINK, row.key, &row);
		if (shrink_rows_next(txn, prefix, &row))
			break;
		from = row.key;
	}
	if (ITEM_COUNT(gather->ranges, struct extent) != blob.references)
		return false;
	merge_ranges(gather);
	/* The copy is plain, and stays so unless the bucket compresses. */
	struct shrink_state state;
	bool compresses = !shrink_rows_get_state(txn, gather->batch->bucket.id, &state) &&
	                  (state.means & SHRINK_COMPRESS);
	uint64_t size = compresses ? blob.size : blob_stored_size(&blob);
	return gather->used_bytes + max_u64(size / unused_fraction, unused_size_min) <= size;
}

static uint64_t references_of(struct index_txn *txn, uint64_t blob_id)
{
	struct blob_record blob;
	return tables_get_blob(txn, blob_id, &blob) ? 0 : blob.references;
}

/* Leaves no used bytes if the blob is to stay. STATUS_NOT_FOUND after the last. */
static enum status survey_next(struct index_txn *txn, void *argument)
{
	struct gather *gather = argument;
	gather->blob_id = gather->next_blob_id;
	if (!find_listed(txn, gather->list, gather->batch->bucket.id, &gather->blob_id) ||
	    gather->blob_id >= gather->end_blob_id)
		return STATUS_NOT_FOUND;
	gather->next_blob_id = gather->blob_id + 1;
	gather->ranges.size = gather->used_bytes = 0;
	gather->references = references_of(txn, gather->blob_id);
	size_t holders_size = gather->holders.size;
	if (!is_worth_copying(txn, gather)) {
		gather->used_bytes = 0;
		gather->holders.size = holders_size;
	}
	return STATUS_OK;
}

static yields enum status copy_ranges(struct gather *gather)
{
	struct text extents = {0};
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < ITEM_COUNT(gather->ranges, struct extent); i++) {
		struct extent rest = ITEMS(gather->ranges, struct extent)[i];
		for (uint32_t size; !status && rest.size; rest.offset += size, rest.size -= size) {
			size = (uint32_t)min_u64(rest.size, piece_size);
			extents.size = 0;
			extent_append(&extents, (struct extent){rest.blob_id, rest.offset, size});
			if (!gather->proceed(gather->context, size))
				status = STATUS_BUSY;
			else if (!(status = extents_read(gather->batch->store, text_str(&extents),
			                                 gather->piece, size)))
				status = ingest_bytes(&gather->ingest,
				                      (struct str){gather->piece, size});
		}
	}
	text_free(&extents);
	return status ? status : ingest_finish(&gather->ingest, &(struct ingest_summary){0});
}

/* Chunks that were not copied go with the old blob. */
static enum status move_chunks(struct index_txn *txn, const struct gather *gather)
{
	uint64_t bucket_id = gather->batch->bucket.id;
	struct str prefix = SHRINK_ROW(SHRINK_ROW_CHUNK_IN_BLOB, gather->blob_id, bucket_id);
	struct text hashes = {0}, old = {0}, moved = {0};
	struct index_row row;
	enum status status = shrink_rows_seek(txn, prefix, prefix, &row);
	for (; !status; status = shrink_rows_next(txn, prefix, &row))
		if (row.key.size == prefix.size + chunk_hash_size)
			text_append(&hashes, str_skip(row.key, prefix.size));
	status = STATUS_OK;
	for (size_t at = 0; !status && at < hashes.size; at += chunk_hash_size) {
		if (chunk_rows_get(txn, bucket_id, hashes.data + at, &old))
			continue;
		moves_translate(&gather->moves, text_str(&old), &moved);
		status = chunk_rows_put(txn, bucket_id, hashes.data + at, text_str(&moved));
	}
	text_free(&hashes);
	text_free(&old);
	text_free(&moved);
	return status;
}

/* Until the holders have it, the copy belongs to a manifest that is pinned garbage. */
static enum status claim_copy(struct index_txn *txn, void *argument)
{
	const struct gather *gather = argument;
	enum status status = ingest_claim_manifest(&gather->ingest, txn);
	if (status || (status = tables_list_id(txn, TABLE_GARBAGE, gather->ingest.write_id)))
		return status;
	return move_chunks(txn, gather);
}

static yields enum status copy_blob(struct gather *gather)
{
	struct store *store = gather->batch->store;
	struct write_request request = {{&gather->batch->bucket, STR("-")},
	                                TICKET_BACKGROUND,
	                                gather->used_bytes,
	                                .gathered = true};
	size_t move_count = gather->moves.count;
	enum status status = ingest_begin(&gather->ingest, store, &request);
	if (!status && !(status = copy_ranges(gather))) {
		moves_add(&gather->moves, ITEMS(gather->ranges, struct extent),
		          ITEM_COUNT(gather->ranges, struct extent),
		          text_str(&gather->ingest.extents));
		pins_add(&store->pins, &gather->pins[gather->pin_count++], gather->ingest.write_id);
		status = index_commit(store->index, claim_copy, gather);
	}
	ingest_end(&gather->ingest, !status);
	gather->copied_bytes += gather->used_bytes;
	telemetry_add(COUNTER_GATHERED_BYTES, status ? 0 : gather->used_bytes);
	if (status)
		gather->moves.count = move_count;
	/* A blob that is damaged, or gone by now, stays as it is. */
	return status == STATUS_DAMAGED ? STATUS_OK : status;
}

static yields enum status move_holder(struct gather *gather, uint64_t manifest_id)
{
	struct redraft draft;
	struct text old = {0}, moved = {0};
	enum status status = redraft_open(&draft, gather->batch, manifest_id, 0);
	while (!status && draft.offset < draft.object.info.size &&
	       !(status = redraft_locate(&draft, draft.offset, draft.part_end - draft.offset,
	                                 &old))) {
		moves_translate(&gather->moves, text_str(&old), &moved);
		status = redraft_append(&draft, text_str(&moved),
		                        !str_equal(text_str(&old), text_str(&moved)));
	}
	enum status closed = redraft_close(&draft);
	text_free(&old);
	text_free(&moved);
	return end_of_rows(status) && status != STATUS_DAMAGED ? status : closed;
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
	return (x > y) - (x < y);
}

static yields enum status move_holders(struct gather *gather)
{
	uint64_t *ids = ITEMS(gather->holders, uint64_t);
	size_t count = gather->moves.count ? ITEM_COUNT(gather->holders, uint64_t) : 0;
	enum status status = STATUS_OK;
	if (count)
		qsort(ids, count, sizeof(*ids), compare_ids);
	for (size_t i = 0; !status && i < count; i++)
		if (!i || ids[i] != ids[i - 1])
			status = move_holder(gather, ids[i]);
	enum status committed = shrink_batch_commit(gather->batch);
	return status ? status : committed;
}

/* A blob that has lost another holder since its survey stays listed. */
static enum status unlist_seen(struct index_txn *txn, void *argument)
{
	const struct gather *gather = argument;
	const struct sighting *seen = ITEMS(gather->seen, struct sighting);
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < ITEM_COUNT(gather->seen, struct sighting); i++)
		if (references_of(txn, seen[i].blob_id) == seen[i].references)
			status = shrink_rows_delete(
				txn, SHRINK_ROW(SHRINK_ROW_THINNED, seen[i].blob_id));
	return status;
}

static bool round_has_room(const struct gather *gather)
{
	return ITEM_COUNT(gather->seen, struct sighting) < round_blobs_max &&
	       gather->copied_bytes <= gather->bytes_max && gather->moves.count < round_rows_max &&
	       ITEM_COUNT(gather->holders, uint64_t) < round_rows_max;
}

/* What was copied before a failure is still put to use. STATUS_NOT_FOUND after the last round. */
static yields enum status run_round(struct gather *gather)
{
	struct store *store = gather->batch->store;
	enum status status = STATUS_OK;
	gather->moves.count = gather->holders.size = gather->seen.size = gather->copied_bytes = 0;
	gather->bytes_max = min_u64(ROUND_BYTES_MAX, store_measure(store).free_bytes / 4);
	while (!status && round_has_room(gather) &&
	       !(status = store_read(store, survey_next, gather))) {
		if (!gather->used_bytes || !(status = copy_blob(gather)))
			push(&gather->seen, &(struct sighting){gather->blob_id, gather->references},
			     sizeof(struct sighting));
	}
	enum status moved = move_holders(gather);
	if (!moved && gather->seen.size)
		moved = index_commit(store->index, unlist_seen, gather);
	while (gather->pin_count)
		pins_remove(&store->pins, &gather->pins[--gather->pin_count]);
	return moved ? moved : status;
}

/* A blob is thinned only once the manifests that were replaced have let go of it. */
static yields void collect_garbage(struct store *store)
{
	struct upkeep upkeep = {store};
	for (size_t i = 0; i < garbage_slices_max && upkeep_collect_garbage(&upkeep); i++)
		;
	store_wake_upkeep(store);
}

yields enum status gather_run(struct shrink_batch *batch, enum shrink_row_kind list,
                              bool (*proceed)(void *context, uint64_t read_bytes), void *context)
{
	struct gather *gather = must_calloc(1, sizeof(*gather));
	*gather = (struct gather){batch,   proceed,
	                          context, must_realloc(NULL, piece_size),
	                          list,    .end_blob_id = batch->store->ledger.next_id};
	enum status status = STATUS_OK;
	while (!status && proceed(context, 0)) {
		collect_garbage(batch->store);
		status = run_round(gather);
	}
	if (gather->moves.count)
		collect_garbage(batch->store);
	text_free(&gather->ranges);
	free(gather->moves.items);
	text_free(&gather->holders);
	text_free(&gather->seen);
	free(gather->piece);
	free(gather);
	return end_of_rows(status);
}
