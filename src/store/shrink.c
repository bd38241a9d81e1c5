#include "store/shrink.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/chunk_rows.h"
#include "store/compress.h"
#include "store/dedup.h"
#include "store/gather.h"
#include "store/keys.h"

enum {
	rows_per_slice = 1024,
	attempts_max = 8,
};

struct shrinker {
	struct store *store;
	struct shrink_batch batch;
	struct shrink_order *order;
	char bucket_name[store_bucket_name_size_max];
	uint64_t began_ms;
	uint64_t task_end; /* what the tally's done bytes come to with the object at hand */
	bool stopped, more;
	bool task_is_void; /* its object has lost its keys, or its setting was turned off */

	/* A pass over the queue. */
	enum shrink_means means;
	uint64_t next_id, end_id;
	struct shrink_entry entry; /* of the object at hand */
	struct text key;
	uint64_t manifest_id;
};

struct shrinker *shrinker_create(struct store *store)
{
	struct shrinker *shrinker = must_calloc(1, sizeof(*shrinker));
	shrinker->store = shrinker->batch.store = store;
	return shrinker;
}

void shrinker_destroy(struct shrinker *shrinker)
{
	text_free(&shrinker->key);
	free(shrinker);
}

static bool proceed(void *context, uint64_t read_bytes)
{
	struct shrinker *shrinker = context;
	struct shrink_order *order = shrinker->order;
	struct shrink_tally *tally = &order->tally;
	tally->done_bytes = max_u64(tally->done_bytes,
	                            min_u64(tally->done_bytes + read_bytes, shrinker->task_end));
	tally->total_bytes = max_u64(tally->total_bytes, tally->done_bytes);
	shrinker->stopped |= !order->proceed(order->context, read_bytes);
	return !shrinker->stopped;
}

static enum status check_task(struct index_txn *txn, void *argument)
{
	const struct shrinker *shrinker = argument;
	uint64_t id = shrinker->order->bucket_id;
	struct shrink_state state;
	bool wanted = !shrink_rows_get_state(txn, id, &state) && (state.means & shrinker->means) &&
	              shrink_rows_exist(txn, SHRINK_ROW(SHRINK_ROW_KEY, id, shrinker->manifest_id));
	return wanted ? STATUS_OK : STATUS_NOT_FOUND;
}

/* A large object can take hours, and its pin would keep its space that long after a delete. */
static bool proceed_with_task(void *context, uint64_t read_bytes)
{
	struct shrinker *shrinker = context;
	if (!proceed(shrinker, read_bytes))
		return false;
	shrinker->task_is_void =
		store_read(shrinker->store, check_task, shrinker) == STATUS_NOT_FOUND;
	return !shrinker->task_is_void;
}

/* A time to come was taken before the clock went back. */
static bool is_of_age(const struct shrink_entry *entry, uint64_t age_ms, uint64_t at_ms)
{
	return entry->queued_ms + age_ms <= at_ms || entry->queued_ms > clock_wall_ms();
}

static bool bucket_is_gone(struct index_txn *txn, uint64_t bucket_id)
{
	return tables_get_usage(txn, bucket_id, &(struct bucket_usage){0}) == STATUS_NO_BUCKET;
}

struct search {
	uint64_t age_ms, bucket_id;
};

static bool has_work(struct index_txn *txn, const struct search *search)
{
	struct shrink_state state;
	if (shrink_rows_get_state(txn, search->bucket_id, &state))
		return false;
	if (state.unlisted || bucket_is_gone(txn, search->bucket_id) ||
	    gather_has_work(txn, search->bucket_id))
		return true;
	struct str queue = SHRINK_ROW(SHRINK_ROW_QUEUE, search->bucket_id);
	struct index_row row;
	struct shrink_entry entry;
	return state.means && !shrink_rows_seek(txn, queue, queue, &row) &&
	       !shrink_entry_decode(row.value, &entry) &&
	       is_of_age(&entry, search->age_ms, clock_wall_ms());
}

static enum status find_work(struct index_txn *txn, void *argument)
{
	struct search *search = argument;
	for (;;) {
		struct index_row row;
		enum status status =
			shrink_rows_seek(txn, SHRINK_KIND(SHRINK_ROW_STATE),
		                         SHRINK_ROW(SHRINK_ROW_STATE, search->bucket_id + 1), &row);
		if (status && status != STATUS_DAMAGED)
			return status;
		search->bucket_id = max_u64(shrink_key_number(row.key, 0), search->bucket_id + 1);
		if (has_work(txn, search))
			return STATUS_OK;
	}
}

bool shrinker_find_work(struct shrinker *shrinker, uint64_t age_ms, uint64_t *bucket_id)
{
	struct search search = {age_ms, *bucket_id};
	bool found = !store_read(shrinker->store, find_work, &search);
	*bucket_id = search.bucket_id;
	return found;
}

static enum status load_bucket(struct index_txn *txn, void *argument)
{
	struct shrinker *shrinker = argument;
	struct shrink_state state;
	uint64_t id = shrinker->order->bucket_id;
	enum status status = shrink_rows_get_state(txn, id, &state);
	if (status)
		return status;
	memcpy(shrinker->bucket_name, state.bucket.data, state.bucket.size);
	shrinker->batch.bucket = (struct bucket){id, {shrinker->bucket_name, state.bucket.size}};
	shrinker->more = state.unlisted;
	return bucket_is_gone(txn, id) ? STATUS_NO_BUCKET : STATUS_OK;
}

/* The chunks of a deleted bucket outlive it where another bucket holds their blobs. */
static enum status purge_slice(struct index_txn *txn, void *argument)
{
	struct shrinker *shrinker = argument;
	uint64_t id = shrinker->order->bucket_id;
	struct str prefix = SHRINK_ROW(SHRINK_ROW_CHUNK, id);
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < rows_per_slice; i++) {
		struct index_row row;
		char hash[chunk_hash_size];
		if ((status = shrink_rows_seek(txn, prefix, prefix, &row)))
			break;
		wire_get_bytes(&(struct wire){str_skip(row.key, prefix.size)}, hash, sizeof(hash));
		status = chunk_rows_put(txn, id, hash, STR(""));
	}
	shrinker->more = !status;
	return status == STATUS_NOT_FOUND
	               ? shrink_rows_delete(txn, SHRINK_ROW(SHRINK_ROW_STATE, id))
	               : status;
}

static enum status enlist(struct index_txn *txn, struct object_name name, struct str record,
                          unsigned means)
{
	struct object_record object;
	struct shrink_entry entry;
	if (object_decode(record, &object) || !shrink_is_worthwhile(&object))
		return STATUS_OK;
	uint64_t bucket_id = name.bucket->id, id = object.manifest_id;
	enum status status = shrink_rows_get_entry(txn, bucket_id, id, &entry);
	entry = (struct shrink_entry){entry.means | means, object.info.size, clock_wall_ms()};
	if (status || (status = shrink_rows_add_key(txn, name, id)))
		return status;
	return shrink_rows_put_entry(txn, bucket_id, id, &entry);
}

/* Queues the objects that were there before a setting was turned on. */
static enum status enlist_slice(struct index_txn *txn, void *argument)
{
	struct shrinker *shrinker = argument;
	const struct bucket *bucket = &shrinker->batch.bucket;
	struct shrink_state state;
	enum status status = shrink_rows_get_state(txn, bucket->id, &state);
	shrinker->more = false;
	if (status || !state.unlisted || (status = index_check_room(txn)))
		return status;
	struct names_cursor cursor = {txn, objects_space(bucket)};
	status = names_seek(&cursor, state.from);
	for (size_t i = 0; (!status || status == STATUS_DAMAGED) && i < rows_per_slice; i++) {
		if (!status && (status = enlist(txn, (struct object_name){bucket, cursor.name},
		                                cursor.record, state.unlisted)))
			return status;
		status = names_next(&cursor);
	}
	if (status == STATUS_IO_ERROR)
		return status;
	shrinker->more = status != STATUS_NOT_FOUND;
	state.bucket = bucket->name;
	state.unlisted = shrinker->more ? state.unlisted : 0;
	state.from = shrinker->more ? cursor.name : STR("");
	return shrink_rows_put_state(txn, bucket->id, &state);
}

static yields enum status commit_slices(struct shrinker *shrinker, index_change *slice)
{
	enum status status = STATUS_OK;
	while (!status && shrinker->more)
		status = proceed(shrinker, 0)
		                 ? index_commit(shrinker->store->index, slice, shrinker)
		                 : STATUS_BUSY;
	return status;
}

static bool find_key(struct index_txn *txn, struct shrinker *shrinker, uint64_t manifest_id)
{
	struct str prefix = SHRINK_ROW(SHRINK_ROW_KEY, shrinker->order->bucket_id, manifest_id),
		   key;
	struct index_row row;
	for (enum status status = shrink_rows_seek(txn, prefix, prefix, &row); !status;
	     status = shrink_rows_next(txn, prefix, &row)) {
		if (shrink_name_decode(row.value, &key) ||
		    !str_starts_with(key, shrinker->order->prefix))
			continue;
		shrinker->key.size = 0;
		text_append(&shrinker->key, key);
		return true;
	}
	return false;
}

/* The pass that compresses comes last, and also clears entries whose setting was turned off. */
static bool is_for_pass(const struct shrinker *shrinker)
{
	bool needs_dedup = shrinker->entry.means & SHRINK_DEDUP;
	return shrinker->means == SHRINK_ALL || needs_dedup == (shrinker->means == SHRINK_DEDUP);
}

/* Leaves `manifest_id` 0 if this slice has nothing for the pass. STATUS_NOT_FOUND at its end. */
static enum status find_task(struct index_txn *txn, void *argument)
{
	struct shrinker *shrinker = argument;
	const struct shrink_order *order = shrinker->order;
	struct shrink_state state;
	enum status status = shrink_rows_get_state(txn, order->bucket_id, &state);
	shrinker->manifest_id = 0;
	if (status || !state.means)
		return status ? status : STATUS_NOT_FOUND;
	for (size_t i = 0; i < rows_per_slice && !shrinker->manifest_id; i++) {
		struct index_row row;
		status = shrink_rows_seek(
			txn, SHRINK_ROW(SHRINK_ROW_QUEUE, order->bucket_id),
			SHRINK_ROW(SHRINK_ROW_QUEUE, order->bucket_id, shrinker->next_id), &row);
		if (status && status != STATUS_DAMAGED)
			return status;
		uint64_t id = max_u64(shrink_key_number(row.key, 1), shrinker->next_id);
		if (id >= shrinker->end_id)
			return STATUS_NOT_FOUND;
		shrinker->next_id = id + 1;
		if (status || shrink_entry_decode(row.value, &shrinker->entry))
			continue;
		shrinker->entry.means &= state.means;
		if (is_for_pass(shrinker) &&
		    is_of_age(&shrinker->entry, order->age_ms, shrinker->began_ms) &&
		    find_key(txn, shrinker, id))
			shrinker->manifest_id = id;
	}
	return STATUS_OK;
}

typedef yields enum status task_function(struct shrinker *shrinker, void *worker);

static enum status count_task(struct shrinker *shrinker, void *worker)
{
	(void)worker;
	shrinker->order->tally.total_bytes +=
		shrinker->entry.size *
		(shrinker->entry.means == SHRINK_ALL ? 2 : !!shrinker->entry.means);
	return STATUS_OK;
}

/* Damage does not pass, so its object leaves the queue. */
static yields enum status end_task(struct shrinker *shrinker, enum status status, unsigned means)
{
	struct shrink_tally *tally = &shrinker->order->tally;
	tally->done_bytes = shrinker->task_end;
	tally->damaged_objects += status == STATUS_DAMAGED;
	if (status == STATUS_BUSY && shrinker->task_is_void)
		return STATUS_OK;
	if (status && status != STATUS_DAMAGED)
		return end_of_rows(status);
	return shrink_batch_add(
		&shrinker->batch,
		&(struct edit){EDIT_DONE, status ? SHRINK_ALL : means, shrinker->manifest_id});
}

static yields enum status dedup_task(struct shrinker *shrinker, void *dedup)
{
	shrinker->task_end += shrinker->entry.size;
	return end_task(shrinker, dedup_run(dedup, shrinker->manifest_id), SHRINK_DEDUP);
}

static yields enum status compress_task(struct shrinker *shrinker, void *compressor)
{
	struct object_name name = {&shrinker->batch.bucket, text_str(&shrinker->key)};
	if (!shrinker->entry.means)
		return end_task(shrinker, STATUS_OK, SHRINK_ALL);
	shrinker->task_end += shrinker->entry.size;
	return end_task(shrinker, compressor_run(compressor, name, &(uint64_t){0}), SHRINK_ALL);
}

/* Manifests that are made while it runs are left to the next pass, so that it ends. */
static yields enum status run_pass(struct shrinker *shrinker, enum shrink_means means,
                                   task_function *work, void *worker)
{
	shrinker->means = means;
	shrinker->next_id = 0;
	shrinker->end_id = shrinker->store->ledger.next_id;
	enum status status = STATUS_OK, failure = STATUS_OK;
	while (proceed(shrinker, 0) &&
	       !(status = store_read(shrinker->store, find_task, shrinker))) {
		shrinker->task_is_void = false;
		status = shrinker->manifest_id ? work(shrinker, worker) : STATUS_OK;
		failure = failure ? failure : status;
		if (status == STATUS_NO_SPACE)
			break;
	}
	enum status committed = shrink_batch_commit(&shrinker->batch);
	failure = failure ? failure : end_of_rows(status);
	return failure ? failure : committed;
}

static yields enum status run_passes(struct shrinker *shrinker)
{
	struct shrink_tally *tally = &shrinker->order->tally;
	shrinker->task_end = tally->total_bytes = tally->done_bytes;
	enum status results[4];
	results[0] = run_pass(shrinker, SHRINK_ALL, count_task, NULL);

	struct dedup *dedup = dedup_create(&shrinker->batch, proceed_with_task, shrinker);
	results[1] = run_pass(shrinker, SHRINK_DEDUP, dedup_task, dedup);
	dedup_destroy(dedup);
	results[2] = gather_run(&shrinker->batch, SHRINK_ROW_THINNED, proceed, shrinker);
	if (!results[2] && shrinker->order->thorough)
		results[2] = gather_run(&shrinker->batch, SHRINK_ROW_HOLDER, proceed, shrinker);

	struct compressor *compressor =
		compressor_create(shrinker->store, proceed_with_task, shrinker);
	results[3] = run_pass(shrinker, SHRINK_COMPRESS, compress_task, compressor);
	compressor_destroy(compressor);
	for (size_t i = 0; i < COUNT_OF(results); i++)
		if (results[i] || shrinker->stopped)
			return shrinker->stopped ? STATUS_BUSY : results[i];
	return STATUS_OK;
}

yields enum status shrinker_run(struct shrinker *shrinker, struct shrink_order *order)
{
	shrinker->order = order;
	shrinker->stopped = false;
	shrinker->task_end = 0;
	enum status status = store_read(shrinker->store, load_bucket, shrinker);
	if (status == STATUS_NO_BUCKET) {
		shrinker->more = true;
		return (status = commit_slices(shrinker, purge_slice)) ? status : STATUS_NO_BUCKET;
	}
	if (status || (status = commit_slices(shrinker, enlist_slice)))
		return end_of_rows(status);
	shrinker->began_ms = clock_wall_ms();
	/* Later attempts take no newer objects, so clients that go on writing cannot foil them all.
	 */
	status = STATUS_CHANGED;
	for (unsigned attempt = 0; status == STATUS_CHANGED && attempt < attempts_max; attempt++)
		status = run_passes(shrinker);
	return status;
}
