#include "cli/prefetch_queue.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/wait.h"
#include "cli/remote.h"

enum {
	long_length = 50000,
	batch_bytes_max = 4 << 20,
};

struct wanted {
	struct list link;
	struct s3client_name name;
	uint64_t number, size;
	uint64_t claimed; /* the offset of the next range to hand out */
	unsigned busy;    /* ranges in batches */
	bool failed;
	char text[];
};

struct prefetch_queue {
	pthread_mutex_t lock;
	pthread_cond_t work, over;
	uint64_t range_size;
	struct list objects;
	uint64_t length;
	bool list_ended, stopped;
	uint64_t sized_objects, sized_bytes; /* all whose size was ever known */
	struct prefetch_tally tally;
	json_t *failures;
	struct prefetch_batch batches[prefetch_workers];
};

struct prefetch_queue *prefetch_queue_create(uint64_t range_size)
{
	struct prefetch_queue *queue = must_calloc(1, sizeof(*queue));
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->work, NULL);
	pthread_cond_init(&queue->over, NULL);
	list_init(&queue->objects);
	queue->range_size = range_size;
	queue->failures = json_array();
	return queue;
}

void prefetch_queue_destroy(struct prefetch_queue *queue)
{
	for (struct list *link; (link = list_pop(&queue->objects));)
		free(CONTAINER_OF(link, struct wanted, link));
	json_decref(queue->failures);
	pthread_cond_destroy(&queue->over);
	pthread_cond_destroy(&queue->work);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

static bool is_over(const struct prefetch_queue *queue)
{
	return queue->stopped || (queue->list_ended && !queue->length);
}

static void unlock_and_wake(struct prefetch_queue *queue)
{
	pthread_cond_broadcast(&queue->work);
	if (is_over(queue))
		pthread_cond_signal(&queue->over);
	pthread_mutex_unlock(&queue->lock);
}

static void set_size(struct prefetch_queue *queue, struct wanted *object, uint64_t size)
{
	if (object->size == PREFETCH_SIZE_UNKNOWN)
		queue->sized_objects++;
	else
		queue->sized_bytes -= object->size;
	queue->sized_bytes += size;
	object->size = size;
}

void prefetch_queue_add(struct prefetch_queue *queue, struct s3client_name name, uint64_t size)
{
	struct wanted *object =
		must_calloc(1, sizeof(*object) + name.bucket.size + name.key.size + 2);
	char *bucket = object->text, *key = bucket + name.bucket.size + 1;
	object->name.bucket =
		(struct str){memcpy(bucket, name.bucket.data, name.bucket.size), name.bucket.size};
	object->name.key = (struct str){memcpy(key, name.key.data, name.key.size), name.key.size};
	object->size = PREFETCH_SIZE_UNKNOWN;

	pthread_mutex_lock(&queue->lock);
	if (size != PREFETCH_SIZE_UNKNOWN)
		set_size(queue, object, size);
	object->number = queue->tally.listed++;
	list_append(&queue->objects, &object->link);
	queue->length++;
	unlock_and_wake(queue);
}

bool prefetch_queue_is_long(struct prefetch_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	bool is_long = queue->length >= long_length;
	pthread_mutex_unlock(&queue->lock);
	return is_long;
}

void prefetch_queue_end_list(struct prefetch_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->list_ended = true;
	unlock_and_wake(queue);
}

bool prefetch_queue_stop(struct prefetch_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	bool first = !queue->stopped;
	queue->stopped = true;
	unlock_and_wake(queue);
	return first;
}

/* Until its first range has told an object's size, there is no second. */
static bool has_free_range(const struct wanted *object)
{
	return !object->failed && (!object->claimed || (object->size != PREFETCH_SIZE_UNKNOWN &&
	                                                object->claimed < object->size));
}

static uint64_t likely_size(const struct prefetch_queue *queue)
{
	uint64_t seen = queue->sized_objects + queue->tally.missing;
	return seen ? queue->sized_bytes / seen : queue->range_size;
}

static void fill(struct prefetch_queue *queue, struct prefetch_batch *batch)
{
	/* A short list is spread over all workers. */
	size_t count_max = min_u64(queue->length / prefetch_workers + 1, prefetch_batch_size_max);
	uint64_t bytes = 0;
	list_for_each (link, &queue->objects) {
		struct wanted *object = CONTAINER_OF(link, struct wanted, link);
		if (!has_free_range(object))
			continue;
		bytes += object->size == PREFETCH_SIZE_UNKNOWN ? likely_size(queue)
		                                               : object->size - object->claimed;
		if (batch->count && (batch->count == count_max || bytes > batch_bytes_max ||
		                     !str_equal(object->name.bucket, batch->ranges[0].name.bucket)))
			return;
		batch->ranges[batch->count++] = (struct prefetch_range){
			object, object->name, object->claimed, queue->range_size};
		object->claimed += queue->range_size;
		object->busy++;
	}
}

static bool is_behind_held(const struct prefetch_queue *queue, const struct prefetch_range *ours)
{
	for (size_t i = 0; i < prefetch_workers; i++) {
		const struct prefetch_range *other = queue->batches[i].ranges;
		if (queue->batches[i].held &&
		    (other->object == ours->object ? other->offset < ours->offset
		                                   : other->object->number < ours->object->number))
			return true;
	}
	return false;
}

const struct prefetch_batch *prefetch_queue_next(struct prefetch_queue *queue, unsigned worker)
{
	struct prefetch_batch *batch = &queue->batches[worker];
	pthread_mutex_lock(&queue->lock);
	while (!is_over(queue)) {
		if (!batch->count)
			fill(queue, batch);
		if (batch->count && !is_behind_held(queue, batch->ranges))
			break;
		pthread_cond_wait(&queue->work, &queue->lock);
	}
	bool over = is_over(queue);
	pthread_mutex_unlock(&queue->lock);
	return over ? NULL : batch;
}

static void count_failure(struct prefetch_queue *queue, struct wanted *object, json_t *result)
{
	if (object->failed)
		return;
	object->failed = true;
	if (json_is_true(json_object_get(result, "missing")))
		queue->tally.missing++;
	else
		queue->tally.failed++;
	if (json_array_size(queue->failures) < prefetch_named_max)
		json_array_append_new(queue->failures,
		                      json_pack("{ss ss sO}", "bucket", object->name.bucket.data,
		                                "key", object->name.key.data, "reason",
		                                json_object_get(result, "error")));
}

/* Returns whether the range is done with; if not, it is what remains. */
static bool advance(struct prefetch_queue *queue, struct prefetch_range *range, json_t *result)
{
	if (json_object_get(result, "error")) {
		count_failure(queue, range->object, result);
		return true;
	}
	uint64_t bytes = min_u64(remote_number(result, "bytes"), range->size);
	set_size(queue, range->object, remote_number(result, "object_bytes"));
	queue->tally.bytes += bytes;
	queue->tally.fetched_bytes += remote_number(result, "fetched_bytes");
	range->offset += bytes;
	range->size -= bytes;
	return !range->size || range->offset >= range->object->size;
}

static void release(struct prefetch_queue *queue, struct wanted *object)
{
	if (--object->busy || has_free_range(object))
		return;
	queue->tally.objects += !object->failed;
	list_remove(&object->link);
	queue->length--;
	free(object);
}

void prefetch_queue_settle(struct prefetch_queue *queue, unsigned worker, json_t *results)
{
	struct prefetch_batch *batch = &queue->batches[worker];
	pthread_mutex_lock(&queue->lock);
	size_t kept = 0;
	for (size_t i = 0; i < batch->count; i++) {
		json_t *result = json_array_get(results, i);
		if (result && advance(queue, &batch->ranges[i], result))
			release(queue, batch->ranges[i].object);
		else
			batch->ranges[kept++] = batch->ranges[i];
	}
	batch->count = kept;
	batch->held = false;
	unlock_and_wake(queue);
}

void prefetch_queue_hold(struct prefetch_queue *queue, unsigned worker)
{
	pthread_mutex_lock(&queue->lock);
	queue->batches[worker].held = true;
	pthread_mutex_unlock(&queue->lock);
}

static double fraction_done(const struct prefetch_queue *queue)
{
	const struct prefetch_tally *tally = &queue->tally;
	if (!queue->list_ended || !queue->sized_bytes)
		return -1;
	uint64_t known = min_u64(queue->sized_objects + tally->missing, tally->listed);
	double unknown_bytes = (double)(tally->listed - known) * (double)likely_size(queue);
	return (double)tally->bytes / ((double)queue->sized_bytes + unknown_bytes);
}

struct prefetch_tally prefetch_queue_tally(struct prefetch_queue *queue, uint64_t wait_ms)
{
	uint64_t until_ms = clock_steady_ms() + wait_ms;
	pthread_mutex_lock(&queue->lock);
	while (wait_ms && !is_over(queue) && wait_until_ms(&queue->over, &queue->lock, until_ms))
		continue;
	struct prefetch_tally tally = queue->tally;
	tally.fraction = fraction_done(queue);
	tally.over = is_over(queue);
	for (size_t i = 0; i < prefetch_workers; i++)
		tally.held |= queue->batches[i].held;
	pthread_mutex_unlock(&queue->lock);
	return tally;
}

struct s3client_name prefetch_queue_first(const struct prefetch_queue *queue)
{
	if (!queue->length)
		return (struct s3client_name){0};
	return CONTAINER_OF(queue->objects.next, struct wanted, link)->name;
}

json_t *prefetch_queue_failures(const struct prefetch_queue *queue)
{
	return queue->failures;
}
