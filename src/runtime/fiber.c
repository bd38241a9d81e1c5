#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "runtime/context.h"
#include "runtime/worker.h"
#include "telemetry/knobs.h"

enum {
	serving_memory_ms = 1000,
	serving_grain_ms = 100, /* spares the threads a write for each request */
};

static _Thread_local struct ticket thread_ticket = {0, CLASS_TRAINING};
static _Thread_local uint64_t thread_yielded_ns;
static _Atomic uint64_t serving_until_ms;

static void fiber_main(void)
{
	struct fiber *fiber = this_worker->running;
	fiber->function(fiber->argument);
	fiber->returned = true;
	context_switch(fiber->context, fiber->worker->context, true);
}

static void make_ready(struct message *message)
{
	struct fiber *fiber = CONTAINER_OF(message, struct fiber, wake);
	fiber->ready_ns = fiber->worker->slice_started_ns;
	if (fiber != fiber->worker->running)
		account_turn(fiber->account, WAIT_THREAD, fiber->ready_ns);
	fair_add(&fiber->worker->ready, &fiber->turn, fiber->ticket, fiber->slice_ns);
}

bool fiber_spawn(unsigned thread, void (*function)(void *argument), void *argument)
{
	struct context *context = context_create(fiber_main);
	if (!context)
		return false;
	struct fiber *fiber = must_calloc(1, sizeof(*fiber));
	fiber->context = context;
	fiber->worker = runtime_worker(thread);
	fiber->function = function;
	fiber->argument = argument;
	fiber->ticket = fiber_ticket();
	fiber->wake.deliver = make_ready;
	runtime_count_fiber(1);
	fiber_wake(fiber);
	return true;
}

bool fiber_resume(struct fiber *fiber)
{
	struct worker *worker = fiber->worker;
	worker->running = fiber;
	account_turn(fiber->account, WAIT_CPU, worker->slice_started_ns);
	context_switch(worker->context, fiber->context, false);
	worker->running = NULL;
	uint64_t now_ns = clock_steady_ns();
	fiber->slice_ns = min_u64(now_ns - worker->slice_started_ns, 4 * fiber_slice_ns());
	worker->slice_started_ns = now_ns;
	account_turn(fiber->account, fiber->wait, now_ns);
	if (!fiber->returned)
		return false;
	context_destroy(fiber->context);
	free(fiber);
	return true;
}

yields void fiber_suspend(enum wait wait)
{
	struct fiber *fiber = this_worker->running;
	fiber->wait = wait;
	context_switch(fiber->context, fiber->worker->context, false);
}

void fiber_wake(struct fiber *fiber)
{
	if (fiber->worker == this_worker)
		make_ready(&fiber->wake);
	else
		worker_post(fiber->worker, &fiber->wake);
}

yields void fiber_yield(void)
{
	if (!this_worker)
		return;
	this_worker->running->slice_ns = fiber_slice_ns();
	fiber_wake(this_worker->running);
	fiber_suspend(WAIT_THREAD);
}

static uint64_t now_ms(void)
{
	return this_worker ? this_worker->now_ms : clock_steady_ms();
}

bool runtime_is_serving(void)
{
	return now_ms() < atomic_load_explicit(&serving_until_ms, memory_order_relaxed);
}

uint64_t fiber_slice_ns(void)
{
	return knob(runtime_is_serving() ? KNOB_SERVING_SLICE_US : KNOB_TIME_SLICE_US) * 1000;
}

yields void fiber_be_fair(void)
{
	uint64_t now_ns = clock_steady_ns();
	if (this_worker) {
		if (now_ns - this_worker->slice_started_ns > fiber_slice_ns())
			fiber_yield();
	} else if (thread_ticket.class != CLASS_SERVING && runtime_is_serving() &&
	           now_ns - thread_yielded_ns > fiber_slice_ns()) {
		sched_yield();
		thread_yielded_ns = clock_steady_ns();
	}
}

static struct ticket *own_ticket(void)
{
	return this_worker && this_worker->running ? &this_worker->running->ticket : &thread_ticket;
}

struct ticket fiber_ticket(void)
{
	return *own_ticket();
}

void fiber_set_ticket(struct ticket ticket)
{
	*own_ticket() = ticket;
	if (ticket.class != CLASS_SERVING)
		return;
	uint64_t until_ms = now_ms() + serving_memory_ms;
	if (until_ms > serving_until_ms + serving_grain_ms)
		serving_until_ms = until_ms;
}

void thread_work_for(struct ticket ticket)
{
	bool background = ticket.class == CLASS_BACKGROUND;
	int policy = sched_getscheduler(0);
	/* Any other policy is the administrator's choice. */
	if (policy == (background ? SCHED_OTHER : SCHED_BATCH))
		sched_setscheduler(0, background ? SCHED_BATCH : SCHED_OTHER,
		                   &(struct sched_param){0});
	fiber_set_ticket(ticket);
}

uint64_t fiber_ready_since_ns(uint64_t now_ns)
{
	return this_worker ? this_worker->running->ready_ns : now_ns;
}

yields void fiber_sleep_for(uint64_t duration_ms, enum wait wait)
{
	if (!this_worker) {
		struct timespec left = {(time_t)(duration_ms / 1000),
		                        (long)(duration_ms % 1000 * 1000000)};
		while (nanosleep(&left, &left))
			;
		return;
	}
	struct fiber *fiber = this_worker->running;
	fiber->wake_ms = clock_steady_ms() + duration_ms + 1;
	struct list *before = this_worker->sleepers.previous;
	while (before != &this_worker->sleepers &&
	       CONTAINER_OF(before, struct fiber, link)->wake_ms > fiber->wake_ms)
		before = before->previous;
	list_prepend(before, &fiber->link);
	fiber_suspend(wait);
}
