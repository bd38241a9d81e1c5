/* /_stoker/controller, /_stoker/knobs and /_stoker/ticks: the control loop. */
#include <inttypes.h>
#include <math.h>
#include <pthread.h>

#include "admin/call.h"
#include "admin/knob_text.h"
#include "base/log.h"
#include "codec/date.h"
#include "runtime/event.h"
#include "runtime/runtime.h"
#include "store/health.h"

enum {
	ticks_per_answer_max = 240,
	news_shown_max = 10,
};

static json_t *describe_levers(const struct lever_values *values)
{
	json_t *knobs = json_object();
	for (enum lever i = 0; i < lever_count; i++)
		json_object_set_new(knobs, knob_name(lever_knob(i)), json_integer(values->of[i]));
	return knobs;
}

static json_t *describe_reason(const struct ruling *ruling)
{
	return ruling->reason[0] ? admin_string(str_from(ruling->reason)) : json_null();
}

static json_t *describe_news(struct control *control)
{
	json_t *list = json_array();
	struct decision decision = {.sequence = UINT64_MAX};
	while (json_array_size(list) < news_shown_max &&
	       control_read_news(control, decision.sequence, &decision))
		json_array_append_new(list,
		                      json_pack("{ss ss ss? so so}", "time",
		                                date_format_iso(decision.time_ms).text, "in_charge",
		                                controller_kind_name(decision.ruling.by), "guard",
		                                guard_name(decision.ruling.guard), "reason",
		                                describe_reason(&decision.ruling), "knobs",
		                                describe_levers(decision_outcome(&decision))));
	return list;
}

yields void admin_show_controller(struct admin_call *call)
{
	struct control_report report;
	control_report(call->admin->control, &report);
	const struct controller_setup *setup = &report.setup;
	const struct decision *newest = &report.newest;
	json_t *knobs = json_object();
	for (enum knob i = 0; i < knob_count; i++)
		json_object_set_new(knobs, knob_name(i), json_integer((json_int_t)knob(i)));
	uint64_t mean_ns = report.deciding_ns / max_u64(newest->sequence, 1);
	admin_reply(call, 200,
	            json_pack("{ss so? sb ss ss? so? sI sI sI so so? so}", "controller",
	                      controller_kind_name(setup->kind), "file",
	                      setup->file[0] ? admin_string(str_from(setup->file)) : NULL, "shadow",
	                      setup->shadow, "in_charge", controller_kind_name(report.by), "guard",
	                      guard_name(report.guard), "reason",
	                      report.has_decided ? describe_reason(&newest->ruling) : NULL, "ticks",
	                      (json_int_t)newest->sequence, "mean_decision_us",
	                      (json_int_t)(mean_ns / 1000), "longest_decision_us",
	                      (json_int_t)(report.deciding_ns_max / 1000), "knobs", knobs, "wanted",
	                      report.has_decided ? describe_levers(&newest->wanted) : NULL,
	                      "decisions", describe_news(call->admin->control)));
}

struct opening {
	const char *name;
	int shadow;
	struct controller *controller;
	struct problem problem;
	struct event done;
};

static void *open_controller(void *argument)
{
	struct opening *opening = argument;
	opening->controller = controller_open(opening->name, opening->shadow, &opening->problem);
	event_set(&opening->done);
	return NULL;
}

yields void admin_set_controller(struct admin_call *call)
{
	struct opening opening = {0};
	if (!admin_unpack(call, call->body, "{ss s?b}", "name", &opening.name, "shadow",
	                  &opening.shadow) ||
	    (controller_kind_of(str_from(opening.name)) != CONTROLLER_STATIC &&
	     !admin_require_monitor(call)))
		return;
	/* The file may lie on a slow mount, which must not hold up a request thread. */
	pthread_t thread;
	if (pthread_create(&thread, NULL, open_controller, &opening)) {
		admin_fail(call, STATUS_BUSY);
		return;
	}
	event_wait_for(&opening.done, WAIT_DRIVE);
	pthread_join(thread, NULL);
	if (!opening.controller) {
		admin_refuse(call, 400, "InvalidController", "%s", opening.problem.text);
		return;
	}
	log_info("controller: %s is chosen%s", opening.name, opening.shadow ? " as a shadow" : "");
	control_replace(call->admin->control, opening.controller);
	admin_show_controller(call);
}

yields void admin_set_knobs(struct admin_call *call)
{
	struct knob_values knobs = {0};
	const char *name;
	json_t *value;
	json_object_foreach(call->body, name, value)
	{
		struct problem problem;
		uint64_t earlier = knobs.given;
		struct str text = json_is_integer(value)
		                          ? arena_printf(call->arena, "%" JSON_INTEGER_FORMAT,
		                                         json_integer_value(value))
		                          : admin_text(value);
		if (!admin_require(call, knob_text_parse(str_from(name), text, &knobs, &problem),
		                   problem.text) ||
		    !admin_require(call, knobs.given != earlier, "a knob is given twice"))
			return;
	}
	control_set_knobs(call->admin->control, &knobs);
	for (enum knob i = 0; i < knob_count; i++)
		if (knobs.given >> i & 1)
			log_info("controller: the root key sets %s to %" PRIu64, knob_name(i),
			         knobs.values[i]);
	admin_show_controller(call);
}

static void set_figure(json_t *object, const char *name, double value)
{
	json_object_set_new(object, name,
	                    value == floor(value) ? json_integer((json_int_t)value)
	                                          : json_real(value));
}

/* A line of a recording. */
static json_t *describe_tick(const struct decision *decision)
{
	json_t *tick = json_pack("{sf}", "time", (double)decision->time_ms / 1000);
#define X(constant, name) set_figure(tick, name, decision->reading.flows[FLOW_##constant]);
	FLOWS(X)
#undef X
#define X(constant, name) set_figure(tick, name, decision->reading.stocks[STOCK_##constant]);
	STOCKS(X)
#undef X
	json_object_update_new(tick, json_pack("{so so ss ss?}", "knobs",
	                                       describe_levers(&decision->in_force), "wanted",
	                                       describe_levers(&decision->wanted), "in_charge",
	                                       controller_kind_name(decision->ruling.by), "guard",
	                                       guard_name(decision->ruling.guard)));
	return tick;
}

static int count_drives(struct store *store)
{
	struct drive_report drives[store_drives_max];
	int present = 0;
	for (size_t i = store_report_drives(store, drives); i--;)
		present += drives[i].state != DRIVE_MISSING;
	return present;
}

/* Without `since` there are no ticks, and `next` is where the present begins. */
yields void admin_show_ticks(struct admin_call *call)
{
	const struct admin *admin = call->admin;
	struct control_report report;
	control_report(admin->control, &report);
	uint64_t newest = report.newest.sequence, since = newest;
	if (!admin_require_monitor(call) || !admin_parameter_number(call, "since", &since))
		return;
	json_t *ticks = json_array();
	struct decision decision;
	while (json_array_size(ticks) < ticks_per_answer_max &&
	       control_read(admin->control, since, &decision)) {
		json_array_append_new(ticks, describe_tick(&decision));
		since = decision.sequence;
		fiber_be_fair();
	}
	admin_reply(call, 200,
	            json_pack("{sI si si sI so sI sb}", "started_ms",
	                      (json_int_t)admin->started_wall_ms, "tick_ms", control_tick_ms,
	                      "drives", count_drives(admin->store), "memory_bytes",
	                      (json_int_t)admin->memory_bytes, "ticks", ticks, "next",
	                      (json_int_t)min_u64(since, INT64_MAX), "more", since < newest));
}
