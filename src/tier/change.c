#include "tier/change.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/checkpoint_track.h"

yields enum status change_find_link(struct tier *tier, const struct bucket *bucket,
                                    struct link **link)
{
	enum status status = links_await(tier, bucket, link);
	if (status || !*link || (*link)->write != WRITE_OFF)
		return status;
	link_release(*link);
	*link = NULL;
	return STATUS_READ_ONLY;
}

void change_init(struct change *change, struct link *link, struct str key)
{
	*change = (struct change){link, watch_get(&link->tier->watches, link_name(link, key)),
	                          link->write == WRITE_THROUGH};
	change->sending.link = link;
	change->sending.key = change->watch->key;
}

static int compare_changes(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t)(*(struct change *const *)a)->watch;
	uintptr_t second = (uintptr_t)(*(struct change *const *)b)->watch;
	return (first > second) - (first < second);
}

yields void changes_lock(struct change *changes, size_t count)
{
	struct change **order = must_calloc(count, sizeof(struct change *));
	for (size_t i = 0; i < count; i++)
		order[i] = &changes[i];
	qsort(order, count, sizeof(struct change *), compare_changes);
	for (size_t i = 0; i < count; i++)
		watch_begin_write(order[i]->watch, order[i]->through);
	free(order);
}

void changes_unlock(struct change *changes, size_t count)
{
	for (struct change *change = changes; change < changes + count; change++) {
		watch_end_write(change->watch, change->through);
		if (!change->through)
			drain_wake(change->link->tier);
		watch_release(change->watch);
		arena_clear(&change->arena);
	}
}

yields enum status change_judge(struct change *change, const struct condition *condition)
{
	if (!condition->check)
		return STATUS_OK;
	struct lookup lookup = {change->link, change->watch->key,
	                        change->through ? LOOKUP_STRICT : LOOKUP_INFO,
	                        .arena = &change->arena};
	enum status status = lookup_run(&lookup);
	if (end_of_rows(status))
		return status;
	/* What was judged must still be there when the backing store takes the change. */
	if (lookup.kind != KEY_DIRTY && lookup.kind != KEY_TOMBSTONE)
		change->sending.condition = (struct backing_condition){
			status == STATUS_NOT_FOUND, status ? STR("") : lookup.object.mark.version};
	return condition->check(status ? NULL : &lookup.object.info, condition->argument);
}

yields enum status change_send(struct change *change, const struct object_record *object,
                               struct ticket ticket)
{
	change->sending.object = object;
	change->sending.ticket = ticket;
	change->attempted = true;
	enum status status = errand_call(change->link, send_change, &change->sending);
	change->sent = !status;
	change->written = (struct written_through){change->sending.mark,
	                                           object ? object->info.modified_ms : 0};
	return status;
}

static enum status forget(struct index_txn *txn, void *argument)
{
	struct change *change = argument;
	struct backlog backlog;
	struct key_state state;
	enum status status = link_get_backlog(change->link, txn, &backlog);
	if (status ||
	    (status = keys_inspect(txn, link_name(change->link, change->watch->key), NULL, &state)))
		return status;
	return change->sending.object ? keys_forget(txn, &state)
	                              : checkpoint_track_removal(txn, &state);
}

yields enum status change_forget(struct change *change)
{
	struct store *store = change->link->tier->store;
	enum status status = index_commit(store->index, forget, change);
	store_wake_upkeep(store);
	return status;
}

struct verdict {
	struct change *change;
	bool is_current;
};

static enum status rate_copy(struct index_txn *txn, void *argument)
{
	const struct verdict *verdict = argument;
	struct link *link = verdict->change->link;
	struct known known;
	enum status status = copies_look(txn, link_name(link, verdict->change->watch->key), &known);
	if (status || known.kind < KEY_CLEAN)
		return status;
	uint64_t sequence = known.stub.object.mark.sequence;
	if (verdict->is_current)
		freshness_confirm(link->tier->freshness, sequence, clock_steady_ms());
	else
		freshness_doubt(link->tier->freshness, sequence);
	return STATUS_OK;
}

/* A request that failed may have reached the backing store all the same. */
yields enum status change_conclude(struct change *change, enum status status)
{
	if (!change->attempted)
		return status;
	store_read(change->link->tier->store, rate_copy,
	           &(struct verdict){change, change->sent && !status});
	return status && change->sent ? change_forget(change) : status;
}
