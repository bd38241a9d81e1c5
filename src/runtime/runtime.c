#include "runtime/runtime.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "runtime/context.h"
#include "runtime/event.h"
#include "runtime/worker.h"

enum {
	sweep_interval_ms = 200,
	kernel_slice_ns = 100 * 1000,
};

_Thread_local struct worker *this_worker;

static struct {
	struct worker workers[runtime_threads_max];
	unsigned count;
	const struct backend *backend;
	cpu_set_t cores;
	atomic_long holds; /* the fibers, and one until runtime_stop */
	struct event released;
	atomic_bool ending;
} runtime;

struct launch {
	struct worker *worker;
	int error;
	struct event opened;
};

static void rouse(struct worker *worker)
{
	if (atomic_load(&worker->asleep) && atomic_exchange(&worker->asleep, false))
		eventfd_write(worker->wake_file, 1);
}

void worker_post(struct worker *worker, struct message *message)
{
	/* The message may end the last fiber: `posting` keeps the wake file open until we are out.
	 */
	atomic_fetch_add(&worker->posting, 1);
	struct message *newest = atomic_load(&worker->inbox);
	do
		message->next = newest;
	while (!atomic_compare_exchange_weak(&worker->inbox, &newest, message));
	rouse(worker);
	atomic_fetch_sub(&worker->posting, 1);
}

static void deliver_messages(struct worker *worker)
{
	if (!atomic_load(&worker->inbox))
		return;
	struct message *oldest = NULL;
	for (struct message *message = atomic_exchange(&worker->inbox, NULL); message;) {
		struct message *older = message->next;
		message->next = oldest;
		oldest = message;
		message = older;
	}
	while (oldest) {
		struct message *message = oldest;
		oldest = message->next;
		message->deliver(message);
	}
}

/* One round, or one time slice of it: what finishes meanwhile may be more urgent than the rest. */
static void run_ready_fibers(struct worker *worker)
{
	uint64_t until_ns = worker->slice_started_ns + fiber_slice_ns();
	for (size_t left = worker->ready.count; left; left--) {
		struct fair_item *next = fair_next(&worker->ready, NULL, NULL);
		fair_take(&worker->ready, next);
		if (fiber_resume(CONTAINER_OF(next, struct fiber, turn)))
			runtime_count_fiber(-1);
		if (worker->slice_started_ns >= until_ns)
			return;
	}
}

/* Returns the time until the next timer, or -1. */
static int run_timers(struct worker *worker)
{
	uint64_t next_ms = UINT64_MAX;
	while (!list_is_empty(&worker->sleepers)) {
		struct fiber *fiber = CONTAINER_OF(worker->sleepers.next, struct fiber, link);
		if (fiber->wake_ms > worker->now_ms) {
			next_ms = fiber->wake_ms;
			break;
		}
		list_remove(&fiber->link);
		fiber_wake(fiber);
	}
	if (!list_is_empty(&worker->timed)) {
		if (worker->now_ms >= worker->next_sweep_ms) {
			io_sweep(worker);
			worker->next_sweep_ms = worker->now_ms + sweep_interval_ms;
		}
		next_ms = min_u64(next_ms, worker->next_sweep_ms);
	}
	return next_ms == UINT64_MAX ? -1 : (int)min_u64(next_ms - worker->now_ms, 60000);
}

/*
 * From Linux 6.12, a thread that asks for short slices gets its core sooner when it wakes, and no
 * more of it, at the price of more switches. Older kernels ignore this, and the C library may not
 * declare it.
 */
static void ask_for_short_slices(bool wanted)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes = {0};
	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime_ns = wanted ? kernel_slice_ns : 0;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void run_worker(struct worker *worker)
{
	worker->slice_started_ns = clock_steady_ns();
	for (bool serving = false; !runtime.ending;) {
		worker->now_ms = worker->slice_started_ns / 1000000;
		if (serving != runtime_is_serving()) {
			serving = !serving;
			ask_for_short_slices(serving);
		}
		deliver_messages(worker);
		run_ready_fibers(worker);
		int timeout_ms = run_timers(worker);
		/* Say "asleep" before the last look, so that a poster is either seen or wakes us.
		 */
		atomic_store(&worker->asleep, !worker->ready.count);
		if (worker->ready.count || atomic_load(&worker->inbox) || runtime.ending)
			timeout_ms = 0;
		worker->backend->collect(worker, timeout_ms);
		atomic_store(&worker->asleep, false);
	}
}

static void pin_to_core(unsigned number)
{
	unsigned skip = number % (unsigned)CPU_COUNT(&runtime.cores);
	for (size_t core = 0; core < CPU_SETSIZE; core++) {
		if (!CPU_ISSET(core, &runtime.cores) || skip--)
			continue;
		cpu_set_t one;
		CPU_ZERO(&one);
		CPU_SET(core, &one);
		pthread_setaffinity_np(pthread_self(), sizeof(one), &one);
		return;
	}
}

static void *worker_main(void *argument)
{
	struct launch *launch = argument;
	struct worker *worker = launch->worker;
	char name[16];
	snprintf(name, sizeof(name), "stoker-io-%u", worker->number % runtime_threads_max);
	pthread_setname_np(pthread_self(), name);

	/* Before pinning, so that the back end's kernel threads may use every core. */
	int error = launch->error = worker->backend->open(worker);
	event_set(&launch->opened);
	if (error)
		return NULL;
	pin_to_core(worker->number);
	worker->context = context_adopt_thread();
	worker->books = books_create();
	this_worker = worker;
	run_worker(worker);
	free(worker->books);
	worker->backend->close(worker);
	context_destroy(worker->context);
	return NULL;
}

static int start_worker(unsigned number)
{
	struct worker *worker = &runtime.workers[number];
	*worker = (struct worker){.number = number, .backend = runtime.backend};
	fair_init(&worker->ready);
	list_init(&worker->sleepers);
	list_init(&worker->timed);
	worker->wake_file = eventfd(0, EFD_CLOEXEC);
	if (worker->wake_file < 0)
		return errno;

	struct launch launch = {worker};
	int error = pthread_create(&worker->thread, NULL, worker_main, &launch);
	if (!error) {
		event_wait(&launch.opened);
		error = launch.error;
		if (error)
			pthread_join(worker->thread, NULL);
	}
	if (error)
		close(worker->wake_file);
	return error;
}

static void end_workers(void)
{
	runtime.ending = true;
	for (unsigned i = 0; i < runtime.count; i++) {
		struct worker *worker = &runtime.workers[i];
		rouse(worker);
		pthread_join(worker->thread, NULL);
		while (atomic_load(&worker->posting))
			sched_yield();
		close(worker->wake_file);
	}
	runtime.count = 0;
}

static int start_workers(const struct backend *backend, unsigned count)
{
	runtime.backend = backend;
	runtime.ending = false;
	for (runtime.count = 0; runtime.count < count; runtime.count++) {
		int error = start_worker(runtime.count);
		if (error) {
			end_workers();
			return error;
		}
	}
	return 0;
}

bool runtime_start(const struct runtime_options *options, struct problem *problem)
{
	assert(!runtime.count);
	if (options->threads > runtime_threads_max)
		return problem_set(problem, "at most %d threads can be used", runtime_threads_max);
	if (sched_getaffinity(0, sizeof(runtime.cores), &runtime.cores))
		return problem_set(problem, "cannot list the usable cores: %s", strerror(errno));
	unsigned count = options->threads;
	if (!count)
		count = (unsigned)min_u64((unsigned)CPU_COUNT(&runtime.cores),
		                          runtime_threads_default_max);

	bool epoll = options->backend == RUNTIME_BACKEND_EPOLL;
	int error = start_workers(epoll ? &backend_epoll : &backend_uring, count);
	if (error && options->backend == RUNTIME_BACKEND_AUTO) {
		log_warning("io_uring is not available (%s): using epoll and a thread pool, which "
		            "is slower",
		            strerror(error));
		error = start_workers(&backend_epoll, count);
	}
	if (error)
		return problem_set(problem, "cannot start %u threads with %s: %s", count,
		                   runtime.backend == &backend_uring ? "io_uring" : "epoll",
		                   strerror(error));
	runtime.holds = 1;
	runtime.released = (struct event){0};
	offload_start(&runtime.cores);
	return true;
}

void runtime_stop(void)
{
	runtime_count_fiber(-1);
	event_wait(&runtime.released);
	offload_stop();
	end_workers();
}

void runtime_count_fiber(int change)
{
	if (atomic_fetch_add(&runtime.holds, change) + change == 0)
		event_set(&runtime.released);
}

struct worker *runtime_worker(unsigned number)
{
	assert(number < runtime.count);
	return &runtime.workers[number];
}

unsigned runtime_thread_count(void)
{
	return runtime.count;
}

const char *runtime_backend_name(void)
{
	return runtime.backend->name;
}

int runtime_thread_number(void)
{
	return this_worker ? (int)this_worker->number : -1;
}
