#include "jobs/jobs.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "jobs/expire.h"
#include "store/upkeep.h"

enum {
	/* Lets deletes gather, so that a burst of them shares few commits. */
	reclaim_pause_ms = 100,
	/* A reader that lets go of a deleted object, or a neighbour that frees space, wakes no one.
	 */
	reclaim_interval_ms = 1000,
	expire_interval_ms = 60 * 1000,
};

struct jobs {
	struct store *store;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	atomic_bool stopping, woken;
	pthread_t threads[2];
	size_t thread_count;
};

static void announce(struct jobs *jobs)
{
	pthread_mutex_lock(&jobs->lock);
	pthread_cond_broadcast(&jobs->changed);
	pthread_mutex_unlock(&jobs->lock);
}

static void wake(void *context)
{
	struct jobs *jobs = context;
	if (!atomic_exchange(&jobs->woken, true))
		announce(jobs);
}

/* Until the time is up, or `*until` is set. False when the jobs are stopping. */
static bool rest(struct jobs *jobs, uint64_t duration_ms, const atomic_bool *until)
{
	uint64_t deadline_ms = clock_steady_ms() + duration_ms;
	struct timespec deadline = {(time_t)(deadline_ms / 1000),
	                            (long)(deadline_ms % 1000 * 1000000)};
	pthread_mutex_lock(&jobs->lock);
	while (!jobs->stopping && !(until && *until) &&
	       !pthread_cond_timedwait(&jobs->changed, &jobs->lock, &deadline))
		;
	pthread_mutex_unlock(&jobs->lock);
	return !jobs->stopping;
}

/* Files first and between all else: on a full drive, each step needs what the last has freed. */
static void reclaim_round(struct jobs *jobs, struct upkeep *upkeep)
{
	bool garbage = true, packs = true, files = true;
	while (!jobs->stopping && (garbage || packs || files)) {
		garbage = garbage && upkeep_collect_garbage(upkeep);
		files = upkeep_remove_files(upkeep);
		if (garbage || files)
			continue;
		upkeep_restock(upkeep);
		packs = packs && upkeep_compact(upkeep);
		garbage = packs && atomic_exchange(&jobs->woken, false);
	}
}

static void *reclaim_main(void *argument)
{
	struct jobs *jobs = argument;
	struct upkeep upkeep = {jobs->store};
	pthread_setname_np(pthread_self(), "stoker-reclaim");
	do {
		jobs->woken = false;
		reclaim_round(jobs, &upkeep);
	} while (rest(jobs, reclaim_pause_ms, NULL) &&
	         rest(jobs, reclaim_interval_ms, &jobs->woken));
	return NULL;
}

static void *expire_main(void *argument)
{
	struct jobs *jobs = argument;
	struct expire_state state = {0};
	pthread_setname_np(pthread_self(), "stoker-expire");
	do
		expire_pass(&state, jobs->store, clock_wall_ms(), &jobs->stopping);
	while (rest(jobs, expire_interval_ms, NULL));
	expire_state_free(&state);
	return NULL;
}

struct jobs *jobs_start(struct store *store, struct problem *problem)
{
	static void *(*const mains[])(void *) = {reclaim_main, expire_main};
	struct jobs *jobs = must_calloc(1, sizeof(*jobs));
	_Static_assert(COUNT_OF(mains) == COUNT_OF(jobs->threads), "a thread for each job");
	jobs->store = store;
	pthread_mutex_init(&jobs->lock, NULL);
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&jobs->changed, &attributes);
	store_set_waker(store, wake, jobs);
	for (; jobs->thread_count < COUNT_OF(mains); jobs->thread_count++) {
		int error = pthread_create(&jobs->threads[jobs->thread_count], NULL,
		                           mains[jobs->thread_count], jobs);
		if (error) {
			problem_set(problem, "cannot start a thread: %s", strerror(error));
			jobs_stop(jobs);
			return NULL;
		}
	}
	return jobs;
}

void jobs_stop(struct jobs *jobs)
{
	store_set_waker(jobs->store, NULL, NULL);
	jobs->stopping = true;
	announce(jobs);
	while (jobs->thread_count)
		pthread_join(jobs->threads[--jobs->thread_count], NULL);
	free(jobs);
}
