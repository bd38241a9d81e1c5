#include "tier/early.h"

#include "tier/prefetch.h"
#include "tier/situation.h"

enum {
	pool_share = 8
};

static enum status check_lacking(struct index_txn *txn, void *argument)
{
	const struct early_copy *copy = argument;
	struct known known;
	enum status status = copies_look(txn, link_name(copy->link, copy->key), &known);
	if (status || known.kind == KEY_UNKNOWN)
		return status;
	return known.kind == KEY_PARTIAL && known.stub.held_bytes < known.stub.object.info.size
	               ? STATUS_OK
	               : STATUS_EXISTS;
}

static struct heat_item item_at(const struct early_copy *copy, uint64_t start)
{
	return heat_item_of(copy->link->bucket.id, copy->key, copy->object_size, start);
}

/*
 * The room that passing copies give back is kept for the next ones. Copies that stayed there would
 * have to be evicted again in every epoch.
 */
static bool drives_are_full(struct tier *tier, uint64_t lead_bytes)
{
	struct room *room = &tier->room;
	bool full = room_is_saturated(tier);
	if (!full && tier->ahead.passes && !room->has_cold_copies) {
		pthread_mutex_lock(&room->lock);
		full = room_spare(tier) < 2 * (room_headroom(room) + lead_bytes) + room_kept(tier);
		pthread_mutex_unlock(&room->lock);
	}
	tier->ahead.passes = full;
	return full;
}

static bool reserve_buffer(struct early_copy *copy)
{
	struct tier *tier = copy->link->tier;
	uint64_t bytes = pool_buffer_size_min;
	while (bytes < copy->size)
		bytes *= 2;
	if (atomic_fetch_add(&tier->ahead.buffer_bytes, bytes) + bytes <=
	    pool_size(tier->store->pool) / pool_share)
		copy->buffer_bytes = bytes;
	else
		tier->ahead.buffer_bytes -= bytes;
	return copy->buffer_bytes;
}

yields enum status early_copy_begin(struct early_copy *copy, uint64_t lead_bytes)
{
	struct tier *tier = copy->link->tier;
	enum status status = store_read(tier->store, check_lacking, copy);
	if (status)
		return status;
	bool is_small = copy->size && copy->object_size <= FETCH_UNIT_BYTES;
	bool passes = is_small && drives_are_full(tier, lead_bytes) &&
	              !heat_is_rising(tier->heat, item_at(copy, 0));
	copy->placement = PLACE_BUFFER;
	if (passes && reserve_buffer(copy))
		return STATUS_OK;
	copy->claim = (struct room_claim){CLAIMANT_FILL, copy->size};
	if (room_claim(tier, &copy->claim))
		return is_small && reserve_buffer(copy) ? STATUS_OK : STATUS_NO_SPACE;
	copy->has_room = true;
	copy->placement = passes ? PLACE_FILE : PLACE_DRIVES;
	return STATUS_OK;
}

static void release_room(struct early_copy *copy)
{
	if (copy->has_room)
		room_release(copy->link->tier, &copy->claim);
	copy->has_room = false;
}

static void release_buffer(struct early_copy *copy)
{
	remote_release(copy->remote);
	copy->remote = NULL;
	copy->link->tier->ahead.buffer_bytes -= copy->buffer_bytes;
	copy->buffer_bytes = 0;
}

yields void early_copy_fetch(struct early_copy *copy, struct ticket ticket)
{
	struct arena arena = {0};
	struct lookup lookup = {copy->link,
	                        copy->key,
	                        LOOKUP_FIRST_BYTES,
	                        {ticket, LANE_AHEAD, CLAIMANT_FILL, copy->placement},
	                        &arena};
	if (!lookup_run(&lookup) && lookup.remote) {
		struct fill *first = lookup.first;
		if (first && !fill_await(first) && first->end == lookup.object.info.size) {
			if (first->buffer.data)
				copy->remote = remote_hold(lookup.remote);
			else if (copy->placement != PLACE_DRIVES)
				copy->sequence = first->sequence;
		}
		if (copy->placement == PLACE_DRIVES)
			prefetch_start_of(&lookup, copy->size);
		else
			fill_release(first);
		remote_release(lookup.remote);
	}
	arena_clear(&arena);
	release_room(copy);
	if (!copy->remote)
		release_buffer(copy);
}

static enum status drop_unless_pinned(struct index_txn *txn, void *argument)
{
	const struct early_copy *copy = argument;
	struct object_name name = link_name(copy->link, copy->key);
	struct backlog backlog;
	struct known known;
	enum status status = link_get_backlog(copy->link, txn, &backlog);
	if (status || (status = copies_look(txn, name, &known)))
		return status;
	return known.kind == KEY_CLEAN && !known.stub.object.mark.pinned
	               ? copies_drop(txn, name, copy->sequence)
	               : STATUS_NOT_FOUND;
}

yields void early_copy_end(struct early_copy *copy)
{
	struct tier *tier = copy->link->tier;
	release_room(copy);
	release_buffer(copy);
	for (uint64_t start = 0; !copy->was_opened && (!start || start < copy->size);
	     start += FETCH_UNIT_BYTES)
		heat_stop_awaiting(tier->heat, item_at(copy, start));
	if (copy->sequence && !index_commit(tier->store->index, drop_unless_pinned, copy))
		store_wake_upkeep(tier->store);
}
