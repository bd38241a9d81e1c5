/* The commit thread. Whoever arrives while one transaction is being synced shares the next. */
#include "index/internal.h"

#include "base/clock.h"
#include "runtime/event.h"
#include "telemetry/telemetry.h"

enum {
	batch_changes_max = 512,
	/* Each row may dirty a page, which takes memory, and spare space on a full drive. */
	batch_rows_max = 2000,
};

struct change {
	struct list link;
	index_change *apply;
	void *argument;
	enum status status;
	bool withdrawn; /* it failed after writing, so the batch runs again without it */
	struct event decided;
};

/* Puts the changes from `first` on back at the head of the queue. */
static void postpone(struct index *index, struct list *batch, const struct list *first)
{
	pthread_mutex_lock(&index->lock);
	for (struct list *last = NULL; last != first;) {
		last = batch->previous;
		list_remove(last);
		list_prepend(&index->queue, last);
	}
	pthread_mutex_unlock(&index->lock);
}

/* False if a change left half of itself in the transaction. */
static bool apply_batch(struct index_txn *txn, struct list *batch)
{
	txn->rows_written = 0;
	list_for_each (link, batch) {
		struct change *change = CONTAINER_OF(link, struct change, link);
		size_t rows_before = txn->rows_written;
		if (rows_before >= batch_rows_max) {
			postpone(txn->index, batch, link);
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
	uint64_t started_ns = clock_steady_ns(), count = 0;
	index_keep_spare_space(txn->index);
	enum status failure = index_status(run_batch(txn, batch));
	for (struct list *link; (link = list_pop(batch)); count++) {
		struct change *change = CONTAINER_OF(link, struct change, link);
		/* Even a refusal may rest on a neighbour's write that is now undone. */
		if (failure)
			change->status = failure == STATUS_NOT_FOUND ? STATUS_DAMAGED : failure;
		event_set(&change->decided);
	}
	telemetry_add(COUNTER_COMMITS, 1);
	telemetry_add(COUNTER_COMMITTED_CHANGES, count);
	telemetry_observe(HISTOGRAM_COMMIT_NS, clock_steady_ns() - started_ns);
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
		while (list_is_empty(&index->queue) && !index->stopping)
			pthread_cond_wait(&index->work, &index->lock);
		for (size_t i = 0; i < batch_changes_max && !list_is_empty(&index->queue); i++)
			list_append(&batch, list_pop(&index->queue));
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
	list_append(&index->queue, &change.link);
	pthread_mutex_unlock(&index->lock);
	pthread_cond_signal(&index->work);
	event_wait(&change.decided);
	return change.status;
}

void index_set_commit_hook(struct index *index, int (*hook)(void *context), void *context)
{
	pthread_mutex_lock(&index->lock);
	index->commit_hook = hook;
	index->commit_hook_context = context;
	pthread_mutex_unlock(&index->lock);
}
