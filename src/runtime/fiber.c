#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "runtime/context.h"
#include "runtime/worker.h"
#include "telemetry/knobs.h"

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
	list_append(&fiber->worker->ready, &fiber->link);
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
	fiber->wake.deliver = make_ready;
	runtime_count_fiber(1);
	fiber_wake(fiber);
	return true;
}

bool fiber_resume(struct fiber *fiber)
{
	struct worker *worker = fiber->worker;
	worker->running = fiber;
	worker->slice_started_ns = clock_steady_ns();
	context_switch(worker->context, fiber->context, false);
	worker->running = NULL;
	if (!fiber->returned)
		return false;
	context_destroy(fiber->context);
	free(fiber);
	return true;
}

yields void fiber_suspend(void)
{
	struct fiber *fiber = this_worker->running;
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
	fiber_wake(this_worker->running);
	fiber_suspend();
}

yields void fiber_be_fair(void)
{
	if (this_worker &&
	    clock_steady_ns() - this_worker->slice_started_ns > knob(KNOB_TIME_SLICE_US) * 1000)
		fiber_yield();
}

yields void fiber_sleep_ms(uint64_t duration_ms)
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
	fiber_suspend();
}
