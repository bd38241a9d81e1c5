/* Deleting keys of a backed bucket. */
#include <stdlib.h>

#include "kv/objects.h"
#include "runtime/event.h"
#include "store/checkpoint_rows.h"
#include "tier/change.h"
#include "tier/internal.h"
#include "tier/objects.h"

enum {
	/* Bounds the memory and the locks that one request holds. */
	slice_size = 100,
	couriers_max = 8
};

struct slice {
	struct link *link;
	struct deletion *deletions;
	struct change *changes;
	size_t count;
	atomic_size_t next;
	atomic_uint couriers;
	struct event done;
};

struct courier {
	struct errand errand;
	struct slice *slice;
};

static void delete_through(struct errand *errand)
{
	struct slice *slice = CONTAINER_OF(errand, struct courier, errand)->slice;
	bool unavailable = errand_is_futile(slice->link);
	for (size_t i; (i = slice->next++) < slice->count;) {
		struct change *change = &slice->changes[i];
		enum status *status = &slice->deletions[i].status;
		if (*status)
			continue;
		*status = unavailable ? STATUS_UNAVAILABLE
		                      : change_send(change, NULL, TICKET_BACKGROUND);
		unavailable = *status == STATUS_UNAVAILABLE;
		*status = *status ? change_conclude(change, *status) : change_forget(change);
	}
	if (!--slice->couriers)
		event_set(&slice->done);
}

static yields void send_slice(struct slice *slice)
{
	struct courier couriers[couriers_max];
	unsigned count = (unsigned)min_u64(slice->count, couriers_max);
	slice->couriers = count;
	for (unsigned i = 0; i < count; i++) {
		couriers[i] = (struct courier){{slice->link, LANE_DEMAND, delete_through}, slice};
		errand_post(&couriers[i].errand);
	}
	event_wait_for(&slice->done, WAIT_BACKING);
}

static yields enum status commit_slice(struct slice *slice)
{
	struct deletion *judged = must_calloc(slice->count, sizeof(*judged));
	size_t count = 0;
	for (size_t i = 0; i < slice->count; i++)
		if (!slice->deletions[i].status && key_is_valid(slice->deletions[i].key))
			judged[count++] =
				(struct deletion){slice->deletions[i].key,
			                          .heeds_pins = slice->deletions[i].heeds_pins};
	enum status status =
		count ? store_delete(slice->link->tier->store, &slice->link->bucket, judged, count)
		      : STATUS_OK;
	for (size_t i = 0, next = 0; !status && i < slice->count; i++)
		if (!slice->deletions[i].status && key_is_valid(slice->deletions[i].key))
			slice->deletions[i].status = judged[next++].status;
	free(judged);
	return status;
}

static enum status check_unpinned(struct index_txn *txn, void *name)
{
	return checkpoint_check_unpinned(txn, *(struct object_name *)name);
}

/* A write-through delete has no commit before it is sent, so its pins are looked at here. */
static yields enum status judge(struct change *change, const struct deletion *deletion)
{
	struct object_name name = link_name(change->link, deletion->key);
	enum status status = change_judge(change, &deletion->condition);
	if (status || !deletion->heeds_pins || !change->through)
		return status;
	return store_read(change->link->tier->store, check_unpinned, &name);
}

static yields enum status delete_slice(struct slice *slice)
{
	slice->changes = must_calloc(slice->count, sizeof(*slice->changes));
	for (size_t i = 0; i < slice->count; i++)
		change_init(&slice->changes[i], slice->link, slice->deletions[i].key);
	changes_lock(slice->changes, slice->count);
	for (size_t i = 0; i < slice->count; i++)
		slice->deletions[i].status = judge(&slice->changes[i], &slice->deletions[i]);
	enum status status = STATUS_OK;
	if (slice->link->write == WRITE_THROUGH)
		send_slice(slice);
	else
		status = commit_slice(slice);
	changes_unlock(slice->changes, slice->count);
	free(slice->changes);
	return status;
}

/* A slice ends before a key that it has already, so that each key has one sender and one result. */
static size_t slice_length(const struct deletion *deletions, size_t count)
{
	size_t length = 1;
	for (; length < min_u64(count, slice_size); length++)
		for (size_t i = 0; i < length; i++)
			if (str_equal(deletions[i].key, deletions[length].key))
				return length;
	return length;
}

yields enum status tier_delete(struct tier *tier, const struct bucket *bucket,
                               struct deletion *deletions, size_t count)
{
	if (kv_serves(tier->kv, bucket))
		return kv_delete(tier->kv, bucket, deletions, count);
	struct link *link;
	enum status status = change_find_link(tier, bucket, &link);
	if (status || !link)
		return status ? status : store_delete(tier->store, bucket, deletions, count);
	if (count > store_deletions_max)
		status = STATUS_TOO_MANY;
	for (size_t done = 0, length; !status && done < count; done += length) {
		length = slice_length(deletions + done, count - done);
		status = delete_slice(&(struct slice){link, deletions + done, .count = length});
		for (size_t i = 0; !status && done + length < count && i < length; i++)
			if (deletions[done + i].status == STATUS_UNAVAILABLE)
				status = STATUS_UNAVAILABLE;
	}
	link_release(link);
	return status;
}
