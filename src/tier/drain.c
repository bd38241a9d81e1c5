#include "tier/internal.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/wait.h"
#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "tier/delivery.h"
#include "tier/leftovers.h"

enum {
	at_once = 1,
	tick_ms = 50,
	linked_tick_ms = 100, /* well within a controller's, for room_watch */
	idle_tick_ms = 500,
	rows_per_visit = 1024,
	retry_pause_min_ms = 200,
	retry_pause_max_ms = 30 * 1000,
	ping_interval_ms = 500,
	/* Long enough for a request that timed out to have ended in the backing store as well. */
	leftover_pause_ms = 10 * 1000,
	hurry_ms = 1000,
	held_pause_ms = 100,
};

void link_drain_init(struct link_drain *drain)
{
	list_init(&drain->deliveries);
	drain->retry_pause_ms = retry_pause_min_ms;
	drain->clear_at_ms = at_once;
}

static void free_stuck(struct stuck_key *stuck)
{
	free(stuck->key);
	free(stuck->reason);
}

void link_drain_free(struct link_drain *drain)
{
	while (drain->stuck_count)
		free_stuck(&drain->stuck[--drain->stuck_count]);
}

void drain_wake(struct tier *tier)
{
	struct drain *drain = &tier->drain;
	if (drain->woken || atomic_exchange(&drain->woken, true))
		return;
	pthread_mutex_lock(&drain->bell);
	pthread_cond_signal(&drain->changed);
	pthread_mutex_unlock(&drain->bell);
}

static void retry_within(struct link_drain *drain, uint64_t pause_ms)
{
	uint64_t time_ms = clock_steady_ms() + pause_ms;
	drain->retry_at_ms = drain->retry_at_ms ? min_u64(drain->retry_at_ms, time_ms) : time_ms;
}

void drain_hurry(struct link *link)
{
	link->drain.hurry_until_ms = clock_steady_ms() + hurry_ms;
	pthread_mutex_lock(&link->tier->drain.lock);
	if (link->drain.retry_at_ms)
		retry_within(&link->drain, retry_pause_min_ms);
	pthread_mutex_unlock(&link->tier->drain.lock);
	drain_wake(link->tier);
}

void drain_note_leftover(struct link *link)
{
	link->drain.clear_at_ms = clock_steady_ms() + leftover_pause_ms;
}

/* Or the end of the list. */
static struct stuck_key *find_stuck(struct link_drain *drain, struct str key)
{
	struct stuck_key *stuck = drain->stuck;
	while (stuck < drain->stuck + drain->stuck_count && !str_equal(str_from(stuck->key), key))
		stuck++;
	return stuck;
}

/* A key that was refused keeps its own pause, however often other keys bring the second pass round.
 */
static bool is_resting(struct link_drain *drain, struct str key)
{
	const struct stuck_key *stuck = find_stuck(drain, key);
	if (stuck == drain->stuck + drain->stuck_count)
		return false;
	uint64_t now_ms = clock_steady_ms();
	uint64_t due_ms = stuck->last_ms + (now_ms < drain->hurry_until_ms ? retry_pause_min_ms
	                                                                   : drain->retry_pause_ms);
	if (now_ms < due_ms)
		retry_within(drain, due_ms - now_ms);
	return now_ms < due_ms;
}

/* With no reason, takes the key off the list. */
static void note_stuck(struct link *link, struct str key, const char *reason, uint64_t began_ms)
{
	struct link_drain *drain = &link->drain;
	struct stuck_key *stuck = find_stuck(drain, key), *end = drain->stuck + drain->stuck_count;
	if (!reason && stuck < end) {
		free_stuck(stuck);
		*stuck = drain->stuck[--drain->stuck_count];
	}
	if (!reason || stuck == drain->stuck + tier_stuck_keys_max)
		return;
	if (!drain->stuck_count)
		drain->retry_pause_ms = retry_pause_min_ms;
	else if (stuck == drain->stuck)
		drain->retry_pause_ms = min_u64(2 * drain->retry_pause_ms, retry_pause_max_ms);
	if (stuck == end) {
		log_warning("cannot drain s3://%.*s/%.*s: %s", STR_ARG(link->bucket.name),
		            STR_ARG(key), reason);
		*stuck = (struct stuck_key){str_duplicate(key)};
		drain->stuck_count++;
	}
	free(stuck->reason);
	stuck->reason = str_duplicate(str_from(reason));
	stuck->before_last_ms = stuck->last_ms;
	stuck->last_ms = began_ms;
}

/* Through no fault of its key, so the deletes after it must still wait for it. */
static void put_off(struct link_drain *drain, const struct delivery *delivery, uint64_t pause_ms)
{
	if (!delivery->is_delete && (!drain->owed_from || delivery->position < drain->owed_from))
		drain->owed_from = delivery->position;
	memset(drain->rounds, 0, sizeof(drain->rounds));
	retry_within(drain, pause_ms);
}

/*
 * No delete waits for a key that is held, since it may be held for that delete. It is stuck if what
 * it waits for is, so that a flush ends.
 */
static void note_held(struct link *link, const struct delivery *delivery, uint64_t began_ms)
{
	struct link_drain *drain = &link->drain;
	struct str awaited = text_str(&delivery->awaited);
	bool stuck = find_stuck(drain, awaited) < drain->stuck + drain->stuck_count;
	struct problem reason;
	problem_set(&reason, "it waits for %.*s", STR_ARG(awaited));
	note_stuck(link, delivery->sending.key, stuck ? reason.text : NULL, began_ms);
	retry_within(drain, stuck ? drain->retry_pause_ms : held_pause_ms);
}

static void run_delivery(struct errand *errand)
{
	struct delivery *delivery = CONTAINER_OF(errand, struct delivery, errand);
	struct link *link = errand->link;
	struct link_drain *drain = &link->drain;
	uint64_t began_ms = clock_steady_ms();
	enum status status = link->down || link->retired || link->tier->stop_at_ms
	                             ? STATUS_UNAVAILABLE
	                             : delivery_run(delivery);
	pthread_mutex_lock(&link->tier->drain.lock);
	list_remove(&delivery->in_link);
	drain->delivery_count--;
	if (!status) {
		note_stuck(link, delivery->sending.key, NULL, 0);
	} else if (delivery->is_held) {
		note_held(link, delivery, began_ms);
	} else if (status == STATUS_BUSY || status == STATUS_UNAVAILABLE) {
		put_off(drain, delivery, status == STATUS_BUSY ? tick_ms : 0);
	} else {
		note_stuck(link, delivery->sending.key, delivery->sending.problem.text, began_ms);
		retry_within(drain, drain->retry_pause_ms);
	}
	pthread_mutex_unlock(&link->tier->drain.lock);
	drain_wake(link->tier);
	text_free(&delivery->awaited);
	free(delivery);
	link_release(link);
}

static void start_delivery(struct link *link, uint64_t position, struct str key, bool is_delete)
{
	struct delivery *delivery = must_calloc(1, sizeof(*delivery) + key.size);
	memcpy(delivery->key, key.data, key.size);
	delivery->errand = (struct errand){link_hold(link), LANE_DRAIN, run_delivery};
	delivery->position = position;
	delivery->offered_ms = clock_steady_ms();
	delivery->is_delete = is_delete;
	delivery->sending = (struct sending){
		link, {delivery->key, key.size}, .ticket = TICKET_BACKGROUND, .is_drain = true};
	list_append(&link->drain.deliveries, &delivery->in_link);
	link->drain.delivery_count++;
	errand_post(&delivery->errand);
}

enum offer {
	OFFER_TAKEN,
	OFFER_EARLY,
	OFFER_NO_MORE,
};

/*
 * A delete waits for the puts that came before it. Otherwise a rename, or the pruning of an old
 * checkpoint, could leave the backing store with neither the old object nor the new.
 */
static enum offer offer(struct index_txn *txn, struct link *link, uint64_t *position)
{
	struct link_drain *drain = &link->drain;
	struct index_row row;
	struct str key;
	enum status status = tier_rows_seek(txn, TIER_ROW_QUEUE, link->bucket.id, position, &row);
	if (status && status != STATUS_DAMAGED)
		return OFFER_NO_MORE;
	if (status || queue_entry_decode(row.value, &key)) {
		log_error("the queue of bucket %.*s is damaged: run `stoker check`",
		          STR_ARG(link->bucket.name));
		return OFFER_TAKEN;
	}
	struct pending pending = {0};
	if (tier_rows_get_pending(txn, link_name(link, key), &pending))
		pending = (struct pending){0};
	if (!pending.tombstone && is_resting(drain, key))
		return OFFER_TAKEN;
	bool is_early =
		pending.tombstone && max_u64(drain->frontier, *position) < pending.generation;
	list_for_each (item, &drain->deliveries) {
		const struct delivery *other = CONTAINER_OF(item, struct delivery, in_link);
		if (other->position == *position)
			return OFFER_TAKEN;
		is_early |= pending.tombstone && !other->is_delete &&
		            other->position < pending.generation;
	}
	/* Only the second pass can offer that put again, so it must not wait here. */
	if (pending.tombstone && drain->owed_from && drain->owed_from < pending.generation) {
		retry_within(drain, tick_ms);
		return OFFER_TAKEN;
	}
	if (!is_early)
		start_delivery(link, *position, key, pending.tombstone);
	return is_early ? OFFER_EARLY : OFFER_TAKEN;
}

static bool has_slot(const struct link_drain *drain)
{
	return drain->delivery_count < knob(KNOB_UPLOAD_CONCURRENCY);
}

/* It waits at a delete that is early, and does not pass it as the first pass does. */
static bool step_second_pass(struct index_txn *txn, struct link *link)
{
	struct link_drain *drain = &link->drain;
	if (!drain->retry_from && drain->retry_at_ms && clock_steady_ms() >= drain->retry_at_ms) {
		drain->retry_from = 1;
		drain->retry_at_ms = 0;
		memmove(drain->rounds + 1, drain->rounds,
		        sizeof(drain->rounds) - sizeof(*drain->rounds));
		drain->rounds[0] = (struct drain_round){clock_steady_ms(), drain->frontier};
	}
	if (!drain->retry_from)
		return false;
	struct index_row row;
	uint64_t position = drain->retry_from;
	if (tier_rows_seek(txn, TIER_ROW_QUEUE, link->bucket.id, &position, &row) ==
	            STATUS_NOT_FOUND ||
	    position >= drain->frontier) {
		if (drain->owed_from >= drain->retry_from)
			drain->owed_from = 0;
		drain->retry_from = 0;
		return false;
	}
	if (drain->owed_from >= drain->retry_from)
		drain->owed_from = max_u64(drain->owed_from, position);
	if (offer(txn, link, &position) != OFFER_TAKEN)
		return false;
	drain->owed_from += drain->owed_from == position;
	drain->retry_from = position + 1;
	return true;
}

static bool step_first_pass(struct index_txn *txn, struct link *link)
{
	struct link_drain *drain = &link->drain;
	uint64_t position = drain->frontier;
	enum offer result = offer(txn, link, &position);
	if (result == OFFER_NO_MORE) {
		tier_rows_peek_sequence(txn, &drain->frontier);
		return false;
	}
	if (result == OFFER_EARLY)
		retry_within(drain, 0);
	drain->frontier = position + 1;
	return true;
}

/* The passes take turns, so that neither new keys nor a crowd of stuck ones starves the other. */
static enum status dispatch(struct index_txn *txn, void *argument)
{
	struct link *link = argument;
	struct link_drain *drain = &link->drain;
	unsigned fruitless = 0;
	for (size_t rows = 0; fruitless < 2 && has_slot(drain); rows++) {
		if (rows == rows_per_visit) {
			link->tier->drain.woken = true;
			break;
		}
		drain->second_pass_is_next = !drain->second_pass_is_next;
		bool stepped = drain->second_pass_is_next ? step_first_pass(txn, link)
		                                          : step_second_pass(txn, link);
		fruitless = stepped ? 0 : fruitless + 1;
	}
	return STATUS_OK;
}

static void run_chore(struct errand *errand)
{
	struct link *link = errand->link;
	enum chore chore = link->drain.chore;
	if (chore == CHORE_PING)
		link_ping(link);
	else if (leftovers_clear(link))
		link->drain.clear_at_ms = chore == CHORE_FIRST_CLEARING && link->down
		                                  ? at_once
		                                  : clock_steady_ms() + leftover_pause_ms;
	pthread_mutex_lock(&link->tier->drain.lock);
	link->drain.chore = CHORE_NONE;
	link->drain.ping_at_ms = clock_steady_ms() + ping_interval_ms;
	pthread_mutex_unlock(&link->tier->drain.lock);
	drain_wake(link->tier);
	free(errand);
	link_release(link);
}

static void start_chore(struct link *link, enum chore chore)
{
	struct errand *errand = must_calloc(1, sizeof(*errand));
	*errand = (struct errand){link_hold(link), LANE_DRAIN, run_chore};
	link->drain.chore = chore;
	errand_post(errand);
}

/* Returns whether the link needs the thread again soon. */
static bool tend(struct link *link)
{
	struct link_drain *drain = &link->drain;
	uint64_t now_ms = clock_steady_ms(), clear_at_ms = drain->clear_at_ms;
	if (link->reworking)
		return true;
	if (link->down) {
		if (!drain->chore && now_ms >= drain->ping_at_ms)
			start_chore(link, CHORE_PING);
		/* After the outage, in order again. */
		drain->frontier = drain->retry_from = drain->owed_from = 0;
		memset(drain->rounds, 0, sizeof(drain->rounds));
		return true;
	}
	if (!drain->chore && clear_at_ms && now_ms >= clear_at_ms &&
	    atomic_compare_exchange_strong(&drain->clear_at_ms, &clear_at_ms, 0))
		start_chore(link, clear_at_ms == at_once ? CHORE_FIRST_CLEARING : CHORE_CLEARING);
	if (drain->chore != CHORE_FIRST_CLEARING)
		store_read(link->tier->store, dispatch, link);
	return drain->delivery_count || drain->retry_at_ms || drain->retry_from;
}

static void rest(struct drain *drain, uint64_t duration_ms)
{
	uint64_t deadline_ms = clock_steady_ms() + duration_ms;
	pthread_mutex_lock(&drain->bell);
	while (!drain->woken && wait_until_ms(&drain->changed, &drain->bell, deadline_ms))
		;
	pthread_mutex_unlock(&drain->bell);
}

static void *drain_main(void *argument)
{
	struct tier *tier = argument;
	pthread_setname_np(pthread_self(), "stoker-drain");
	thread_work_for(TICKET_BACKGROUND);
	for (tier->drain.woken = false; !tier->drain.stopping; tier->drain.woken = false) {
		bool busy = false;
		pace_sample(tier);
		room_watch(tier);
		uint64_t id = 0;
		for (struct link *link; (link = links_next(tier, id)); link_release(link)) {
			id = link->bucket.id;
			link_end_overdue_searches(link);
			pthread_mutex_lock(&tier->drain.lock);
			busy |= !tier->stop_at_ms && tend(link);
			pthread_mutex_unlock(&tier->drain.lock);
		}
		if (!tier->drain.stopping)
			rest(&tier->drain, busy ? tick_ms : id ? linked_tick_ms : idle_tick_ms);
	}
	return NULL;
}

bool drain_start(struct tier *tier, struct problem *problem)
{
	int error = pthread_create(&tier->drain.thread, NULL, drain_main, tier);
	tier->drain.started = !error;
	return !error || problem_set(problem, "cannot start a thread: %s", strerror(error));
}

void drain_stop(struct tier *tier)
{
	tier->drain.stopping = true;
	drain_wake(tier);
	if (tier->drain.started)
		pthread_join(tier->drain.thread, NULL);
}
