#include "tier/leftovers.h"

struct leftover_call {
	uint64_t bucket_id, id;
	struct leftover leftover; /* with an empty token, the row goes */
	struct arena arena;
};

static enum status write_leftover(struct index_txn *txn, void *argument)
{
	const struct leftover_call *call = argument;
	struct tier_key key = tier_key_of_pair(TIER_ROW_LEFTOVER, call->bucket_id, call->id);
	if (!call->leftover.token.size)
		return tier_rows_delete(txn, key);
	struct text record = {0};
	leftover_encode(&record, &call->leftover);
	return tables_put(txn, TABLE_TIER, tier_key_str(&key), &record);
}

yields enum status leftovers_note(struct link *link, uint64_t id, struct leftover leftover)
{
	return index_commit(link->tier->store->index, write_leftover,
	                    &(struct leftover_call){link->bucket.id, id, leftover});
}

/* A damaged row comes with an empty token. */
static enum status find_leftover(struct index_txn *txn, void *argument)
{
	struct leftover_call *call = argument;
	struct index_row row;
	enum status status =
		tier_rows_seek(txn, TIER_ROW_LEFTOVER, call->bucket_id, &call->id, &row);
	if (!status && !(status = leftover_decode(row.value, &call->leftover)))
		call->leftover = (struct leftover){arena_copy(&call->arena, call->leftover.key),
		                                   arena_copy(&call->arena, call->leftover.token)};
	if (status != STATUS_DAMAGED)
		return status;
	call->leftover = (struct leftover){STR(""), STR("")};
	return STATUS_OK;
}

/* The key's lock keeps this from a put that is under way, whose row this may be. */
static enum status abandon(struct link *link, struct leftover_call *found)
{
	struct store *store = link->tier->store;
	struct watch *watch = watch_get(&link->tier->watches, link_name(link, found->leftover.key));
	enum status status = STATUS_BUSY;
	if (mutex_try_lock(&watch->sending)) {
		struct leftover_call still = {found->bucket_id, found->id};
		struct backing_call call = link_begin_call(link, true);
		status = STATUS_OK;
		if (!store_read(store, find_leftover, &still) && still.id == found->id &&
		    still.leftover.token.size)
			status = link_end_call(link, &call,
			                       backing_abandon(link->backing, &call,
			                                       still.leftover.key,
			                                       still.leftover.token));
		arena_clear(&call.arena);
		arena_clear(&still.arena);
		mutex_unlock(&watch->sending);
	}
	watch_release(watch);
	return status;
}

static enum status remove_leftover(struct store *store, struct leftover_call *call)
{
	call->leftover.token = STR("");
	return index_commit(store->index, write_leftover, call);
}

bool leftovers_clear(struct link *link)
{
	struct store *store = link->tier->store;
	struct leftover_call call = {link->bucket.id};
	bool any_left = false;
	for (; !store_read(store, find_leftover, &call); call.id++) {
		enum status status = abandon(link, &call);
		if (!status || status == STATUS_REFUSED)
			status = remove_leftover(store, &call);
		any_left |= status != STATUS_OK;
		arena_clear(&call.arena);
		if (status == STATUS_UNAVAILABLE)
			break;
	}
	return any_left;
}

yields enum status leftovers_forget(struct tier *tier, uint64_t bucket_id)
{
	struct leftover_call call = {bucket_id};
	enum status status;
	while (!(status = store_read(tier->store, find_leftover, &call)) &&
	       !(status = remove_leftover(tier->store, &call)))
		arena_clear(&call.arena);
	arena_clear(&call.arena);
	return end_of_rows(status);
}
