#include "store/tracking.h"

#include "base/clock.h"

void backlog_add_cached(struct backlog *backlog, uint64_t bytes, bool pinned)
{
	backlog->cached_bytes += bytes;
	backlog->pinned_bytes += pinned ? bytes : 0;
}

void backlog_remove_cached(struct backlog *backlog, uint64_t bytes, bool pinned)
{
	backlog->cached_bytes = less_u64(backlog->cached_bytes, bytes);
	backlog->pinned_bytes = less_u64(backlog->pinned_bytes, pinned ? bytes : 0);
}

/* A key that waits already keeps its place, so a stream of overwrites cannot put its drain off. */
static enum status tracking_enqueue(struct index_txn *txn, struct backlog *backlog,
                                    struct object_name name, bool tombstone, uint64_t size)
{
	struct pending pending;
	uint64_t generation;
	enum status found = tier_rows_get_pending(txn, name, &pending);
	enum status status =
		found == STATUS_IO_ERROR ? found : tier_rows_next_sequence(txn, &generation);
	if (status)
		return status;
	if (found) {
		pending = (struct pending){.position = generation, .since_ms = clock_wall_ms()};
		backlog->pending_keys += found == STATUS_NOT_FOUND;
		struct text record = {0};
		queue_entry_encode(&record, name.key);
		status = tables_put(txn, TABLE_TIER, TIER_ROW(key_of_queue_entry(name, generation)),
		                    &record);
	}
	backlog->dirty_bytes = less_u64(backlog->dirty_bytes, pending.size);
	backlog->dirty_bytes += size;
	pending.tombstone = tombstone;
	pending.cleared = false;
	pending.generation = generation;
	pending.size = size;
	return status ? status : tier_rows_put_pending(txn, name, &pending);
}

enum status tracking_dequeue(struct index_txn *txn, struct backlog *backlog,
                             struct object_name name)
{
	struct pending pending;
	enum status status = tier_rows_get_pending(txn, name, &pending);
	if (status && status != STATUS_DAMAGED)
		return end_of_rows(status);
	backlog->pending_keys = less_u64(backlog->pending_keys, 1);
	if (!status) {
		backlog->dirty_bytes = less_u64(backlog->dirty_bytes, pending.size);
		if ((status = tier_rows_delete(txn, key_of_queue_entry(name, pending.position))))
			return status;
	}
	return names_delete(txn, pending_space(name.bucket), name.key);
}

enum status tracking_add_copy(struct index_txn *txn, struct backlog *backlog,
                              struct object_name name, uint64_t size, struct tier_mark *mark)
{
	backlog_add_cached(backlog, size, mark->pinned);
	enum status status = tier_rows_next_sequence(txn, &mark->sequence);
	if (status || mark->pinned)
		return status;
	return tier_rows_put_resident(txn, &(struct resident){mark->fetched, mark->sequence,
	                                                      name.bucket->id, name.key, size});
}

enum status tracking_remove_copy(struct index_txn *txn, struct backlog *backlog, uint64_t size,
                                 const struct tier_mark *mark)
{
	backlog_remove_cached(backlog, size, mark->pinned);
	return tier_rows_delete(txn, key_of_resident(mark->fetched, mark->sequence));
}

enum status tracking_drop_stub(struct index_txn *txn, struct backlog *backlog,
                               struct object_name name, bool *pinned)
{
	struct stub stub;
	enum status status = tier_rows_get_stub(txn, name, &stub);
	if (status && status != STATUS_DAMAGED)
		return end_of_rows(status);
	if (!status) {
		*pinned |= stub.object.mark.pinned;
		backlog_remove_cached(backlog, stub.held_bytes, stub.object.mark.pinned);
		status = index_put(txn, TABLE_TIER,
		                   TIER_ROW(tier_key_of(TIER_ROW_DROPPED, stub.object.manifest_id)),
		                   STR(""));
		if (status)
			return status;
	}
	return names_delete(txn, stubs_space(name.bucket), name.key);
}

enum status tracking_replace(struct index_txn *txn, struct backlog *backlog,
                             const struct key_state *state, struct object_record *object,
                             bool drained)
{
	struct object_name name = state->name;
	bool pinned = state->mark.pinned;
	enum status status = STATUS_OK;
	if (state->mark.clean)
		status = tracking_remove_copy(txn, backlog, state->size, &state->mark);
	else if (!state->occupied)
		status = tracking_drop_stub(txn, backlog, name, &pinned);
	if (status)
		return status;

	if (object && !drained)
		object->mark = (struct tier_mark){0};
	if (object && backlog->epoch)
		object->mark.pinned |= pinned;
	if (!drained && backlog->epoch)
		return tracking_enqueue(txn, backlog, name, !object,
		                        object ? object->info.size : 0);
	status = tracking_dequeue(txn, backlog, name);
	if (status || !object || !drained)
		return status;
	return tracking_add_copy(txn, backlog, name, object->info.size, &object->mark);
}
