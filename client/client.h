/*
 * A client and its workers. A worker is what one thread needs to move bytes: two connections and a
 * buffer, each made when first wanted. A thread never waits for a worker while it holds one.
 *
 * No thread outlasts a call, so the child of a fork lacks nothing but connections of its own.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "failure.h"
#include "server.h"

enum {
	client_workers_max = 256
};

struct worker {
	struct stoker_client *client;
	bool busy;
	atomic_bool *cancelled; /* ends its requests early; or NULL */
	struct s3client *s3;
	char *buffer;
	size_t buffer_size;

	/* Other threads give leases back through the door, so changing these two takes the lock. */
	pthread_mutex_t door_lock;
	int door;                     /* or -1 */
	_Atomic uint64_t door_serial; /* differs for each connection; 0 without one */
};

struct stoker_client {
	struct s3client_config config;
	uint32_t flags;
	char *local_socket; /* or NULL */
	_Atomic uint64_t last_door_serial;
	atomic_uint waiting; /* for a worker */

	/* Under client_lock, as each worker's `busy` is. */
	struct list link;
	size_t references;
	pthread_cond_t worker_freed;
	struct server server;

	size_t worker_count;
	struct worker workers[];
};

/* One lock for all clients and their objects, held only for moments, and across a fork. */
void client_lock(void);
void client_unlock(void);

void client_retain(struct stoker_client *client);

struct worker *worker_take(struct stoker_client *client);
/* NULL if none is free, or others wait for one. */
struct worker *worker_try_take(struct stoker_client *client);
void worker_give(struct worker *worker);

struct s3client *worker_s3(struct worker *worker);

/* After worker_s3. UINT64_MAX restores the client's own time-out. */
void worker_limit_patience(struct worker *worker, uint64_t timeout_ms);

/* Aligned for direct reads, and good until the next call. NULL without memory. */
char *worker_buffer(struct worker *worker, size_t size);

void worker_close_door(struct worker *worker);
