#include "control/control.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/wait.h"
#include "control/journal.h"
#include "control/levers.h"
#include "control/sensor.h"
#include "runtime/account.h"

static_assert(knob_count <= 64, "struct knob_values has a bit for each");

struct control {
	/* The thread's own. */
	struct sensor sensor;
	struct controller *controller;
	struct choice levels;
	struct journal journal;

	pthread_t thread;
	bool ticks;
	struct stop_signal stop;
	pthread_mutex_t lock;
	struct controller *successor; /* or NULL */
	bool knobs_were_set;          /* since the tick began to decide */
	struct control_report report;
	struct decision decisions[control_decisions_kept];
};

/* Returns the levers in force. */
static struct lever_values begin_decision(struct control *control)
{
	struct controller *retired = NULL;
	pthread_mutex_lock(&control->lock);
	if (control->successor) {
		retired = control->controller;
		control->controller = control->successor;
		control->successor = NULL;
	}
	control->knobs_were_set = false;
	struct lever_values in_force = levers_read();
	pthread_mutex_unlock(&control->lock);
	controller_close(retired);
	return in_force;
}

static bool is_news(const struct decision *decision, const struct decision *last)
{
	const struct lever_values *before =
		decision->ruling.guard == GUARD_SHADOW ? &last->wanted : &decision->in_force;
	return decision->ruling.by != last->ruling.by ||
	       decision->ruling.guard != last->ruling.guard ||
	       memcmp(decision_outcome(decision), before, sizeof(*before)) != 0;
}

static void end_decision(struct control *control, struct decision *decision, uint64_t sensing_ns,
                         uint64_t deciding_ns)
{
	struct control_report *report = &control->report;
	pthread_mutex_lock(&control->lock);
	if (control->successor || control->knobs_were_set ||
	    decision->ruling.by == CONTROLLER_STATIC)
		decision->next = decision->in_force;
	levers_move(&decision->in_force, &decision->next);
	decision->sequence = report->newest.sequence + 1;
	decision->is_news = is_news(decision, &report->newest);
	control->decisions[decision->sequence % control_decisions_kept] = *decision;
	report->newest = *decision;
	if (!control->successor) {
		report->has_decided = true;
		report->by = decision->ruling.by;
		report->guard = decision->ruling.guard;
	}
	report->guarded_ticks[decision->ruling.guard]++;
	report->sensing_ns += sensing_ns;
	report->deciding_ns += deciding_ns;
	report->deciding_ns_max = max_u64(report->deciding_ns_max, deciding_ns);
	pthread_mutex_unlock(&control->lock);
}

static void tick(struct control *control)
{
	struct decision decision = {0};
	uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	sensor_read(&control->sensor, &decision.reading);
	decision.time_ms = clock_wall_ms();
	decision.in_force = begin_decision(control);
	decision.reading.in_force = levers_levels(&decision.in_force, control->levels);

	uint64_t sensed_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	decision.ruling = controller_decide(control->controller, &decision.reading);
	uint64_t decided_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	decision.wanted = controller_setup(control->controller)->kind == CONTROLLER_STATIC
	                          ? decision.in_force
	                          : levers_values(decision.ruling.wanted);
	decision.next = levers_values(decision.ruling.next);
	control->levels = decision.ruling.next;
	end_decision(control, &decision, sensed_ns - began_ns, decided_ns - sensed_ns);
	journal_note(&control->journal, &decision);
}

static void *control_main(void *argument)
{
	struct control *control = argument;
	pthread_setname_np(pthread_self(), "stoker-control");
	sensor_read(&control->sensor, &(struct reading){0});
	for (uint64_t due_ms = clock_steady_ms() + control_tick_ms;
	     rest_until_ms(&control->stop, due_ms);) {
		tick(control);
		/* A late tick is a long one, and no run of short ones makes up for it. */
		due_ms = max_u64(due_ms + control_tick_ms, clock_steady_ms() + control_tick_ms / 2);
	}
	return NULL;
}

static void announce(struct control_report *report, const struct controller *controller)
{
	report->setup = *controller_setup(controller);
	report->has_decided = false;
	report->by = report->setup.shadow ? CONTROLLER_STATIC : report->setup.kind;
	report->guard = report->setup.shadow ? GUARD_SHADOW : GUARD_NONE;
}

struct control *control_start(struct store *store, struct tier *tier, struct controller *controller,
                              struct problem *problem)
{
	struct control *control = must_calloc(1, sizeof(*control));
	control->sensor.store = store;
	control->sensor.tier = tier;
	control->controller = controller;
	announce(&control->report, controller);
	pthread_mutex_init(&control->lock, NULL);
	control->stop = STOP_SIGNAL_NEW;
	if (!accounts_are_kept())
		return control;
	int error = pthread_create(&control->thread, NULL, control_main, control);
	control->ticks = !error;
	if (!error)
		return control;
	problem_set(problem, "cannot start a thread: %s", strerror(error));
	control_stop(control);
	return NULL;
}

void control_stop(struct control *control)
{
	stop_signal_give(&control->stop);
	if (control->ticks)
		pthread_join(control->thread, NULL);
	controller_close(control->controller);
	controller_close(control->successor);
	pthread_mutex_destroy(&control->lock);
	free(control);
}

void control_replace(struct control *control, struct controller *controller)
{
	pthread_mutex_lock(&control->lock);
	struct controller *passed_over = control->successor;
	control->successor = controller;
	announce(&control->report, controller);
	pthread_mutex_unlock(&control->lock);
	controller_close(passed_over);
}

void knob_values_apply(const struct knob_values *knobs)
{
	for (enum knob i = 0; i < knob_count; i++)
		if (knobs->given >> i & 1)
			knob_set(i, knobs->values[i]);
}

bool knob_values_are_contested(const struct knob_values *knobs)
{
	uint64_t moved = 0, lustre_count = UINT64_C(1) << KNOB_LUSTRE_STRIPE_COUNT;
	for (enum lever i = 0; i < lever_count; i++)
		moved |= UINT64_C(1) << lever_knob(i);
	if (!(knobs->given & lustre_count) || knobs->values[KNOB_LUSTRE_STRIPE_COUNT])
		moved |= lustre_count | UINT64_C(1) << KNOB_LUSTRE_STRIPE_BYTES;
	return knobs->given & moved;
}

void control_set_knobs(struct control *control, const struct knob_values *knobs)
{
	pthread_mutex_lock(&control->lock);
	knob_values_apply(knobs);
	control->knobs_were_set = true;
	pthread_mutex_unlock(&control->lock);
}

void control_report(struct control *control, struct control_report *report)
{
	pthread_mutex_lock(&control->lock);
	*report = control->report;
	pthread_mutex_unlock(&control->lock);
}

bool control_read(struct control *control, uint64_t after, struct decision *decision)
{
	pthread_mutex_lock(&control->lock);
	uint64_t newest = control->report.newest.sequence;
	uint64_t sequence = max_u64(after, less_u64(newest, control_decisions_kept)) + 1;
	if (after < newest)
		*decision = control->decisions[sequence % control_decisions_kept];
	pthread_mutex_unlock(&control->lock);
	return after < newest;
}

bool control_read_news(struct control *control, uint64_t before, struct decision *decision)
{
	pthread_mutex_lock(&control->lock);
	uint64_t newest = control->report.newest.sequence;
	uint64_t forgotten = less_u64(newest, control_decisions_kept);
	uint64_t sequence = min_u64(less_u64(before, 1), newest);
	while (sequence > forgotten &&
	       !control->decisions[sequence % control_decisions_kept].is_news)
		sequence--;
	if (sequence > forgotten)
		*decision = control->decisions[sequence % control_decisions_kept];
	pthread_mutex_unlock(&control->lock);
	return sequence > forgotten;
}
