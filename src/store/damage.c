#include "store/damage.h"

#include "base/clock.h"
#include "base/pairs.h"
#include "store/internal.h"
#include "store/keys.h"
#include "store/upkeep.h"

enum {
	damage_version = 1,
	inbox_size_max = 256 * 1024,
	row_key_size = 16
};

/* Copies of an object share its manifest, so the key has a hash of the name as well. */
static struct str row_key_of(char key[row_key_size], struct object_name name, uint64_t manifest_id)
{
	wire_store(key, manifest_id, 8);
	wire_store(key + 8, crc_update(CRC_64NVME, name.bucket->id, name.key.data, name.key.size),
	           8);
	return (struct str){key, row_key_size};
}

static enum status find_row(struct index_txn *txn, void *argument)
{
	struct str value;
	return index_get(txn, TABLE_DAMAGE, *(const struct str *)argument, &value);
}

void damage_note(struct store *store, struct object_name name, uint64_t manifest_id, bool damaged)
{
	char bytes[row_key_size];
	struct str key = row_key_of(bytes, name, manifest_id);
	if (damaged == !store_read(store, find_row, &key))
		return;
	struct text record = {0};
	if (damaged) {
		wire_put(&record, damage_version, 1);
		wire_put(&record, clock_wall_ms(), 8);
		wire_put_str(&record, name.bucket->name, 1);
		wire_put_str(&record, name.key, 2);
	}
	struct damage_inbox *inbox = &store->damage;
	pthread_mutex_lock(&inbox->lock);
	if (inbox->rows.size < inbox_size_max)
		pairs_append(&inbox->rows, key, text_str(&record));
	pthread_mutex_unlock(&inbox->lock);
	text_free(&record);
	store_wake_upkeep(store);
}

/* True if the row can be read, and its object is still under that key. */
static bool still_applies(struct index_txn *txn, const struct index_row *row,
                          struct damage_report *report)
{
	struct wire in = {row->value};
	in.failed |= wire_get(&in, 1) != damage_version;
	report->found_ms = wire_get(&in, 8);
	report->bucket = wire_get_str(&in, 1);
	report->key = wire_get_str(&in, 2);
	struct str bytes;
	struct bucket bucket;
	struct object_record object;
	if (in.failed || row->key.size != row_key_size ||
	    index_get(txn, TABLE_BUCKETS, report->bucket, &bytes) || bucket_decode(bytes, &bucket))
		return false;
	enum status status =
		keys_get_object(txn, (struct object_name){&bucket, report->key}, &object);
	return status == STATUS_DAMAGED ||
	       (!status && object.manifest_id == wire_load(row->key.data, 8));
}

static enum status apply_rows(struct index_txn *txn, void *argument)
{
	struct str rows = text_str(argument), key, value;
	enum status status = STATUS_OK;
	while (!status && pairs_next(&rows, &key, &value)) {
		if (!value.size)
			status = end_of_rows(index_delete(txn, TABLE_DAMAGE, key));
		else if (index_count(txn, TABLE_DAMAGE) < damaged_objects_max)
			status = index_put(txn, TABLE_DAMAGE, key, value);
	}
	return status;
}

static enum status list_stale_rows(struct index_txn *txn, void *argument)
{
	struct index_row row;
	struct damage_report report;
	for (index_seek(txn, TABLE_DAMAGE, STR(""), &row); row.key.size;
	     index_next(txn, TABLE_DAMAGE, &row))
		if (!still_applies(txn, &row, &report))
			pairs_append(argument, row.key, STR(""));
	return STATUS_OK;
}

/* Also drops the rows of objects that have been deleted or replaced. */
static yields void save_inbox(struct store *store)
{
	/* Held through the commit, so that a report waits for findings that are on their way. */
	mutex_lock(&store->damage.saving);
	struct text rows = {0};
	struct damage_inbox *inbox = &store->damage;
	pthread_mutex_lock(&inbox->lock);
	struct text noted = inbox->rows;
	inbox->rows = (struct text){0};
	pthread_mutex_unlock(&inbox->lock);
	if (noted.size && !store_read(store, list_stale_rows, &rows)) {
		text_append(&rows, text_str(&noted));
		index_commit(store->index, apply_rows, &rows);
	}
	text_free(&noted);
	text_free(&rows);
	mutex_unlock(&store->damage.saving);
}

yields void upkeep_save_damage(struct upkeep *upkeep)
{
	save_inbox(upkeep->store);
}

yields enum status store_report_damage(struct store *store, struct arena *arena,
                                       struct damage_report *reports, size_t capacity,
                                       size_t *total)
{
	save_inbox(store);
	struct index_txn *txn;
	*total = 0;
	enum status status = index_read_begin(store->index, &txn);
	if (status)
		return status;
	struct index_row row;
	struct damage_report report;
	for (index_seek(txn, TABLE_DAMAGE, STR(""), &row); row.key.size;
	     index_next(txn, TABLE_DAMAGE, &row))
		if (still_applies(txn, &row, &report) && (*total)++ < capacity)
			reports[*total - 1] = (struct damage_report){
				arena_copy(arena, report.bucket), arena_copy(arena, report.key),
				report.found_ms};
	index_read_end(txn);
	return STATUS_OK;
}
