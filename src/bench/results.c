#include "bench/results.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

enum {
	judged_ns_min = 200000000 /* the kernel counts idle time in steps of 10 ms */
};

void results_open(struct results *results, bool as_json)
{
	*results = (struct results){json_object(), as_json};
}

void results_text(struct results *results, const char *name, const char *value)
{
	json_object_set_new(results->root, name, json_string(value));
}

void results_number(struct results *results, const char *name, uint64_t value)
{
	json_object_set_new(results->root, name, json_integer((json_int_t)value));
}

void results_real(struct results *results, const char *name, double value)
{
	json_object_set_new(results->root, name, json_real(value));
}

void results_flag(struct results *results, const char *name, bool value)
{
	json_object_set_new(results->root, name, json_boolean(value));
}

void results_append(struct results *results, const char *name, json_t *item)
{
	if (!json_object_get(results->root, name))
		json_object_set_new(results->root, name, json_array());
	json_array_append_new(json_object_get(results->root, name), item);
}

void results_say(const struct results *results, const char *format, ...)
{
	if (results->as_json)
		return;
	va_list arguments;
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	fflush(stdout);
}

bool results_client_was_limit(const struct measure *measure, unsigned core_count)
{
	if (measure->elapsed_ns < judged_ns_min)
		return false;
	double elapsed_ns = (double)measure->elapsed_ns;
	double share = (double)measure->client_cpu_ns / elapsed_ns / core_count;
	bool machine_full = measure->machine_idle_ticks * 10 < measure->machine_ticks;
	return (double)measure->busiest_thread_cpu_ns >= 0.9 * elapsed_ns ||
	       share >= (machine_full ? 0.5 : 0.85);
}

static double percentile_ms(const struct latency *latency, double fraction)
{
	return (double)latency_percentile_ns(latency, fraction) / 1e6;
}

static json_t *describe_latency(const struct latency *latency)
{
	return json_pack("{sf sf sf sf sf}", "p50", percentile_ms(latency, 0.5), "p90",
	                 percentile_ms(latency, 0.9), "p99", percentile_ms(latency, 0.99), "p999",
	                 percentile_ms(latency, 0.999), "max", (double)latency->longest_ns / 1e6);
}

void results_latency(struct results *results, const char *name, const struct latency *latency)
{
	json_object_set_new(results->root, name,
	                    json_pack("{sI so}", "requests", (json_int_t)latency->count,
	                              "latency_ms", describe_latency(latency)));
}

void results_phase(struct results *results, const char *name, enum results_style style,
                   const struct measure *measure)
{
	uint64_t requests = measure->latency.count;
	double seconds = (double)max_u64(measure->elapsed_ns, 1) / 1e9;
	double bandwidth = (double)measure->bytes / seconds, rate = (double)requests / seconds;
	double cpu_s = (double)measure->client_cpu_ns / 1e9;
	double p50 = percentile_ms(&measure->latency, 0.5),
	       p90 = percentile_ms(&measure->latency, 0.9);
	double p99 = percentile_ms(&measure->latency, 0.99),
	       longest = (double)measure->latency.longest_ns / 1e6;
	bool limited = results_client_was_limit(measure, crew_core_count());

	json_t *latency = describe_latency(&measure->latency);
	json_object_set_new(results->root, name,
	                    json_pack("{sI sI sf sf sf so sI sf sb}", "bytes",
	                              (json_int_t)measure->bytes, "requests", (json_int_t)requests,
	                              "seconds", seconds, "bytes_per_second", bandwidth,
	                              "requests_per_second", rate, "latency_ms", latency, "retries",
	                              (json_int_t)measure->retries, "client_cpu_seconds", cpu_s,
	                              "client_limited", limited));

	if (style == RESULTS_BANDWIDTH)
		results_say(results, "%-5s %.1f MiB/s: %s in %.3f s, the slowest rank's time", name,
		            bandwidth / MIB, units_format_size(measure->bytes).text, seconds);
	else if (style == RESULTS_RATE)
		results_say(results, "%-5s %.0f objects/s, %.1f MiB/s: %" PRIu64 " in %.3f s", name,
		            rate, bandwidth / MIB, requests, seconds);
	else
		results_say(results, "%-5s %.2f ms, the median of %" PRIu64, name, p50, requests);
	results_say(results, "      latency in ms: p50 %.2f, p90 %.2f, p99 %.2f, max %.2f", p50,
	            p90, p99, longest);
	if (measure->retries)
		results_say(results, "      requests that had to be sent again: %" PRIu64,
		            measure->retries);
	if (limited)
		results_say(results,
		            "      the client's CPU was the limit (%.1f of %u cores): the server "
		            "may be "
		            "faster",
		            cpu_s / seconds, crew_core_count());
}

bool results_close(struct results *results, bool complete)
{
	if (complete && results->as_json) {
		json_dumpf(results->root, stdout, JSON_REAL_PRECISION(8));
		putchar('\n');
	}
	json_decref(results->root);
	return !fflush(stdout) && !ferror(stdout);
}
