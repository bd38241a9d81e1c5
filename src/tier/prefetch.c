#include "tier/prefetch.h"

#include "runtime/runtime.h"
#include "tier/convoy.h"

enum {
	attempts_max = 4,
	pinned_percent_max = 75
};

/* Sets `*installed` to false if a write of the key kept some of it off the drives. */
static yields enum status fetch_range(struct convoy *convoy, uint64_t offset, uint64_t end,
                                      bool *installed)
{
	enum status status = STATUS_OK;
	*installed = true;
	if (!convoy->remote->object.info.size && !convoy_oldest(convoy)) {
		struct cover cover;
		if (!(status = fill_cover(convoy->remote, 0, 0, convoy->order, &cover)))
			convoy->fills[convoy->started++] = cover.fill;
	}
	while (!status && (offset < end || convoy_oldest(convoy))) {
		if ((status = convoy_advance(convoy, offset, end, end)))
			break;
		struct fill *fill = convoy_oldest(convoy);
		offset = fill ? fill->end : convoy->planned;
		if (!fill)
			continue;
		status = fill_await(fill);
		*installed &= fill->installed;
		convoy_drop_oldest(convoy);
	}
	convoy_end(convoy);
	return status;
}

static struct convoy convoy_after(const struct lookup *lookup)
{
	struct convoy convoy = {lookup->remote, lookup->order};
	if (lookup->first) {
		convoy.fills[convoy.started++] = lookup->first;
		convoy.planned = convoy.fetched_bytes = lookup->first->end;
	}
	return convoy;
}

yields enum status prefetch_start_of(const struct lookup *lookup, uint64_t size)
{
	struct convoy convoy = convoy_after(lookup);
	bool installed;
	return fetch_range(&convoy, 0, min_u64(size, lookup->object.info.size), &installed);
}

struct join_call {
	struct remote *remote;
	uint64_t manifest_id;
};

static enum status join(struct index_txn *txn, void *argument)
{
	const struct join_call *call = argument;
	struct backlog backlog;
	enum status status = link_get_backlog(call->remote->link, txn, &backlog);
	return status ? status
	              : copies_join_pieces(txn, remote_name(call->remote), remote_set(call->remote),
	                                   call->manifest_id);
}

static enum status check_complete(struct index_txn *txn, void *argument)
{
	const struct remote *remote = argument;
	struct stub stub;
	enum status status = tier_rows_get_stub(txn, remote_name(remote), &stub);
	if (status)
		return status;
	bool complete = stub.object.manifest_id == remote_set(remote) &&
	                stub.held_bytes == stub.object.info.size;
	return complete ? STATUS_OK : STATUS_NOT_FOUND;
}

bool prefetch_is_complete(struct remote *remote)
{
	return !store_read(remote->link->tier->store, check_complete, remote);
}

yields enum status prefetch_whole(struct remote *remote, struct ticket ticket)
{
	struct tier *tier = remote->link->tier;
	uint64_t size = remote->object.info.size;
	if (size > tier->room.capacity_bytes)
		return STATUS_NO_SPACE;
	struct convoy convoy = {remote, {ticket, LANE_DEMAND, CLAIMANT_WHOLE}};
	struct join_call call = {remote};
	bool installed;
	enum status status = fetch_range(&convoy, 0, size, &installed);
	if (status || size <= FETCH_UNIT_BYTES ||
	    (status = ledger_new_ids(&tier->store->ledger, 1, &call.manifest_id)))
		return status;
	heat_admit(tier->heat, remote_heat_item(remote, 0), false);
	status = end_of_rows(index_commit(tier->store->index, join, &call));
	store_wake_upkeep(tier->store);
	return status;
}

static enum status pin(struct index_txn *txn, void *argument)
{
	const struct lookup *lookup = argument;
	struct backlog backlog;
	enum status status = link_get_backlog(lookup->link, txn, &backlog);
	return status ? status : copies_pin(txn, link_name(lookup->link, lookup->key));
}

/* Each drive's reserve and open pack hold no copies, and on small drives they are most of it. */
static uint64_t pinned_bytes_max(const struct tier *tier)
{
	uint64_t capacity = tier->room.capacity_bytes;
	uint64_t set_aside = tier->store->present_count * 2 * tier->store->budget.pack_bytes_max;
	return (capacity - min_u64(capacity, set_aside)) / 100 * pinned_percent_max;
}

static yields enum status pin_first(struct lookup *lookup)
{
	struct tier *tier = lookup->link->tier;
	if (lookup->object.mark.pinned)
		return STATUS_OK;
	if (room_totals(tier).pinned_bytes + lookup->object.info.size > pinned_bytes_max(tier))
		return STATUS_NO_SPACE;
	if (lookup->remote)
		lookup->remote->pinned = true;
	enum status status = index_commit(tier->store->index, pin, lookup);
	if (status != STATUS_NOT_FOUND)
		return status;
	return lookup->remote ? STATUS_OK : STATUS_CHANGED;
}

struct wanted {
	struct remote *remote;
	uint64_t start, end;
};

/* What is here already is wanted as much as what is fetched. */
static enum status note_wanted(struct index_txn *txn, void *argument)
{
	const struct wanted *wanted = argument;
	struct remote *remote = wanted->remote;
	struct piece piece = {.end = wanted->start};
	while (!tier_rows_find_piece(txn, remote_set(remote), piece.end, &piece) &&
	       piece.start < wanted->end)
		heat_admit(remote->link->tier->heat, remote_heat_item(remote, piece.start), true);
	return STATUS_OK;
}

/* STATUS_CHANGED if it must be done again. */
static yields enum status prefetch_once(struct lookup *lookup, struct tier_prefetch *prefetch)
{
	struct tier *tier = lookup->link->tier;
	enum status status = lookup_run(lookup);
	if (status)
		return status;
	uint64_t size = prefetch->object_size = lookup->object.info.size;
	uint64_t offset = min_u64(prefetch->offset, size);
	struct wanted wanted = {lookup->remote, offset,
	                        offset + min_u64(prefetch->size, size - offset)};
	struct convoy convoy = convoy_after(lookup);
	bool installed = true;
	if (prefetch->pin)
		status = pin_first(lookup);
	if (!lookup->remote)
		heat_admit(tier->heat, heat_item_of(lookup->link->bucket.id, lookup->key, size, 0),
		           true);
	else if (!status && !(status = store_read(tier->store, note_wanted, &wanted)))
		status = fetch_range(&convoy, wanted.start, wanted.end, &installed);
	convoy_end(&convoy);
	prefetch->fetched_bytes += convoy.fetched_bytes;
	remote_release(lookup->remote);
	return status || installed ? status : STATUS_CHANGED;
}

yields enum status tier_prefetch(struct tier *tier, struct object_name name,
                                 struct tier_prefetch *prefetch)
{
	struct link *link;
	enum status status = links_await(tier, name.bucket, &link);
	if (status || !link)
		return status ? status : STATUS_INVALID;
	prefetch->object_size = prefetch->fetched_bytes = 0;
	status = key_is_valid(name.key) ? STATUS_CHANGED : STATUS_NOT_FOUND;
	for (unsigned attempt = 0; status == STATUS_CHANGED && attempt < attempts_max; attempt++) {
		struct arena arena = {0};
		if (attempt)
			fiber_sleep_ms(10 << attempt);
		bool from_start = !prefetch->offset && !prefetch->pin;
		status = prefetch_once(
			&(struct lookup){link,
		                         name.key,
		                         from_start ? LOOKUP_FIRST_BYTES : LOOKUP_REMOTE,
		                         {TICKET_BACKGROUND, LANE_AHEAD, CLAIMANT_PREFETCH},
		                         &arena},
			prefetch);
		arena_clear(&arena);
	}
	link_release(link);
	return status;
}
