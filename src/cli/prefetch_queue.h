/*
 * The objects that a prefetch has still to fetch, in the order of their list. One thread adds them,
 * and each worker takes the earliest that is free: a batch of small ones, or a range of a large
 * one.
 */
#pragma once

#include <jansson.h>

#include "s3client/objects.h"

enum {
	prefetch_workers = 16,
	prefetch_batch_size_max = 32, /* keys; escaped as JSON they still fit one call */
	prefetch_named_max = 100,     /* keys that failed */
};

#define PREFETCH_SIZE_UNKNOWN UINT64_MAX

struct prefetch_queue;

struct prefetch_range {
	struct wanted *object;
	struct s3client_name name; /* terminated */
	uint64_t offset, size;
};

/* Ranges in one bucket. Only its worker reads it, and only the queue changes it. */
struct prefetch_batch {
	struct prefetch_range ranges[prefetch_batch_size_max];
	size_t count;
	bool held; /* the server has refused it for now */
};

struct prefetch_tally {
	uint64_t listed, objects, missing, failed;
	uint64_t bytes, fetched_bytes;
	double fraction; /* negative until the end of the list is in sight */
	bool held, over;
};

struct prefetch_queue *prefetch_queue_create(uint64_t range_size);
void prefetch_queue_destroy(struct prefetch_queue *queue);

/* Adding never waits: the lister pauses while the queue is long. */
void prefetch_queue_add(struct prefetch_queue *queue, struct s3client_name name, uint64_t size);
bool prefetch_queue_is_long(struct prefetch_queue *queue);
void prefetch_queue_end_list(struct prefetch_queue *queue);

/* Returns whether this call was the one that stopped it. */
bool prefetch_queue_stop(struct prefetch_queue *queue);

/*
 * What the worker is to send next: the rest of its batch, or a new one. It waits for work, and
 * behind any earlier batch that is held, so that room goes to what is read first. NULL at the end.
 */
const struct prefetch_batch *prefetch_queue_next(struct prefetch_queue *queue, unsigned worker);

/* Takes the server's results for the first ranges of the worker's batch. */
void prefetch_queue_settle(struct prefetch_queue *queue, unsigned worker, json_t *results);
void prefetch_queue_hold(struct prefetch_queue *queue, unsigned worker);

/* Waits up to `wait_ms` for the queue to be over. */
struct prefetch_tally prefetch_queue_tally(struct prefetch_queue *queue, uint64_t wait_ms);

/* Once the workers have ended: the first key that is not whole, or STR_NONE, and those that failed.
 */
struct s3client_name prefetch_queue_first(const struct prefetch_queue *queue);
json_t *prefetch_queue_failures(const struct prefetch_queue *queue);
