#include "crew.h"

#include <signal.h>
#include <stdlib.h>

enum {
	helper_stack_size = 1024 * 1024
};

struct helper {
	struct crew *crew;
	struct worker *worker;
	pthread_t thread;
	bool started;
	atomic_bool working;
};

struct crew {
	struct stoker_client *client;
	struct crew_job job;
	atomic_size_t next;
	atomic_bool failed;
	struct failure *failure;
	struct helper *helpers;
	size_t helper_count;
};

/* False once there is no more to do. */
static bool run_next_task(struct crew *crew, struct worker *worker)
{
	size_t index = crew->next++;
	if (index >= crew->job.count || crew->failed)
		return false;
	struct failure failure = {0};
	worker->cancelled = &crew->failed;
	if (crew->job.task(crew->job.context, index, worker, &failure))
		return true;
	if (!atomic_exchange(&crew->failed, true))
		*crew->failure = failure;
	return false;
}

/* A helper makes way for a call that has no worker at all. */
static void *help(void *argument)
{
	struct helper *helper = argument;
	while (run_next_task(helper->crew, helper->worker) && !helper->crew->client->waiting)
		;
	worker_give(helper->worker);
	helper->working = false;
	return NULL;
}

/* The thread blocks all signals, which leaves them to the program's own threads. */
static bool start_thread(struct helper *helper)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, helper_stack_size);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(&helper->thread, &attributes, help, helper);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return !error;
}

static void dismiss(struct helper *helper)
{
	if (helper->started)
		pthread_join(helper->thread, NULL);
	helper->started = false;
}

static void recruit(struct crew *crew)
{
	for (size_t i = 0; i < crew->helper_count && crew->next + 1 < crew->job.count; i++) {
		struct helper *helper = &crew->helpers[i];
		if (helper->working)
			continue;
		dismiss(helper);
		helper->crew = crew;
		if (!(helper->worker = worker_try_take(crew->client)))
			return;
		helper->working = true;
		if (!(helper->started = start_thread(helper))) {
			worker_give(helper->worker);
			helper->working = false;
			return;
		}
	}
}

bool crew_run(struct stoker_client *client, struct crew_job job, struct failure *failure)
{
	if (!job.count)
		return true;
	size_t width =
		min_u64(min_u64(job.count, client->worker_count), job.width ? job.width : SIZE_MAX);
	struct crew crew = {client, job, .failure = failure,
	                    .helpers = must_calloc(width, sizeof(struct helper)),
	                    .helper_count = width - 1};
	struct worker *worker = worker_take(client);
	do
		recruit(&crew);
	while (run_next_task(&crew, worker));
	worker_give(worker);
	for (size_t i = 0; i < crew.helper_count; i++)
		dismiss(&crew.helpers[i]);
	free(crew.helpers);
	return !crew.failed;
}
