/* The commit thread. Whoever arrives while one transaction is being synced shares the next. */
#include "index/internal.h"

#include "base/clock.h"
#include "runtime/event.h"
#include "runtime/runtime.h"
#include "telemetry/telemetry.h"

enum {
	batch_changes_max = 512,
	/* Each row may dirty a page, which takes memory, and spare space on a full drive. */
	batch_rows_max = 2000,
	/* What the others may add to a transaction that a serving change waits for. */
	shared_rows_max = 200,
	leading_changes_max = 16,
};

struct change {
	struct fair_item turn;
	struct list link; /* in its batch */
	unsigned cuts;    /* how many batches have ended just before it */
	index_change *apply;
	void *argument;
	enum status status;
	bool withdrawn; /* it failed after writing, so the batch runs again without it */
	struct event decided;
};

/* Moves the changes from `first` on to the front of `postponed`. */
static void postpone(struct list *postponed, struct list *batch, const struct list *first)
{
	for (struct list *last = NULL; last != first;) {
		last = batch->previous;
		list_remove(last);
		list_prepend(postponed, last);
	}
}

/* False if a change left half of itself in the transaction. */
static bool apply_batch(struct index_txn *txn, struct list *batch)
{
	txn->rows_written = 0;
	bool serves = false;
	list_for_each (link, batch) {
		struct change *change = CONTAINER_OF(link, struct change, link);
		size_t rows_before = txn->rows_written;
		bool serving = change->turn.ticket.class == CLASS_SERVING;
		serves |= serving;
		if (rows_before >= (serves && !serving ? shared_rows_max : batch_rows_max)) {
			change->cuts++;
			postpone(&txn->index->postponed, batch, link);
			break;
		}
		if (change->withdrawn)
			continue;
		change->status = change->apply(txn, change->argument);
		change->withdrawn = change->status && txn->rows_written > rows_before;
		if (change->withdrawn)
			return false;
	}
	return true;
}

static int run_batch(struct index_txn *txn, struct list *batch)
{
	struct index *index = txn->index;
	for (;;) {
		memset(txn->cursors, 0,
		       sizeof(txn->cursors)); /* they end with a write transaction */
		int error = mdb_txn_begin(index->environment, NULL, 0, &txn->lmdb);
		if (error)
			return error;
		if (apply_batch(txn, batch))
			break;
		mdb_txn_abort(txn->lmdb);
	}
	int error = txn->rows_written && index->commit_hook
	                    ? index->commit_hook(index->commit_hook_context)
	                    : 0;
	if (!error)
		return mdb_txn_commit(txn->lmdb);
	mdb_txn_abort(txn->lmdb);
	return error;
}

static void commit_batch(struct index_txn *txn, struct list *batch)
{
	uint64_t started_ns = clock_steady_ns();
	index_keep_spare_space(txn->index);
	enum status failure = index_status(run_batch(txn, batch));
	/* Counted before anyone hears of the commit. */
	telemetry_add(COUNTER_COMMITS, 1);
	telemetry_observe(HISTOGRAM_COMMIT_NS, clock_steady_ns() - started_ns);
	for (struct list *link; (link = list_pop(batch));) {
		struct change *change = CONTAINER_OF(link, struct change, link);
		/* Even a refusal may rest on a neighbour's write that is now undone. */
		if (failure)
			change->status = failure == STATUS_NOT_FOUND ? STATUS_DAMAGED : failure;
		telemetry_add(COUNTER_COMMITTED_CHANGES, 1);
		event_set(&change->decided);
	}
}

/* A background change is a whole slice of its work, so one is enough for a batch. */
static bool may_join(const struct fair_item *item, void *has_background)
{
	return item->ticket.class != CLASS_BACKGROUND || item->ticket.tenant ||
	       !*(bool *)has_background || !runtime_is_serving();
}

/* None if the last leaders filled their batch alone: what was postponed would starve. */
static size_t leaders_max(const struct list *postponed)
{
	bool passed_over = !list_is_empty(postponed) &&
	                   CONTAINER_OF(postponed->next, struct change, link)->cuts > 1;
	return passed_over ? 0 : leading_changes_max;
}

/* New serving changes lead; then comes what was postponed. */
static void gather(struct index *index, struct list *batch)
{
	bool has_background = false;
	size_t count = 0, leading = 0, leading_max = leaders_max(&index->postponed);
	for (struct list *link; (link = list_pop(&index->postponed)); count++)
		list_append(batch, link);
	struct list *others = batch->next;
	for (struct fair_item *next; count < batch_changes_max &&
	                             (next = fair_next(&index->queue, may_join, &has_background));
	     count++) {
		fair_take(&index->queue, next);
		has_background |= next->ticket.class == CLASS_BACKGROUND;
		bool leads = next->ticket.class == CLASS_SERVING && leading++ < leading_max;
		list_append(leads ? others : batch, &CONTAINER_OF(next, struct change, turn)->link);
	}
}

void *index_commit_main(void *argument)
{
	struct index *index = argument;
	struct index_txn txn = {.index = index};
	pthread_setname_np(pthread_self(), "stoker-commit");
	index_in_use++;
	for (;;) {
		struct list batch;
		list_init(&batch);
		pthread_mutex_lock(&index->lock);
		while (!index->queue.count && list_is_empty(&index->postponed) && !index->stopping)
			pthread_cond_wait(&index->work, &index->lock);
		gather(index, &batch);
		pthread_mutex_unlock(&index->lock);
		if (list_is_empty(&batch))
			break;
		commit_batch(&txn, &batch);
	}
	text_free(&txn.scratch);
	return NULL;
}

yields enum status index_commit(struct index *index, index_change *apply, void *argument)
{
	struct change change = {.apply = apply, .argument = argument};
	pthread_mutex_lock(&index->lock);
	fair_add(&index->queue, &change.turn, fiber_ticket(), 1);
	pthread_mutex_unlock(&index->lock);
	pthread_cond_signal(&index->work);
	event_wait_for(&change.decided, WAIT_COMMIT);
	return change.status;
}

void index_set_commit_hook(struct index *index, int (*hook)(void *context), void *context)
{
	pthread_mutex_lock(&index->lock);
	index->commit_hook = hook;
	index->commit_hook_context = context;
	pthread_mutex_unlock(&index->lock);
}
