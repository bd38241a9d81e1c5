/* GET /_stoker/metrics: the server's state as Prometheus text. */
#include <inttypes.h>

#include "admin/call.h"
#include "admin/control_metrics.h"
#include "admin/usage_metrics.h"
#include "base/text.h"
#include "kv/kv.h"
#include "runtime/runtime.h"
#include "s3/metrics_token.h"
#include "store/health.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"
#include "tier/tier.h"

enum {
	/* The bins from about a microsecond up; the last bin has no upper bound. */
	first_shown_bin = 10
};

static const struct tier_gauge {
	struct telemetry_label label;
	bool is_age; /* the figure for the server is the greatest, and not the sum */
} tier_gauges[] = {
	{{"dirty_keys", "Objects and deletes that wait to be drained"}},
	{{"dirty_bytes", "Bytes that wait to be drained"}},
	{{"oldest_dirty_seconds", "Age of the oldest change that waits"}, .is_age = true},
	{{"cached_bytes", "Bytes of clean copies on the drives"}},
	{{"pinned_bytes", "Bytes of pinned copies"}},
	{{"stuck_keys", "Keys whose last drain was refused, up to 100 a bucket"}},
	{{"outages", "Backing stores that do not work"}},
};

struct tier_reading {
	struct str bucket;
	uint64_t values[COUNT_OF(tier_gauges)];
};

static const struct cache_metric {
	struct telemetry_label label;
	const char *type;
	size_t offset;
} cache_metrics[] = {
#define X(name, type, member, help)                                                                \
	{                                                                                          \
		{name, help}, type, offsetof(struct kv_report, member)                             \
	}
	X("kv_size_bytes", "gauge", limits.size_bytes, "The size of cache buckets"),
	X("kv_values", "gauge", values, "Values in cache buckets"),
	X("kv_bytes", "gauge", bytes, "Bytes of those values"),
	X("kv_ram_bytes", "gauge", ram_bytes, "Bytes of values that are in RAM"),
	X("kv_drive_bytes", "gauge", drive_bytes, "Bytes of values that are on the drives"),
	X("kv_leased_bytes", "gauge", leased_bytes, "Bytes of values that were just confirmed"),
	X("kv_hits_total", "counter", hits, "Reads and HEADs that found a value"),
	X("kv_misses_total", "counter", misses, "Reads and HEADs that found none"),
	X("kv_evictions_total", "counter", evictions, "Values dropped for room or as damaged"),
	X("kv_expirations_total", "counter", expirations, "Values dropped by their ttl"),
#undef X
};

static void append_heading(struct text *out, struct telemetry_label label, const char *suffix,
                           const char *type)
{
	text_printf(out, "# HELP stoker_%s%s %s\n# TYPE stoker_%s%s %s\n", label.name, suffix,
	            label.help, label.name, suffix, type);
}

static void append_gauge(struct text *out, const char *name, const char *help, uint64_t value)
{
	append_heading(out, (struct telemetry_label){name, help}, "", "gauge");
	text_printf(out, "stoker_%s %" PRIu64 "\n", name, value);
}

static void append_histogram(struct text *out, enum histogram histogram)
{
	struct telemetry_label label = telemetry_histogram_label(histogram);
	struct histogram_reading reading;
	telemetry_histogram(histogram, &reading);
	append_heading(out, label, "_seconds", "histogram");
	uint64_t count = 0;
	for (unsigned bin = 0; bin + 1 < histogram_bins; bin++) {
		count += reading.bins[bin];
		if (bin >= first_shown_bin)
			text_printf(out, "stoker_%s_seconds_bucket{le=\"%.12g\"} %" PRIu64 "\n",
			            label.name, (double)(UINT64_C(1) << bin) / 1e9, count);
	}
	text_printf(out, "stoker_%s_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", label.name,
	            reading.count);
	text_printf(out, "stoker_%s_seconds_sum %.9f\n", label.name, (double)reading.sum / 1e9);
	text_printf(out, "stoker_%s_seconds_count %" PRIu64 "\n", label.name, reading.count);
}

static bool read_tier(struct tier *tier, const struct bucket *bucket, struct tier_reading *reading)
{
	struct arena arena = {0};
	struct tier_report report;
	bool backed = !tier_report(tier, bucket, &arena, &report);
	if (backed)
		*reading = (struct tier_reading){bucket->name,
		                                 {report.dirty_keys, report.dirty_bytes,
		                                  report.oldest_dirty_ms / 1000,
		                                  report.cached_bytes, report.pinned_bytes,
		                                  report.stuck_count, report.outage.size > 0}};
	arena_clear(&arena);
	return backed;
}

/* A bucket's name has no character that a label would need to escape. */
static void append_tier_gauge(struct text *out, size_t gauge, const struct tier_reading *readings,
                              size_t count, bool by_bucket)
{
	struct telemetry_label label = tier_gauges[gauge].label;
	uint64_t total = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t value = readings[i].values[gauge];
		total = tier_gauges[gauge].is_age ? max_u64(total, value) : total + value;
	}
	append_gauge(out, label.name, label.help, total);
	if (by_bucket && count)
		text_printf(out, "# HELP stoker_bucket_%s %s\n# TYPE stoker_bucket_%s gauge\n",
		            label.name, label.help, label.name);
	for (size_t i = 0; by_bucket && i < count; i++)
		text_printf(out, "stoker_bucket_%s{bucket=\"%.*s\"} %" PRIu64 "\n", label.name,
		            STR_ARG(readings[i].bucket), readings[i].values[gauge]);
}

static uint64_t cache_figure(const struct kv_report *report, const struct cache_metric *metric)
{
	return *(const uint64_t *)((const char *)report + metric->offset);
}

static void append_caches(struct admin_call *call, struct text *out, const struct bucket *buckets,
                          size_t count)
{
	struct kv_report *reports = arena_allocate(call->arena, count * sizeof(*reports));
	for (size_t i = 0; i < count; i++)
		if (!kv_report(tier_kv(call->admin->tier), &buckets[i], &reports[i]))
			reports[i] = (struct kv_report){0};
	for (const struct cache_metric *metric = cache_metrics;
	     metric < cache_metrics + COUNT_OF(cache_metrics); metric++) {
		struct telemetry_label label = metric->label;
		uint64_t total = 0;
		for (size_t i = 0; i < count; i++)
			total += cache_figure(&reports[i], metric);
		append_heading(out, label, "", metric->type);
		text_printf(out, "stoker_%s %" PRIu64 "\n", label.name, total);
		for (size_t i = 0, shown = 0; call->root && i < count; i++) {
			if (!reports[i].limits.size_bytes)
				continue;
			if (!shown++)
				text_printf(
					out,
					"# HELP stoker_bucket_%s %s\n# TYPE stoker_bucket_%s %s\n",
					label.name, label.help, label.name, metric->type);
			text_printf(out, "stoker_bucket_%s{bucket=\"%.*s\"} %" PRIu64 "\n",
			            label.name, STR_ARG(buckets[i].name),
			            cache_figure(&reports[i], metric));
		}
	}
}

/* Where the index cannot be read these are left out, and the other metrics still show. */
static yields void append_tiers(struct admin_call *call, struct text *out)
{
	struct bucket *buckets;
	size_t count, backed = 0;
	if (store_bucket_list(call->admin->store, call->arena, &buckets, &count))
		return;
	struct tier_reading *readings = arena_allocate(call->arena, count * sizeof(*readings));
	for (size_t i = 0; i < count; i++) {
		backed += read_tier(call->admin->tier, &buckets[i], &readings[backed]);
		fiber_be_fair();
	}
	for (size_t gauge = 0; gauge < COUNT_OF(tier_gauges); gauge++)
		append_tier_gauge(out, gauge, readings, backed, call->root);
	append_caches(call, out, buckets, count);
}

static void append_savings(struct admin_call *call, struct text *out)
{
	struct savings savings;
	if (savings_of_store(call->admin->store, &savings))
		return;
	append_gauge(out, "logical_bytes", "Bytes of the objects on this node",
	             savings.logical_bytes);
	append_gauge(out, "stored_bytes", "Bytes of data that are stored for them",
	             savings.stored_bytes);
	append_gauge(out, "clone_saved_bytes", "Bytes that clones and copies save",
	             savings.clone_bytes);
	append_gauge(out, "dedup_saved_bytes", "Bytes that deduplication saves",
	             savings.dedup_bytes);
	append_gauge(out, "compression_saved_bytes", "Bytes that compression saves",
	             savings.compression_bytes);
}

static void append_state(struct admin_call *call, struct text *out)
{
	struct store_fill fill = store_report_fill(call->admin->store);
	append_gauge(out, "used_bytes", "Bytes of the data files", fill.used_bytes);
	append_gauge(out, "capacity_bytes", "Those, and what they could still get",
	             fill.capacity_bytes);
	append_heading(out, (struct telemetry_label){"knob", "The knobs in force"}, "", "gauge");
	for (enum knob i = 0; i < knob_count; i++)
		text_printf(out, "stoker_knob{name=\"%s\"} %" PRIu64 "\n", knob_name(i), knob(i));
}

yields void admin_show_metrics_token(struct admin_call *call)
{
	struct str token = s3_metrics_token(call->identity, call->arena);
	admin_reply(call, 200, json_pack("{so}", "token", admin_string(token)));
}

/* Any key may read these, so they name buckets and other tenants only to the root key. */
yields void admin_show_metrics(struct admin_call *call)
{
	struct text out = {0};
	append_heading(&out, (struct telemetry_label){"info", "The version and the I/O back end"},
	               "", "gauge");
	text_printf(&out, "stoker_info{version=\"" STOKER_VERSION "\",io=\"%s\"} 1\n",
	            runtime_backend_name());
	append_gauge(&out, "uptime_seconds", "Time since the start",
	             admin_uptime_seconds(call->admin));
	append_gauge(&out, "threads", "Threads that serve requests", runtime_thread_count());
	append_gauge(&out, "memory_limit_bytes", "The bound on buffers and RAM cache",
	             call->admin->memory_bytes);
	append_savings(call, &out);
	append_tiers(call, &out);
	append_state(call, &out);
	admin_append_control_metrics(call, &out);
	admin_append_usage_metrics(call, &out);
	for (enum counter counter = 0; counter < counter_count; counter++) {
		struct telemetry_label label = telemetry_counter_label(counter);
		append_heading(&out, label, "_total", "counter");
		text_printf(&out, "stoker_%s_total %" PRIu64 "\n", label.name,
		            telemetry_counter(counter));
	}
	for (enum histogram histogram = 0; histogram < histogram_count; histogram++)
		append_histogram(&out, histogram);

	http_reply(call->http, 200);
	http_reply_header(call->http, STR("Content-Type"),
	                  STR("text/plain; version=0.0.4; charset=utf-8"));
	http_reply_body(call->http, text_str(&out));
	text_free(&out);
}
