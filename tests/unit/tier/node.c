#include "tier/node.h"

#include <stdlib.h>

#include "base/pairs.h"
#include "base/wait.h"
#include "store/simulated_disk.h"
#include "telemetry/knobs.h"
#include "tier/audit.h"
#include "tier/client.h"
#include "tier/reclaim.h"

enum {
	reclaim_interval_ms = 20
};

static void wake(void *context)
{
	struct node *node = context;
	pthread_mutex_lock(&node->lock);
	node->woken = true;
	pthread_cond_signal(&node->changed);
	pthread_mutex_unlock(&node->lock);
}

static bool rest(struct node *node)
{
	uint64_t until_ms = clock_steady_ms() + reclaim_interval_ms;
	pthread_mutex_lock(&node->lock);
	while (!node->woken && !node->stopping &&
	       wait_until_ms(&node->changed, &node->lock, until_ms))
		;
	node->woken = false;
	bool stopping = node->stopping;
	pthread_mutex_unlock(&node->lock);
	return !stopping;
}

/* The server's job pauses between rounds, which would be most of a test's time. */
static void *reclaim(void *argument)
{
	struct node *node = argument;
	struct upkeep upkeep = {node->fixture.store};
	for (; rest(node); node->reclaim_rounds++)
		if (!node->reclaimer_is_held)
			tier_reclaim(node->tier, &upkeep, &node->stopping);
	return NULL;
}

static void start(struct node *node)
{
	struct problem problem = {""};
	fixture_open(&node->fixture);
	upkeep_prepare(&(struct upkeep){node->fixture.store});
	node->tier = tier_start(node->fixture.store, &(struct tier_options){fake_open}, &problem);
	assert_string_equal(problem.text, "");
	node->stopping = false;
	store_set_waker(node->fixture.store, wake, node);
	assert_int_equal(pthread_create(&node->reclaimer, NULL, reclaim, node), 0);
}

static void stop(struct node *node)
{
	if (!node->tier)
		return;
	tier_wind_down(node->tier, 0);
	for (size_t i = 0; i < node_tasks_max; i++)
		if (node->tasks[i].run)
			pthread_join(node->tasks[i].thread, NULL);
	memset(node->tasks, 0, sizeof(node->tasks));

	pthread_mutex_lock(&node->lock);
	node->stopping = true;
	pthread_cond_signal(&node->changed);
	pthread_mutex_unlock(&node->lock);
	pthread_join(node->reclaimer, NULL);
	tier_stop(node->tier);
	node->tier = NULL;
	fixture_close(&node->fixture);
}

struct node *node_create(uint64_t disk_bytes)
{
	return node_create_on(1, disk_bytes);
}

struct node *node_create_on(size_t drives, uint64_t disk_bytes)
{
	content_fill(1, 0, NULL, 0); /* makes its table, before any other thread can */
	fakes_reset();
	struct node *node = must_calloc(1, sizeof(*node));
	node->fake = fake_at(0);
	pthread_mutex_init(&node->lock, NULL);
	pthread_cond_init(&node->changed, NULL);
	fixture_prepare(&node->fixture, drives);
	node->fixture.options.disk_bytes = disk_bytes;
	node->fixture.options.seam = &sparse_disk;
	start(node);
	node_set(node, "backing", fake_url(node->fake));
	node_set(node, "revalidate", "never");
	return node;
}

void node_destroy(struct node *node)
{
	stop(node);
	fixture_destroy(&node->fixture);
	free(node);
	fakes_reset();
}

void node_restart(struct node *node)
{
	stop(node);
	start(node);
}

void node_await_reclaimer(struct node *node)
{
	uint64_t rounds = node->reclaim_rounds;
	wake(node);
	AWAIT(node->reclaim_rounds >= rounds + 2);
}

int node_setup(void **state)
{
	*state = node_create(0);
	return 0;
}

int node_teardown(void **state)
{
	if (*state)
		node_destroy(*state);
	return 0;
}

enum status node_configure(struct node *node, const char *name, const char *value, bool force)
{
	struct fixture *fixture = &node->fixture;
	struct problem problem = {""};
	struct text changes = {0};
	pairs_append(&changes, str_from(name), str_from(value));
	enum status status =
		tier_configure(node->tier, &fixture->bucket, text_str(&changes), force, &problem);
	text_free(&changes);
	assert_int_equal(status != STATUS_OK, problem.text[0] != 0);
	assert_int_equal(
		store_bucket_find(fixture->store, STR("bucket"), &fixture->arena, &fixture->bucket),
		STATUS_OK);
	return status;
}

void node_set(struct node *node, const char *name, const char *value)
{
	assert_int_equal(node_configure(node, name, value, false), STATUS_OK);
}

static void *run_task(void *argument)
{
	struct task *task = argument;
	task->status = task->run(task);
	task->done = true;
	return NULL;
}

struct task *task_start(struct node *node, enum status (*run)(struct task *task), const char *key,
                        struct content content)
{
	size_t i = 0;
	while (node->tasks[i].run)
		assert_true(++i < node_tasks_max);
	struct task *task = &node->tasks[i];
	*task = (struct task){run, key, content, node};
	assert_int_equal(pthread_create(&task->thread, NULL, run_task, task), 0);
	return task;
}

enum status task_finish(struct task *task)
{
	AWAIT(task->done);
	pthread_join(task->thread, NULL);
	task->run = NULL;
	return task->status;
}

void node_expect_nothing_stored(struct node *node)
{
	node_flush(node);
	if (fake_census(node->fake).leftovers) /* a running server lets them lie for some seconds */
		node_restart(node);
	AWAIT(!fake_census(node->fake).leftovers && !audit_loose_rows(node));
	assert_int_equal(fake_census(node->fake).objects, 0);
	struct tier_report report = node_report(node);
	assert_int_equal(report.dirty_keys + report.dirty_bytes, 0);
	assert_int_equal(report.cached_bytes + report.pinned_bytes, 0);
	stop(node);
	fixture_expect_nothing_stored(&node->fixture);
}
