#include "store/clone.h"

#include "store/content.h"

static bool is_clone_of(const struct object_record *clone, const struct object_record *object)
{
	const struct attributes *a = &clone->info.attributes, *b = &object->info.attributes;
	return clone->manifest_id == object->manifest_id &&
	       clone->info.modified_ms == object->info.modified_ms &&
	       str_equal(a->headers, b->headers) && str_equal(a->tags, b->tags);
}

enum status clone_key(struct index_txn *txn, struct object_name source, struct object_name target)
{
	struct object_record object, present;
	struct key_state state;
	if (!key_is_valid(target.key))
		return STATUS_INVALID;
	enum status status = keys_get_object(txn, source, &object);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_SOURCE : status;
	if ((status = keys_inspect(txn, target, NULL, &state)))
		return status;
	if (state.manifest_id && !keys_get_object(txn, target, &present) &&
	    is_clone_of(&present, &object))
		return STATUS_OK;

	struct arena arena = {0}; /* the writes below move the source's record */
	object.mark = (struct tier_mark){0};
	object.info.attributes = attributes_copy(&arena, &object.info.attributes);
	if (!(status = content_hold_manifest(txn, object.manifest_id)))
		status = keys_replace(txn, &state, &object);
	arena_clear(&arena);
	return status;
}
