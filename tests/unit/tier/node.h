/*
 * A store with its tiers and a thread that reclaims space, whose bucket lies over a fake. What
 * returns a status may be called from any thread; the rest asserts, and is for the test's own.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "base/clock.h"
#include "tier/fake.h"
#include "tier/objects.h"
#include "tier/reader.h"

enum {
	node_tasks_max = 16,
	patience_ms = 60 * 1000, /* only a test that fails waits this long */
};

#define AWAIT(condition)                                                                           \
	for (uint64_t began_ms_ = clock_steady_ms(); !(condition);                                 \
	     nanosleep(&(struct timespec){0, 500 * 1000}, NULL))                                   \
		if (!clock_was_within(began_ms_, patience_ms))                                     \
	fail_msg("waited in vain for %s", #condition)

#define NOTHING ((struct content){0})

/* A client on a thread of its own. */
struct task {
	enum status (*run)(struct task *task);
	const char *key;
	struct content content;

	struct node *node;
	pthread_t thread;
	atomic_bool done;
	enum status status;
};

struct node {
	struct fixture fixture;
	struct tier *tier;
	struct fake *fake;

	pthread_t reclaimer;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool woken;
	atomic_bool stopping;
	_Atomic uint64_t reclaim_rounds;
	atomic_bool reclaimer_is_held; /* its rounds then do nothing */

	struct task tasks[node_tasks_max];
};

/* Over an empty first fake, with write-back and `revalidate=never`. 0 bytes for no limit. */
struct node *node_create(uint64_t disk_bytes);
struct node *node_create_on(size_t drives, uint64_t disk_bytes);
void node_destroy(struct node *node);
void node_restart(struct node *node);

/* Returns once all that can be freed or must be evicted by now has been. */
void node_await_reclaimer(struct node *node);

/* For cmocka: a node with no limit. */
int node_setup(void **state);
int node_teardown(void **state);
#define NODE_TEST(name) cmocka_unit_test_setup_teardown(name, node_setup, node_teardown)

/* Both are for the test's own thread, while no task runs. */
enum status node_configure(struct node *node, const char *name, const char *value, bool force);
void node_set(struct node *node, const char *name, const char *value);

struct task *task_start(struct node *node, enum status (*run)(struct task *task), const char *key,
                        struct content content);
enum status task_finish(struct task *task);

/* Once every key is gone: nothing is left on the drives, in the index or in the backing store. */
void node_expect_nothing_stored(struct node *node);
