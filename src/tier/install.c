#include "tier/install.h"

#include "tier/copies.h"

struct install_call {
	struct fill *fill;
	const struct ingest *ingest;
	uint64_t sequence; /* of the key's copy, if this made it */
};

static enum status install_whole(struct index_txn *txn, struct install_call *call,
                                 struct object_record *object)
{
	struct object_name name = remote_name(call->fill->remote);
	struct key_state state;
	object->manifest_id = call->fill->manifest_id;
	enum status status = keys_inspect(txn, name, NULL, &state);
	if (status || (status = keys_replace(txn, &state, object)) ||
	    (status = keys_get_object(txn, name, object)))
		return status;
	call->sequence = object->mark.sequence;
	return STATUS_OK;
}

/* STATUS_EXISTS if the key is not, or no longer, in a state to take the fill. */
static enum status install(struct index_txn *txn, struct install_call *call, struct arena *arena)
{
	struct fill *fill = call->fill;
	struct remote *remote = fill->remote;
	struct object_name name = remote_name(remote);
	struct backlog backlog;
	struct known known;
	if (link_get_backlog(remote->link, txn, &backlog) || copies_look(txn, name, &known))
		return STATUS_EXISTS;
	bool is_first = known.kind == KEY_UNKNOWN && !remote->outdated &&
	                watch_is_quiet_since(remote->watch, remote->changes);
	if (is_first) {
		known.stub = (struct stub){.object = remote->object};
		known.stub.object.mark.pinned = remote->pinned;
		if (remote->object.info.size <= FETCH_UNIT_BYTES)
			return install_whole(txn, call, &known.stub.object);
	} else if (known.kind != KEY_PARTIAL ||
	           known.stub.object.manifest_id != remote_set(remote)) {
		return STATUS_EXISTS;
	}
	object_keep(arena, &known.stub.object);
	enum status status = copies_add_piece(
		txn, name, &known.stub, &(struct piece){fill->start, fill->end, fill->manifest_id});
	call->sequence = is_first && !status ? known.stub.object.mark.sequence : 0;
	return status;
}

static enum status commit_fill(struct index_txn *txn, void *argument)
{
	struct install_call *call = argument;
	struct arena arena = {0};
	call->sequence = 0;
	enum status status = ingest_claim_manifest(call->ingest, txn);
	if (!status)
		status = install(txn, call, &arena);
	arena_clear(&arena);
	call->fill->installed = !status;
	return status == STATUS_EXISTS ? tables_list_id(txn, TABLE_GARBAGE, call->ingest->write_id)
	                               : status;
}

yields enum status install_fill(struct fill *fill, struct ingest *ingest, bool is_awaited)
{
	struct install_call call = {fill, ingest};
	struct remote *remote = fill->remote;
	struct tier *tier = remote->link->tier;
	enum status status = ingest_finish(ingest, &(struct ingest_summary){0});
	if (status)
		return status;
	fill->manifest_id = ingest->write_id;
	pins_add(&tier->store->pins, &fill->pin, fill->manifest_id);
	heat_admit(tier->heat, remote_heat_item(remote, fill->start), is_awaited);
	status = index_commit(tier->store->index, commit_fill, &call);
	fill->sequence = status ? 0 : call.sequence;
	if (!status && call.sequence && remote->asked_ns)
		freshness_confirm(tier->freshness, call.sequence, remote->asked_ns / 1000000);
	return status;
}
