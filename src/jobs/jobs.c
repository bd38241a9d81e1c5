#include "jobs/jobs.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/wait.h"
#include "jobs/expire.h"
#include "jobs/job.h"
#include "runtime/runtime.h"
#include "store/upkeep.h"

enum {
	expire_interval_ms = 60 * 1000
};

static void job_expire(const struct job *job)
{
	struct expire_state state = {0};
	do
		expire_pass(&state, job->store, job->tier, clock_wall_ms(),
		            &job->signals->stopping);
	while (job_rest(job, expire_interval_ms, NULL));
	expire_state_free(&state);
}

static const struct job_kind {
	const char *thread_name;
	void (*run)(const struct job *job);
} kinds[] = {
	{"stoker-reclaim", job_reclaim},
	{"stoker-expire", job_expire},
	{"stoker-scrub", job_scrub},
	{"stoker-shrink", job_shrink},
	{"stoker-search", job_find_checkpoints},
	{"stoker-retain", job_tend_checkpoints},
	{"stoker-copy", job_copy_index},
};

struct jobs {
	struct store *store;
	struct tier *tier;
	struct job_signals signals;
	struct shrink_desk *shrink_desk;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct job_thread {
		struct job job;
		const struct job_kind *kind;
		pthread_t thread;
	} threads[COUNT_OF(kinds)];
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
	if (!atomic_exchange(&jobs->signals.woken, true) || *tier_room_is_wanted(jobs->tier))
		announce(jobs);
}

struct shrink_desk *jobs_shrink_desk(struct jobs *jobs)
{
	return jobs->shrink_desk;
}

void jobs_call_shrinker(struct jobs *jobs)
{
	jobs->signals.shrink_is_wanted = true;
	announce(jobs);
}

bool job_rest(const struct job *job, uint64_t duration_ms, const atomic_bool *until)
{
	struct jobs *jobs = job->jobs;
	uint64_t deadline_ms = clock_steady_ms() + duration_ms;
	pthread_mutex_lock(&jobs->lock);
	while (duration_ms && !jobs->signals.stopping && !(until && *until) &&
	       wait_until_ms(&jobs->changed, &jobs->lock, deadline_ms))
		;
	pthread_mutex_unlock(&jobs->lock);
	return !jobs->signals.stopping;
}

static void *job_main(void *argument)
{
	struct job_thread *thread = argument;
	pthread_setname_np(pthread_self(), thread->kind->thread_name);
	thread_work_for(TICKET_BACKGROUND);
	thread->kind->run(&thread->job);
	return NULL;
}

struct jobs *jobs_start(struct store *store, struct tier *tier, struct problem *problem)
{
	struct jobs *jobs = must_calloc(1, sizeof(*jobs));
	jobs->store = store;
	jobs->tier = tier;
	jobs->shrink_desk = shrink_desk_create();
	pthread_mutex_init(&jobs->lock, NULL);
	pthread_cond_init(&jobs->changed, NULL);
	upkeep_prepare(&(struct upkeep){store});
	store_set_waker(store, wake, jobs);
	for (; jobs->thread_count < COUNT_OF(kinds); jobs->thread_count++) {
		struct job_thread *thread = &jobs->threads[jobs->thread_count];
		*thread = (struct job_thread){{jobs, store, tier, &jobs->signals},
		                              &kinds[jobs->thread_count]};
		int error = pthread_create(&thread->thread, NULL, job_main, thread);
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
	jobs->signals.stopping = true;
	announce(jobs);
	while (jobs->thread_count)
		pthread_join(jobs->threads[--jobs->thread_count].thread, NULL);
	free(jobs->shrink_desk);
	free(jobs);
}
