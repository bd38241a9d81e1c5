#include "tier/delivery.h"

#include "base/clock.h"
#include "tier/checkpoint_order.h"

enum {
	/* How long a change is kept from the backing store for readers of the version there. */
	reader_patience_ms = 20 * 1000
};

struct parcel {
	struct delivery *delivery;
	struct object_name name;
	struct pending pending;
	struct object_record object;
	struct arena arena;
	struct pin pin;
	bool pinned;
	uint64_t began_ms;
	enum turn turn;

	bool overtaken;
	uint64_t sequence; /* of the clean copy */
};

/* STATUS_NOT_FOUND if the queue's row is out of date. */
static enum status check_row(struct index_txn *txn, const struct parcel *parcel,
                             struct pending *pending)
{
	struct backlog backlog;
	enum status status = link_get_backlog(parcel->delivery->errand.link, txn, &backlog);
	if (status || (status = tier_rows_get_pending(txn, parcel->name, pending)))
		return status;
	return pending->position == parcel->delivery->position ? STATUS_OK : STATUS_NOT_FOUND;
}

static enum status pack(struct index_txn *txn, void *argument)
{
	struct parcel *parcel = argument;
	enum status status = check_row(txn, parcel, &parcel->pending);
	if (status)
		return status;
	parcel->turn =
		checkpoint_turn(txn, parcel->name, &parcel->pending, &parcel->delivery->awaited);
	status = keys_get_object(txn, parcel->name, &parcel->object);
	if (parcel->pending.tombstone)
		return status == STATUS_NOT_FOUND ? STATUS_OK : STATUS_DAMAGED;
	if (status)
		return must_exist(status);
	object_keep(&parcel->arena, &parcel->object);
	pins_add(&parcel->delivery->errand.link->tier->store->pins, &parcel->pin,
	         parcel->object.manifest_id);
	parcel->pinned = true;
	return STATUS_OK;
}

static enum status drop_stale_row(struct index_txn *txn, void *argument)
{
	struct parcel *parcel = argument;
	struct pending pending;
	enum status status = check_row(txn, parcel, &pending);
	return status == STATUS_NOT_FOUND
	               ? tier_rows_delete(
				 txn, key_of_queue_entry(parcel->name, parcel->delivery->position))
	               : status;
}

/*
 * The backing store now has the generation that was sent, so the key's place moves up to that. It
 * cannot go to the end: a flush that began since must still wait for it.
 */
static enum status requeue(struct index_txn *txn, struct parcel *parcel, struct pending *pending)
{
	struct text record = {0};
	enum status status =
		tier_rows_delete(txn, key_of_queue_entry(parcel->name, pending->position));
	pending->position = parcel->pending.generation;
	pending->since_ms = parcel->began_ms;
	if (status || (status = tier_rows_put_pending(txn, parcel->name, pending)))
		return status;
	queue_entry_encode(&record, parcel->name.key);
	return tables_put(txn, TABLE_TIER,
	                  TIER_ROW(key_of_queue_entry(parcel->name, pending->position)), &record);
}

static enum status mark_clean(struct index_txn *txn, struct parcel *parcel, struct backlog *backlog)
{
	struct object_record now, object = parcel->object;
	enum status status = must_exist(keys_get_object(txn, parcel->name, &now));
	if (status)
		return status;
	object.manifest_id = now.manifest_id; /* deduplication may have changed it */
	object.mark = parcel->delivery->sending.mark;
	object.mark.pinned = now.mark.pinned;
	status = tracking_add_copy(txn, backlog, parcel->name, object.info.size, &object.mark);
	parcel->sequence = object.mark.sequence;
	return status ? status : keys_put_object(txn, parcel->name, &object);
}

static enum status settle(struct index_txn *txn, void *argument)
{
	struct parcel *parcel = argument;
	struct pending pending;
	struct backlog backlog;
	parcel->sequence = 0;
	enum status status = check_row(txn, parcel, &pending);
	if (status)
		return status;
	parcel->overtaken = pending.generation != parcel->pending.generation;
	if (parcel->overtaken)
		return requeue(txn, parcel, &pending);
	if ((status = tier_rows_get_backlog(txn, parcel->name.bucket->id, &backlog)) ||
	    (status = tracking_dequeue(txn, &backlog, parcel->name)) ||
	    (!pending.tombstone && (status = mark_clean(txn, parcel, &backlog))))
		return status;
	return tier_rows_put_backlog(txn, parcel->name.bucket->id, &backlog);
}

static enum status note_failure(struct parcel *parcel, enum status status)
{
	if (status == STATUS_CHANGED || status == STATUS_NOT_FOUND)
		return STATUS_OK; /* the key is no longer this delivery's business */
	if (status)
		problem_set(&parcel->delivery->sending.problem, "its record in the index: %s",
		            status_text(status));
	return status;
}

static enum status note_cleared(struct index_txn *txn, void *argument)
{
	struct parcel *parcel = argument;
	struct pending pending;
	enum status status = check_row(txn, parcel, &pending);
	if (status || pending.generation != parcel->pending.generation)
		return status;
	pending.cleared = true;
	return tier_rows_put_pending(txn, parcel->name, &pending);
}

static enum status hold_back(struct parcel *parcel)
{
	struct delivery *delivery = parcel->delivery;
	struct sending *sending = &delivery->sending;
	if (parcel->turn == TURN_NEVER) {
		problem_set(&sending->problem, "it is the marker of a checkpoint that is not "
		                               "whole: finish the save, or delete the marker");
		return STATUS_REFUSED;
	}
	enum status status = STATUS_OK;
	if (parcel->turn == TURN_CLEAR && !(status = send_change(sending)))
		status = note_failure(parcel, index_commit(sending->link->tier->store->index,
		                                           note_cleared, parcel));
	delivery->is_held = !status;
	return status ? status : STATUS_BUSY;
}

static enum status deliver(struct parcel *parcel, const struct watch *watch)
{
	struct sending *sending = &parcel->delivery->sending;
	struct tier *tier = sending->link->tier;
	enum status status = store_read(tier->store, pack, parcel);
	if (status == STATUS_NOT_FOUND)
		return note_failure(parcel,
		                    index_commit(tier->store->index, drop_stale_row, parcel));
	if (status)
		return note_failure(parcel, status);
	if (parcel->turn != TURN_NOW)
		return hold_back(parcel);
	bool is_young = parcel->began_ms - parcel->pending.since_ms < reader_patience_ms;
	/* A key that has turned into a tombstone must first wait for the puts before it. */
	if ((watch->remote_readers && is_young) ||
	    (parcel->pending.tombstone && !parcel->delivery->is_delete))
		return STATUS_BUSY;

	sending->dirty_since_ms = parcel->pending.since_ms;
	sending->object = parcel->pending.tombstone ? NULL : &parcel->object;
	if ((status = send_change(sending)))
		return status;
	uint64_t landed_ms = clock_steady_ms();
	if ((status = index_commit(tier->store->index, settle, parcel)))
		return note_failure(parcel, status);
	if (parcel->sequence)
		freshness_confirm(tier->freshness, parcel->sequence, landed_ms);
	room_note_progress(tier);
	return parcel->overtaken ? STATUS_BUSY : STATUS_OK;
}

enum status delivery_run(struct delivery *delivery)
{
	struct link *link = delivery->errand.link;
	struct parcel parcel = {delivery, link_name(link, delivery->sending.key),
	                        .began_ms = clock_wall_ms()};
	struct watch *watch = watch_get(&link->tier->watches, parcel.name);
	enum status status = STATUS_BUSY;
	if (mutex_try_lock(&watch->sending)) {
		status = deliver(&parcel, watch);
		mutex_unlock(&watch->sending);
	}
	watch_release(watch);
	if (parcel.pinned)
		pins_remove(&link->tier->store->pins, &parcel.pin);
	arena_clear(&parcel.arena);
	return status;
}
