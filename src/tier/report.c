/* How far the drain has come: for `stoker status`, and for `stoker flush` to wait on. */
#include "tier/internal.h"

#include "base/clock.h"
#include "runtime/runtime.h"
#include "tier/delivery.h"

enum {
	keys_per_snapshot = 2048,
	poll_ms_min = 2,
	poll_ms_max = 100
};

struct report_call {
	struct link *link;
	struct arena *arena;
	struct tier_report *report;
};

static uint64_t oldest_age_ms(struct index_txn *txn, struct link *link)
{
	uint64_t position = 0;
	struct index_row row;
	struct str key;
	struct pending pending;
	if (tier_rows_seek(txn, TIER_ROW_QUEUE, link->bucket.id, &position, &row) ||
	    queue_entry_decode(row.value, &key) ||
	    tier_rows_get_pending(txn, link_name(link, key), &pending))
		return 0;
	uint64_t now_ms = clock_wall_ms();
	return max_u64(now_ms - min_u64(now_ms, pending.since_ms), 1);
}

static enum status fill_report(struct index_txn *txn, void *argument)
{
	struct report_call *call = argument;
	struct link *link = call->link;
	struct tier_report *report = call->report;
	struct backlog backlog;
	enum status status = tier_rows_get_backlog(txn, link->bucket.id, &backlog);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_INVALID : status;
	*report = (struct tier_report){backlog.pending_keys,     backlog.dirty_bytes,
	                               oldest_age_ms(txn, link), backlog.cached_bytes,
	                               backlog.pinned_bytes,     STR("")};
	pthread_mutex_lock(&link->tier->drain.lock);
	report->stuck =
		arena_allocate(call->arena, (link->drain.stuck_count + 1) * sizeof(*report->stuck));
	for (size_t i = 0; i < link->drain.stuck_count; i++) {
		struct str key = str_from(link->drain.stuck[i].key);
		struct pending pending;
		if (tier_rows_get_pending(txn, link_name(link, key), &pending) != STATUS_NOT_FOUND)
			report->stuck[report->stuck_count++] = (struct tier_stuck_key){
				arena_copy(call->arena, key),
				arena_copy(call->arena, str_from(link->drain.stuck[i].reason))};
	}
	pthread_mutex_unlock(&link->tier->drain.lock);
	return STATUS_OK;
}

enum status tier_report(struct tier *tier, const struct bucket *bucket, struct arena *arena,
                        struct tier_report *report)
{
	struct link *link = links_find(tier, bucket->id);
	if (!link)
		return STATUS_INVALID;
	enum status status =
		store_read(tier->store, fill_report, &(struct report_call){link, arena, report});
	pthread_mutex_lock(&link->lock);
	if (!status && link->down)
		report->outage = arena_copy(arena, str_from(link->outage.text));
	pthread_mutex_unlock(&link->lock);
	link_release(link);
	return status;
}

struct tally {
	struct link *link;
	struct tier_flush *flush;
	struct text from;
	bool more;
	uint64_t keys, bytes, sent_bytes, stuck_keys;
};

static enum status set_barrier(struct index_txn *txn, void *argument)
{
	return tier_rows_peek_sequence(txn, &((struct tier_flush *)argument)->barrier);
}

/* A damaged record may be of any age. */
static bool is_awaited(const struct tier_flush *flush, enum status status,
                       const struct pending *pending)
{
	return status == STATUS_DAMAGED || (!status && pending->position < flush->barrier);
}

static enum status count_slice(struct index_txn *txn, void *argument)
{
	struct tally *tally = argument;
	struct names_cursor cursor = {txn, pending_space(&tally->link->bucket)};
	enum status status = names_seek(&cursor, text_str(&tally->from));
	tally->more = false;
	for (size_t seen = 0; (!status || status == STATUS_DAMAGED) &&
	                      str_starts_with(cursor.name, tally->flush->prefix);
	     seen++, status = names_next(&cursor)) {
		if (seen == keys_per_snapshot) {
			tally->from.size = 0;
			text_append(&tally->from, cursor.name);
			tally->more = true;
			break;
		}
		struct pending pending = {0};
		enum status found = status ? status : pending_decode(cursor.record, &pending);
		if (is_awaited(tally->flush, found, &pending)) {
			tally->keys++;
			tally->bytes += found ? 0 : pending.size;
		}
	}
	return status == STATUS_IO_ERROR ? status : STATUS_OK;
}

static bool awaits_key(struct index_txn *txn, const struct tally *tally, struct str key,
                       struct pending *pending)
{
	*pending = (struct pending){0};
	return str_starts_with(key, tally->flush->prefix) &&
	       is_awaited(tally->flush,
	                  tier_rows_get_pending(txn, link_name(tally->link, key), pending),
	                  pending);
}

/* What is on its way is counted, so that one large object shows progress too. */
static enum status count_attempts(struct index_txn *txn, void *argument)
{
	struct tally *tally = argument;
	struct link_drain *drain = &tally->link->drain;
	struct pending pending;
	pthread_mutex_lock(&tally->link->tier->drain.lock);
	list_for_each (item, &drain->deliveries) {
		const struct sending *sending =
			&CONTAINER_OF(item, struct delivery, in_link)->sending;
		if (awaits_key(txn, tally, sending->key, &pending))
			tally->sent_bytes += min_u64(sending->sent_bytes, pending.size);
	}
	for (size_t i = 0; i < drain->stuck_count; i++)
		tally->stuck_keys +=
			drain->stuck[i].before_last_ms >= tally->flush->began_ms &&
			awaits_key(txn, tally, str_from(drain->stuck[i].key), &pending);
	pthread_mutex_unlock(&tally->link->tier->drain.lock);
	return STATUS_OK;
}

/*
 * Too many keys are stuck to list them. Those that the second pass has offered twice, with none put
 * off and none still on its way, were refused.
 */
static bool is_all_refused(struct link *link, const struct tier_flush *flush)
{
	const struct link_drain *drain = &link->drain;
	const struct drain_round *oldest = &drain->rounds[COUNT_OF(drain->rounds) - 1];
	pthread_mutex_lock(&link->tier->drain.lock);
	bool refused = drain->stuck_count == tier_stuck_keys_max &&
	               oldest->began_ms >= flush->began_ms && oldest->frontier >= flush->barrier;
	list_for_each (item, &drain->deliveries) {
		const struct delivery *delivery = CONTAINER_OF(item, struct delivery, in_link);
		refused &= delivery->position >= flush->barrier ||
		           delivery->offered_ms >= drain->rounds[1].began_ms;
	}
	pthread_mutex_unlock(&link->tier->drain.lock);
	return refused;
}

static yields enum status count(struct link *link, struct tier_flush *flush)
{
	struct tally tally = {link, flush};
	bool all_refused = is_all_refused(link, flush); /* first: a key may be drained meanwhile */
	text_append(&tally.from, flush->prefix);
	enum status status;
	while (!(status = store_read(link->tier->store, count_slice, &tally)) && tally.more)
		fiber_yield();
	text_free(&tally.from);
	if (!status)
		status = store_read(link->tier->store, count_attempts, &tally);
	flush->keys = tally.keys;
	flush->bytes = tally.bytes;
	flush->sent_bytes = min_u64(tally.sent_bytes, tally.bytes);
	flush->stuck = tally.keys && (all_refused || tally.stuck_keys >= tally.keys);
	return status;
}

yields enum status tier_flush(struct tier *tier, const struct bucket *bucket,
                              struct tier_flush *flush, uint64_t wait_ms)
{
	struct link *link;
	enum status status = links_await(tier, bucket, &link);
	if (status || !link)
		return status ? status : STATUS_INVALID;
	uint64_t began_ms = clock_steady_ms();
	if (!flush->barrier) {
		flush->began_ms = began_ms;
		status = store_read(tier->store, set_barrier, flush);
	}
	while (!status) {
		drain_hurry(link);
		status = count(link, flush);
		uint64_t waited_ms = clock_steady_ms() - began_ms;
		if (!flush->keys || flush->stuck || waited_ms >= wait_ms || link->retired ||
		    tier->stop_at_ms)
			break;
		/* Counting costs as much as there are keys, and with many no answer is near. */
		fiber_sleep_ms(min_u64(wait_ms - waited_ms,
		                       min_u64(poll_ms_min + waited_ms / 16, poll_ms_max) +
		                               flush->keys / 256));
	}
	link_release(link);
	return status;
}
