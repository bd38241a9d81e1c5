#include "store/stage.h"

#include "store/internal.h"
#include "store/keys.h"

struct publish_call {
	struct object_name name;
	const struct object_record *object;
};

static enum status publish(struct index_txn *txn, void *argument)
{
	struct publish_call *call = argument;
	struct key_state state;
	enum status status = keys_inspect(txn, call->name, NULL, &state);
	if (status || (status = must_exist(index_delete(
			       txn, TABLE_GARBAGE, ROW(key_of_id(call->object->manifest_id))))))
		return status;
	return keys_replace(txn, &state, call->object);
}

yields enum status store_staged_publish(struct store *store, struct object_name name,
                                        const struct staged *staged)
{
	return index_commit(store->index, publish, &(struct publish_call){name, &staged->object});
}

void store_staged_release(struct store *store, struct staged *staged)
{
	if (staged->object.manifest_id)
		pins_remove(&store->pins, &staged->pin);
	arena_clear(&staged->arena);
	store_wake_upkeep(store);
}
