#include "admin/usage_metrics.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/account.h"

static const struct {
	enum usage_count count;
	const char *help;
} counters[] = {
	{USAGE_REQUESTS, "Requests that ended, at any door"},
	{USAGE_ERRORS, "Requests with a 5xx status or a Redis error"},
	{USAGE_SENT_BYTES, "Bytes of answers"},
	{USAGE_RECEIVED_BYTES, "Bytes of requests"},
	{USAGE_DRIVE_READ_BYTES, "Bytes read from the drives"},
	{USAGE_DRIVE_WRITTEN_BYTES, "Bytes written to the drives"},
};

struct row {
	struct tally_tenant tenant;
	struct usage usage;
};

struct reading {
	struct admin_call *call;
	struct tally classes[class_count];
	size_t count;
	struct row *rows;
};

/* A key's name has no character that a label must escape, unless its record was forged. */
static bool fits_a_label(const char *name)
{
	return name[0] && !strpbrk(name, "\"\\\n") && str_is_utf8(str_from(name));
}

static void take_row(const struct tally_tenant *tenant, const struct tally *tally, void *context)
{
	struct reading *reading = context;
	if (!admin_may_see(reading->call, tenant->number) || !fits_a_label(tenant->name))
		return;
	/* A name may be given again after its key was deleted, and a series must appear once. */
	struct row *row = reading->rows;
	while (row < reading->rows + reading->count && strcmp(row->tenant.name, tenant->name) != 0)
		row++;
	if (row == reading->rows + reading->count)
		reading->rows[reading->count++] = (struct row){*tenant};
	usage_add(&row->usage, &tally->usage);
}

static void append_heading(struct text *out, const char *by, const char *name, const char *help)
{
	text_printf(out, "# HELP stoker_%s_%s_total %s\n# TYPE stoker_%s_%s_total counter\n", by,
	            name, help, by, name);
}

static void append_counters(struct text *out, const struct reading *reading)
{
	for (size_t i = 0; i < COUNT_OF(counters); i++) {
		enum usage_count count = counters[i].count;
		const char *name = usage_count_name(count);
		append_heading(out, "class", name, counters[i].help);
		for (unsigned j = 0; j < class_count; j++)
			text_printf(out, "stoker_class_%s_total{class=\"%s\"} %" PRIu64 "\n", name,
			            sched_class_name(j), reading->classes[j].usage.counts[count]);
		append_heading(out, "tenant", name, counters[i].help);
		for (const struct row *row = reading->rows; row < reading->rows + reading->count;
		     row++)
			text_printf(out, "stoker_tenant_%s_total{tenant=\"%s\"} %" PRIu64 "\n",
			            name, row->tenant.name, row->usage.counts[count]);
	}
}

static void append_times(struct text *out, const struct reading *reading)
{
	append_heading(out, "class", "time_seconds", "Time of requests, by what they waited for");
	for (unsigned i = 0; i < class_count; i++)
		for (enum wait wait = 0; wait < wait_count; wait++)
			text_printf(out,
			            "stoker_class_time_seconds_total{class=\"%s\",cause=\"%s\","
			            "wait=\"%s\"} %.6f\n",
			            sched_class_name(i), cause_name(wait_cause(wait)),
			            wait_name(wait),
			            (double)reading->classes[i].usage.spent_ns[wait] / 1e9);
	append_heading(out, "tenant", "time_seconds", "Time of requests, by cause");
	for (const struct row *row = reading->rows; row < reading->rows + reading->count; row++)
		for (enum cause cause = 0; cause < cause_count; cause++)
			text_printf(out,
			            "stoker_tenant_time_seconds_total{tenant=\"%s\",cause=\"%s\"} "
			            "%.6f\n",
			            row->tenant.name, cause_name(cause),
			            (double)usage_cause_ns(&row->usage, cause) / 1e9);
}

#define LATENCY "stoker_class_request_seconds"

static void append_latencies(struct text *out, const char *name, const struct latencies *latencies)
{
	uint64_t count = 0;
	for (unsigned bin = 0; bin < latency_bin_count; bin++) {
		count += latencies->bins[bin];
		if ((bin + 1) % latency_bins_per_doubling == 0 && bin + 1 < latency_bin_count)
			text_printf(out, LATENCY "_bucket{class=\"%s\",le=\"%.12g\"} %" PRIu64 "\n",
			            name, (double)latencies_bound_ns(bin) / 1e9, count);
	}
	text_printf(out, LATENCY "_bucket{class=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name, count);
	text_printf(out, LATENCY "_sum{class=\"%s\"} %.6f\n", name,
	            (double)latencies->sum_ns / 1e9);
	text_printf(out, LATENCY "_count{class=\"%s\"} %" PRIu64 "\n", name, count);
}

yields void admin_append_usage_metrics(struct admin_call *call, struct text *out)
{
	if (!accounts_are_kept())
		return;
	accounts_gather();
	struct reading reading = {call, .rows = must_calloc(tally_places + 1, sizeof(struct row))};
	tally_read(TALLY_EVER, reading.classes, take_row, &reading);
	append_counters(out, &reading);
	append_times(out, &reading);
	text_append(out,
	            STR("# HELP " LATENCY " Time of a request\n# TYPE " LATENCY " histogram\n"));
	for (unsigned i = 0; i < class_count; i++)
		append_latencies(out, sched_class_name(i), &reading.classes[i].latencies);
	free(reading.rows);
}
