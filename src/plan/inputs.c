#include "plan/sheet.h"

struct plan_inputs plan_defaults(void)
{
#define X(field, option, kind, initial, help) .field = (initial),
	return (struct plan_inputs){PLAN_INPUTS(X).isolation = {NAN, NAN, NAN, NAN}};
#undef X
}

static double positive(const json_t *object, const char *name)
{
	double value = json_number_value(json_object_get(object, name));
	return value > 0 && value <= AMOUNT_MAX ? value : NAN;
}

static double p99_of(const json_t *results, const char *phase)
{
	return positive(json_object_get(json_object_get(results, phase), "latency_ms"), "p99") /
	       1000;
}

static bool client_limited(const json_t *results, const char *phase)
{
	const json_t *measured = json_object_get(results, phase);
	return !isnan(positive(measured, "bytes_per_second")) &&
	       json_is_true(json_object_get(measured, "client_limited"));
}

static double share_of_budget(const struct plan_inputs *inputs, const struct plan_isolation *seen)
{
	return seen->burst_p99 / known_or(inputs->serving_budget, seen->allowed_p99);
}

bool plan_read_bench(struct plan_inputs *inputs, const json_t *results)
{
	double write = positive(json_object_get(results, "save"), "bytes_per_second");
	double read = positive(json_object_get(results, "load"), "bytes_per_second");
	struct plan_isolation seen = {
		p99_of(results, "serving_alone"), p99_of(results, "serving_in_burst"),
		positive(results, "allowed_p99_ms") / 1000, positive(results, "burst_share")};
	bool isolates =
		!isnan(seen.idle_p99 + seen.burst_p99 + seen.allowed_p99 + seen.burst_share);
	if (isolates) {
		bool loads =
			str_equal(str_from(json_string_value(json_object_get(results, "burst"))),
		                  STR("load"));
		*(loads ? &read : &write) = positive(results, "burst_alone_bytes_per_second");
		double share = fmin(fmin(seen.burst_share, inputs->isolation.burst_share), 1);
		if (share_of_budget(inputs, &seen) >
		    known_or(share_of_budget(inputs, &inputs->isolation), 0))
			inputs->isolation = seen;
		inputs->isolation.burst_share = share;
	}
	inputs->writes_client_limited |=
		isnan(inputs->write_bandwidth) && client_limited(results, "save");
	inputs->reads_client_limited |=
		isnan(inputs->read_bandwidth) && client_limited(results, "load");
	inputs->write_bandwidth = known_or(inputs->write_bandwidth, write);
	inputs->read_bandwidth = known_or(inputs->read_bandwidth, read);
	return isolates || !isnan(write) || !isnan(read);
}
