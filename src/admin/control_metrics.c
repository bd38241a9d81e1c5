#include "admin/control_metrics.h"

#include <inttypes.h>

#include "control/control.h"

static void append_heading(struct text *out, const char *name, const char *type, const char *help)
{
	text_printf(out, "# HELP stoker_%s %s\n# TYPE stoker_%s %s\n", name, help, name, type);
}

static void append_kinds(struct text *out, const char *name, const char *help,
                         enum controller_kind one)
{
	append_heading(out, name, "gauge", help);
	for (enum controller_kind i = 0; i < controller_kind_count; i++)
		text_printf(out, "stoker_%s{name=\"%s\"} %d\n", name, controller_kind_name(i),
		            i == one);
}

void admin_append_control_metrics(const struct admin_call *call, struct text *out)
{
	struct control_report report;
	control_report(call->admin->control, &report);
	append_kinds(out, "controller_chosen", "1 for the controller that was chosen",
	             report.setup.kind);
	append_kinds(out, "controller_in_charge", "1 for the one that sets the knobs", report.by);
	append_heading(out, "controller_guard", "gauge", "1 for the guard that is in force");
	for (enum guard i = GUARD_NONE + 1; i < guard_count; i++)
		text_printf(out, "stoker_controller_guard{name=\"%s\"} %d\n", guard_name(i),
		            i == report.guard);
	append_heading(out, "controller_ticks_total", "counter", "Ticks, by the guard in force");
	for (enum guard i = 0; i < guard_count; i++)
		text_printf(out, "stoker_controller_ticks_total{guard=\"%s\"} %" PRIu64 "\n",
		            i ? guard_name(i) : "none", report.guarded_ticks[i]);
	append_heading(out, "controller_cpu_seconds_total", "counter",
	               "CPU time of the ticks, by step");
	text_printf(out,
	            "stoker_controller_cpu_seconds_total{step=\"sense\"} %.6f\n"
	            "stoker_controller_cpu_seconds_total{step=\"decide\"} %.6f\n",
	            (double)report.sensing_ns / 1e9, (double)report.deciding_ns / 1e9);
}
