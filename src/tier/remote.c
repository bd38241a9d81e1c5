#include "tier/remote.h"

#include <stdlib.h>

#include "tier/copies.h"
#include "tier/fill.h"

struct object_record remote_describe(const struct link *link, const struct backing_object *answer)
{
	struct attributes attributes = {answer->headers, answer->tags};
	if (!attributes_fit(&attributes))
		attributes = (struct attributes){STR(""), STR("")};
	return (struct object_record){
		.info = {answer->size, answer->modified_ms, answer->etag, answer->checksum,
	                 .attributes = attributes, .has_alias = true,
	                 .alias = etag_of_version(answer->version)},
		.mark = {.clean = true,
	                 .fetched = true,
	                 .epoch = link->epoch,
	                 .version = answer->version},
	};
}

/* S3 gives the same bytes the same ETag, so a write that changed only metadata shows in the time.
 */
bool remote_matches(const struct object_record *copy, const struct backing_object *answer)
{
	const struct object_info *info = &copy->info;
	if (!str_equal(copy->mark.version, answer->version) || info->size != answer->size)
		return false;
	if (!answer->stamped)
		return !copy->mark.fetched || info->modified_ms == answer->modified_ms;
	return info->modified_ms == answer->modified_ms && etag_equal(&info->etag, &answer->etag) &&
	       str_equal(info->attributes.tags, answer->tags);
}

struct remote *remote_current(struct watch *watch)
{
	pthread_mutex_lock(&watch->lock);
	struct remote *remote = watch->remote;
	if (remote)
		remote->references++;
	pthread_mutex_unlock(&watch->lock);
	return remote;
}

static struct remote *create(struct link *link, struct watch *watch,
                             const struct object_record *object, uint64_t changes)
{
	struct remote *remote = must_calloc(1, sizeof(*remote));
	remote->link = link_hold(link);
	remote->watch = watch_hold(watch);
	remote->object = *object;
	object_keep(&remote->arena, &remote->object);
	remote->changes = changes;
	remote->pinned = object->mark.pinned;
	list_init(&remote->fills);
	list_init(&remote->line);
	return remote;
}

yields enum status remote_open(struct link *link, struct watch *watch,
                               const struct object_record *object, uint64_t changes,
                               struct remote **remote)
{
	struct object_record own = *object;
	enum status status =
		own.manifest_id ? STATUS_OK
				: ledger_new_ids(&link->tier->store->ledger, 1, &own.manifest_id);
	if (status)
		return status;
	pthread_mutex_lock(&watch->lock);
	struct remote *current = watch->remote;
	if (current && current->link == link && remote_set(current) == own.manifest_id) {
		*remote = current;
	} else {
		*remote = create(link, watch, &own, changes);
		if (current && current->changes <= changes)
			current->outdated = true;
		if (!current || current->outdated)
			watch->remote = *remote;
	}
	(*remote)->references++;
	pthread_mutex_unlock(&watch->lock);
	return STATUS_OK;
}

struct remote *remote_hold(struct remote *remote)
{
	pthread_mutex_lock(&remote->watch->lock);
	remote->references++;
	pthread_mutex_unlock(&remote->watch->lock);
	return remote;
}

void remote_release(struct remote *remote)
{
	if (!remote)
		return;
	struct watch *watch = remote->watch;
	pthread_mutex_lock(&watch->lock);
	bool last = !--remote->references;
	if (last && watch->remote == remote)
		watch->remote = NULL;
	pthread_mutex_unlock(&watch->lock);
	if (!last)
		return;
	fill_release(remote->whole);
	assert(list_is_empty(&remote->fills));
	arena_clear(&remote->arena);
	link_release(remote->link);
	free(remote);
	watch_release(watch);
}

struct heat_item remote_heat_item(const struct remote *remote, uint64_t start)
{
	return heat_item_of(remote->link->bucket.id, remote->watch->key, remote->object.info.size,
	                    start);
}

struct drop_call {
	struct object_name name;
	uint64_t sequence, set;
};

static enum status drop(struct index_txn *txn, void *argument)
{
	const struct drop_call *call = argument;
	struct stub stub;
	if (!call->set)
		return copies_drop(txn, call->name, call->sequence);
	enum status status = tier_rows_get_stub(txn, call->name, &stub);
	if (status || stub.object.manifest_id != call->set)
		return status;
	return copies_drop(txn, call->name, stub.object.mark.sequence);
}

static yields enum status commit_drop(struct store *store, struct drop_call *call)
{
	enum status status = index_commit(store->index, drop, call);
	store_wake_upkeep(store);
	return status;
}

yields void remote_give_up(struct remote *remote)
{
	remote->outdated = true;
	commit_drop(remote->link->tier->store,
	            &(struct drop_call){remote_name(remote), .set = remote_set(remote)});
}

yields enum status remote_drop_copy(struct link *link, struct str key, uint64_t sequence)
{
	return commit_drop(link->tier->store, &(struct drop_call){link_name(link, key), sequence});
}
