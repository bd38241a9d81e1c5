/*
 * Compaction copies a sparse pack's live records to another pack, syncs that, and only then points
 * their blobs there. A pack goes when its count of live bytes is zero, never because a scan found
 * nothing. Records move as they are: a damaged block stays detectably damaged.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "disk/pack_scan.h"
#include "store/content.h"
#include "store/internal.h"
#include "store/upkeep.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	run_bytes_max = 2 * 1024 * 1024,
	run_blobs_max = 1024,
	packs_per_slice = 1024,
	/* A pack that is still being filled is sealed once this much of it, and half, has died. */
	open_pack_waste_bytes = 1024 * 1024,
	/* Low enough that padding alone never makes compaction's own output worth compacting. */
	full_drive_percent = 95,
	wasteful_percent = 80,
	full_drive_ms = 60 * 1000,
};

struct move {
	uint64_t blob_id;
	uint32_t from, to; /* of the record: in the old pack, and in the run */
};

/* Records on their way out of one pack. */
struct run {
	struct store *store;
	struct file_name source;
	struct pack_append append;
	struct move moves[run_blobs_max];
	size_t count;
};

/* STATUS_NOT_FOUND unless the blob lives at that record. */
static enum status find_at(struct index_txn *txn, const struct run *run, const struct move *move,
                           struct blob_record *blob)
{
	enum status status = tables_get_blob(txn, move->blob_id, blob);
	if (status)
		return status == STATUS_DAMAGED ? STATUS_NOT_FOUND : status;
	return blob->place.file.id == run->source.id &&
	                       blob->place.offset == move->from + pack_head_size
	               ? STATUS_OK
	               : STATUS_NOT_FOUND;
}

static enum status check_next_is_live(struct index_txn *txn, void *argument)
{
	struct run *run = argument;
	struct blob_record blob;
	return find_at(txn, run, &run->moves[run->count], &blob);
}

static enum status repoint(struct index_txn *txn, void *argument)
{
	struct run *run = argument;
	for (size_t i = 0; i < run->count; i++) {
		const struct move *move = &run->moves[i];
		struct blob_record blob;
		enum status status = find_at(txn, run, move, &blob);
		if (status == STATUS_NOT_FOUND)
			continue;
		if (status)
			return status;
		struct place old = blob.place;
		blob.place.file = run->append.file;
		blob.place.offset = (uint32_t)(run->append.offset + move->to + pack_head_size);
		if ((status = tables_put_blob(txn, move->blob_id, &blob)) ||
		    (status = content_claim_place(txn, &blob.place, run->append.file_bytes)) ||
		    (status = content_release_place(txn, &old)))
			return status;
	}
	return STATUS_OK;
}

static yields enum status flush_run(struct run *run)
{
	if (!run->count)
		return STATUS_OK;
	struct packer *packer = run->store->drives[run->source.drive].compactor;
	enum status status = packer_append(packer, &run->append);
	if (!status) {
		status = index_commit(run->store->index, repoint, run);
		packer_release(packer, run->append.pack);
		telemetry_add(COUNTER_COMPACTED_BYTES, run->append.size);
	}
	run->count = run->append.size = 0;
	return status;
}

static yields enum status add_record(struct run *run, const struct scanned_record *record)
{
	enum status status = STATUS_OK;
	if (run->count == run_blobs_max || run->append.size + record->bytes.size > run_bytes_max)
		status = flush_run(run);
	run->moves[run->count] = (struct move){record->descriptor.blob_id, (uint32_t)record->offset,
	                                       (uint32_t)run->append.size};
	if (status || (status = store_read(run->store, check_next_is_live, run)))
		return end_of_rows(status);
	memcpy(run->append.records + run->append.size, record->bytes.data, record->bytes.size);
	run->append.size += record->bytes.size;
	run->count++;
	return STATUS_OK;
}

static yields enum status move_live_blobs(struct store *store, struct file_name name)
{
	struct drive *drive = store->drives[name.drive].drive;
	struct open_file *file;
	enum status status = open_files_get(store->open_files, drive, name, &file);
	if (status)
		return end_of_rows(status);
	struct run *run = must_calloc(1, sizeof(*run));
	run->store = store;
	run->source = name;
	run->append.records = must_allocate_aligned(disk_alignment, run_bytes_max);
	run->append.ticket = TICKET_BACKGROUND;

	struct pack_scan scan = {drive, name, file->file, TICKET_BACKGROUND};
	struct scanned_record record;
	for (status = pack_scan_begin(&scan); !status && pack_scan_next(&scan, &record);)
		status = add_record(run, &record);
	if (!status)
		status = flush_run(run);
	pack_scan_end(&scan);
	open_files_put(store->open_files, file);
	free(run->append.records);
	free(run);
	return status;
}

struct choice {
	struct upkeep *upkeep;
	uint64_t id; /* 0 if this slice found none */
	struct pack_record pack;
	bool more;
};

static bool is_in_use(struct store *store, uint16_t drive, uint64_t id)
{
	return packer_uses(store->drives[drive].packer, id) ||
	       packer_uses(store->drives[drive].compactor, id);
}

static bool is_stuck(const struct upkeep *upkeep, uint64_t id)
{
	for (size_t i = 0; i < COUNT_OF(upkeep->stuck_packs); i++)
		if (upkeep->stuck_packs[i] == id)
			return true;
	return false;
}

/* On a drive that refuses writes a small gain is worth much copying, if the reserve can take it. */
static uint64_t threshold_percent(const struct store *store, const struct pack_record *pack)
{
	const struct drive *drive = store->drives[pack->drive].drive;
	bool fits = pack->live_bytes * 100 <= store->budget.pack_bytes_max * full_drive_percent;
	return fits && clock_was_within(drive->last_full_ms, full_drive_ms)
	               ? full_drive_percent
	               : max_u64(knob(KNOB_COMPACT_BELOW_PERCENT),
	                         store->packs_are_wasteful ? wasteful_percent : 0);
}

static bool is_worth_compacting(struct upkeep *upkeep, uint64_t id, const struct pack_record *pack)
{
	const struct drive *drive = upkeep->store->drives[pack->drive].drive;
	if (!drive || drive_is_faulty(drive) ||
	    (pack->live_bytes && upkeep->store->compaction_yields))
		return false;
	uint64_t percent = threshold_percent(upkeep->store, pack);
	if (pack->live_bytes * 100 >= pack->file_bytes * percent)
		return false;
	if (is_in_use(upkeep->store, pack->drive, id))
		return pack->live_bytes * 100 < pack->committed_bytes * percent &&
		       pack->committed_bytes - pack->live_bytes >= open_pack_waste_bytes;
	return !pack->live_bytes || !is_stuck(upkeep, id);
}

static enum status choose_pack(struct index_txn *txn, void *argument)
{
	struct choice *choice = argument;
	struct upkeep *upkeep = choice->upkeep;
	struct index_row row;
	enum status status = index_seek(txn, TABLE_PACKS, ROW(key_of_id(upkeep->pack_from)), &row);
	for (size_t seen = 0; row.key.size == 8 && seen < packs_per_slice && !choice->id; seen++) {
		uint64_t id = wire_load(row.key.data, 8);
		upkeep->pack_from = id + 1;
		if (!pack_decode(row.value, &choice->pack) &&
		    is_worth_compacting(upkeep, id, &choice->pack))
			choice->id = id;
		status = index_next(txn, TABLE_PACKS, &row);
	}
	choice->more = choice->id || row.key.size == 8;
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

static enum status retire(struct index_txn *txn, void *argument)
{
	return content_retire_pack(txn, *(const uint64_t *)argument);
}

static yields void compact_pack(struct upkeep *upkeep, struct file_name name, uint64_t live_bytes)
{
	struct store *store = upkeep->store;
	packer_seal(store->drives[name.drive].packer, name.id);
	packer_seal(store->drives[name.drive].compactor, name.id);
	if (is_in_use(store, name.drive, name.id))
		return; /* its last commits are under way, and will wake us */
	enum status status =
		live_bytes ? STATUS_NOT_EMPTY : index_commit(store->index, retire, &name.id);
	if (status == STATUS_NOT_EMPTY && !(status = move_live_blobs(store, name)))
		status = index_commit(store->index, retire, &name.id);
	if (status == STATUS_NOT_EMPTY) {
		log_error("pack %016" PRIx64 " is damaged and cannot be compacted", name.id);
		upkeep->stuck_packs[upkeep->stuck_count++ % COUNT_OF(upkeep->stuck_packs)] =
			name.id;
	}
}

struct trim {
	uint64_t pack_id, file_bytes;
};

static enum status record_trim(struct index_txn *txn, void *argument)
{
	const struct trim *trim = argument;
	struct pack_record pack;
	enum status status = tables_get_pack(txn, trim->pack_id, &pack);
	pack.file_bytes = trim->file_bytes;
	return status ? status : tables_put_pack(txn, trim->pack_id, &pack);
}

/* What a round has gained may lie in the tail of its last pack, where writers cannot use it. */
static yields void trim_compactors(struct store *store)
{
	struct trim trim;
	for (size_t i = 0; i < store->present_count; i++)
		if (packer_trim(store->drives[store->present[i]].compactor, &trim.pack_id,
		                &trim.file_bytes))
			index_commit(store->index, record_trim, &trim);
}

yields bool upkeep_compact(struct upkeep *upkeep)
{
	struct choice choice = {upkeep};
	if (store_read(upkeep->store, choose_pack, &choice) || !choice.more) {
		upkeep->pack_from = 0;
		trim_compactors(upkeep->store);
		return false;
	}
	if (choice.id)
		compact_pack(upkeep, (struct file_name){choice.id, choice.pack.drive, FILE_PACK},
		             choice.pack.live_bytes);
	return true;
}
