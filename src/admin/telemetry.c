/* GET /_stoker/telemetry: the monitor's samples as JSON. */
#include <stdlib.h>

#include "admin/call.h"
#include "monitor/monitor.h"
#include "runtime/runtime.h"

enum {
	samples_per_answer_max = 120
};

static void set_number(json_t *object, const char *name, uint64_t value)
{
	json_object_set_new(object, name, json_integer((json_int_t)value));
}

static json_t *describe_load(const struct load *load)
{
	json_t *figures = json_object(), *causes = json_object(), *waits = json_object();
	for (enum usage_count i = 0; i < usage_count_count; i++)
		set_number(figures, usage_count_name(i), load->usage.counts[i]);
	set_number(figures, "p50_us", load->p50_ns / 1000);
	set_number(figures, "p99_us", load->p99_ns / 1000);
	for (enum cause i = 0; i < cause_count; i++)
		set_number(causes, cause_name(i), usage_cause_ns(&load->usage, i) / 1000);
	for (enum wait i = 0; i < wait_count; i++)
		set_number(waits, wait_name(i), load->usage.spent_ns[i] / 1000);
	json_object_set_new(figures, "causes_us", causes);
	json_object_set_new(figures, "waits_us", waits);
	return figures;
}

static json_t *describe_classes(const struct sample *sample)
{
	json_t *classes = json_object();
	for (unsigned i = 0; i < class_count; i++)
		json_object_set_new(classes, sched_class_name(i),
		                    describe_load(&sample->classes[i]));
	return classes;
}

static json_t *describe_tenants(const struct admin_call *call, const struct sample *sample)
{
	json_t *tenants = json_array();
	for (const struct tenant_load *one = sample->tenants;
	     one < sample->tenants + sample->tenant_count; one++) {
		if (!admin_may_see(call, one->tenant.number) || !one->tenant.name[0])
			continue;
		json_t *row = json_pack("{so ss}", "name", admin_string(str_from(one->tenant.name)),
		                        "class", sched_class_name(one->tenant.class));
		json_object_update_new(row, describe_load(&one->load));
		json_array_append_new(tenants, row);
	}
	return tenants;
}

static json_t *describe_drives(const struct sample *sample)
{
	json_t *drives = json_array();
	for (unsigned number = 0; number < store_drives_max; number++) {
		const struct drive_work *work = &sample->drives[number];
		if (work->ios)
			json_array_append_new(drives,
			                      json_pack("{si sI sI sI}", "number", (int)number,
			                                "ios", (json_int_t)work->ios, "bytes",
			                                (json_int_t)work->bytes, "time_us",
			                                (json_int_t)(work->busy_ns / 1000)));
	}
	return drives;
}

static json_t *describe_sample(const struct admin_call *call, const struct sample *sample)
{
	json_t *counters = json_object(), *timings = json_object(), *gauges = json_object(),
	       *knobs = json_object();
	for (enum counter i = 0; i < counter_count; i++)
		set_number(counters, telemetry_counter_label(i).name, sample->counters[i]);
	for (enum histogram i = 0; i < histogram_count; i++)
		json_object_set_new(timings, telemetry_histogram_label(i).name,
		                    json_pack("{sI sI}", "count",
		                              (json_int_t)sample->timings[i].count, "time_us",
		                              (json_int_t)(sample->timings[i].sum_ns / 1000)));
	for (enum gauge i = 0; i < gauge_count; i++)
		set_number(gauges, gauge_name(i), sample->gauges[i]);
	for (enum knob i = 0; i < knob_count; i++)
		set_number(knobs, knob_name(i), sample->knobs[i]);
	return json_pack("{sI sI sI so so so so so so so}", "sequence",
	                 (json_int_t)sample->sequence, "time_ms", (json_int_t)sample->time_ms,
	                 "duration_ms", (json_int_t)sample->duration_ms, "classes",
	                 describe_classes(sample), "tenants", describe_tenants(call, sample),
	                 "drives", describe_drives(sample), "counters", counters, "timings",
	                 timings, "gauges", gauges, "knobs", knobs);
}

/* One at a time, as a tree of them all would be many times the size of its text. */
static yields uint64_t append_samples(struct admin_call *call, struct text *out,
                                      enum resolution resolution, uint64_t since)
{
	struct sample *sample = arena_allocate(call->arena, sizeof(*sample));
	for (size_t count = 0; count < samples_per_answer_max &&
	                       monitor_read(call->admin->monitor, resolution, since, sample);
	     count++) {
		if (count)
			text_append_char(out, ',');
		admin_append_json(out, describe_sample(call, sample));
		since = sample->sequence;
		if (http_send(call->http, &(struct iovec){out->data, out->size}, 1))
			break;
		out->size = 0;
	}
	return since;
}

yields void admin_show_telemetry(struct admin_call *call)
{
	uint64_t since = 0, last = UINT64_MAX;
	struct str wanted = admin_parameter(call, "resolution");
	bool coarse = str_equal(wanted, STR("coarse"));
	if (!admin_require_monitor(call) || !admin_parameter_number(call, "since", &since) ||
	    !admin_parameter_number(call, "last", &last) ||
	    !admin_require(call, coarse || !wanted.size || str_equal(wanted, STR("fine")),
	                   "resolution is fine or coarse"))
		return;
	enum resolution resolution = coarse ? RESOLUTION_COARSE : RESOLUTION_FINE;
	uint64_t newest = monitor_newest(call->admin->monitor, resolution);
	/* A sequence from the future is one from before a restart. */
	since = max_u64(since > newest ? 0 : since, newest - min_u64(last, newest));

	struct text out = {0};
	admin_begin_json(call, 200);
	http_reply_length(call->http, HTTP_LENGTH_UNKNOWN);
	text_append(&out, STR("{\"started_ms\":"));
	text_append_u64(&out, call->admin->started_wall_ms);
	text_printf(&out, ",\"interval_ms\":%d,\"samples\":[",
	            coarse ? monitor_coarse_ms : monitor_fine_ms);
	since = append_samples(call, &out, resolution, since);
	text_append(&out, STR("],\"next\":"));
	text_append_u64(&out, since);
	text_printf(&out, ",\"more\":%s}\n", since < newest ? "true" : "false");
	http_send_last(call->http, &(struct iovec){out.data, out.size}, 1);
	text_free(&out);
}
