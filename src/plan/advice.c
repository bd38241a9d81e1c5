/* Each question asks for a layout, and the most demanding answer wins. */
#include <stdarg.h>

#include "plan/sheet.h"

#define LOAD_MAX 0.8 /* beyond this, queues grow quickly */

enum layout {
	ONE_SYSTEM,
	TWO_TIERS,
	TWO_SYSTEMS,
	layout_count
};

struct advice {
	json_t *reasons[layout_count], *not_judged;
};

static void conclude(struct advice *advice, enum layout layout, const char *reason, ...)
	PRINTF_LIKE(3, 4);

static void conclude(struct advice *advice, enum layout layout, const char *reason, ...)
{
	va_list arguments;
	va_start(arguments, reason);
	json_array_append_new(advice->reasons[layout], json_vsprintf(reason, arguments));
	va_end(arguments);
}

static void leave_open(struct advice *advice, const char *question)
{
	json_array_append_new(advice->not_judged, json_string(question));
}

static void judge_load(struct advice *advice, const struct plan_inputs *in,
                       const struct demand *demand)
{
	double load = sum_known(demand->training_load, demand->serving_load);
	bool lacks_reads = isnan(demand->read_rate / in->read_bandwidth);
	bool lacks_writes = !isnan(demand->sustained_rate) && isnan(in->write_bandwidth);
	const char *without = lacks_reads    ? ", without the reads"
	                      : lacks_writes ? ", without the saves"
	                                     : "";
	if (lacks_reads)
		leave_open(advice, "The load from reads: give --read-bandwidth, and "
		                   "--samples-per-second with --sample-size.");
	if (isnan(load))
		return;
	if (load <= LOAD_MAX)
		conclude(advice, ONE_SYSTEM, "The steady load is %s of the system%s.",
		         AS_SHARE(load), without);
	else if (demand->training_load <= LOAD_MAX && demand->serving_load <= LOAD_MAX)
		conclude(advice, TWO_SYSTEMS,
		         "Training (%s) and serving (%s) each fit this system, but together they "
		         "are over %s of it.",
		         AS_SHARE(demand->training_load), AS_SHARE(demand->serving_load),
		         AS_SHARE(LOAD_MAX));
	else
		conclude(advice, TWO_TIERS,
		         "The steady load is %s of the system%s, over the %s that leaves room. %s",
		         AS_SHARE(load), without, AS_SHARE(LOAD_MAX),
		         demand->write_load > load / 2
		                 ? "Most is saves, which a tier only delays: keep some on the "
		                   "nodes' drives alone, save less often, or buy more bandwidth."
		                 : "A tier on the nodes' drives takes repeated reads off it; else "
		                   "buy more bandwidth.");
}

static void judge_burst(struct advice *advice, const struct plan_inputs *in,
                        const struct demand *demand)
{
	double shared_save = demand->save_seconds / in->isolation.burst_share;
	if (isnan(demand->burst_load))
		leave_open(advice, "The burst of a save: give --params, --interval and "
		                   "--write-bandwidth.");
	else if (demand->sustained_rate > in->write_bandwidth)
		conclude(advice, TWO_TIERS,
		         "Checkpoints arrive at %s, and the system takes %s. No tier can drain "
		         "that: keep most of them on the nodes' drives, or save less often.",
		         AS_RATE(demand->sustained_rate), AS_RATE(in->write_bandwidth));
	else if (demand->burst_load > 1)
		conclude(advice, TWO_TIERS,
		         "A save within %s needs %s of the system, with the reads beside it. The "
		         "nodes' drives can take the burst of %s and drain it at %s.",
		         AS_TIME(demand->save_allowed), AS_SHARE(demand->burst_load),
		         AS_RATE(demand->burst_rate), AS_RATE(demand->sustained_rate));
	else if (shared_save > demand->save_allowed)
		conclude(advice, TWO_TIERS,
		         "Beside serving a burst was measured at %s of its speed, so a save takes "
		         "%s and may take %s. The nodes' drives can take it instead.",
		         AS_SHARE(in->isolation.burst_share), AS_TIME(shared_save),
		         AS_TIME(demand->save_allowed));
	else
		conclude(advice, ONE_SYSTEM, "A save within %s needs %s of it, with the reads.",
		         AS_TIME(demand->save_allowed), AS_SHARE(demand->burst_load));
}

static void judge_isolation(struct advice *advice, const struct plan_inputs *in)
{
	const struct plan_isolation *seen = &in->isolation;
	double budget = known_or(in->serving_budget, seen->allowed_p99);
	if (isnan(seen->burst_p99))
		leave_open(advice, "Serving's latency in a burst: give --bench the output of "
		                   "`stoker bench isolation --json`.");
	else if (seen->idle_p99 > budget)
		conclude(advice, TWO_SYSTEMS,
		         "Even alone, serving's p99 was measured at %s, over its budget of %s: it "
		         "needs a faster system than this one.",
		         AS_TIME(seen->idle_p99), AS_TIME(budget));
	else
		conclude(advice, seen->burst_p99 > budget ? TWO_SYSTEMS : ONE_SYSTEM,
		         "Serving's p99 was measured at %s alone and %s in a burst, %s its budget "
		         "of %s.",
		         AS_TIME(seen->idle_p99), AS_TIME(seen->burst_p99),
		         seen->burst_p99 > budget ? "over" : "within", AS_TIME(budget));
}

static void judge_capacity(struct advice *advice, const struct plan_inputs *in,
                           const struct demand *demand)
{
	if (isnan(demand->peak_bytes + in->capacity))
		leave_open(advice, "Capacity: give --capacity, and --params or --dataset-size.");
	else if (demand->peak_bytes <= in->capacity)
		conclude(advice, ONE_SYSTEM, "The peak of %s fits in %s.",
		         AS_BYTES(demand->peak_bytes), AS_BYTES(in->capacity));
	else if (demand->hot_bytes > in->capacity)
		conclude(advice, demand->serves ? TWO_SYSTEMS : TWO_TIERS,
		         "%s cannot hold even one checkpoint, the weights and the KV cache, which "
		         "are %s: more capacity is needed in any layout.",
		         AS_BYTES(in->capacity), AS_BYTES(demand->hot_bytes));
	else
		conclude(advice, TWO_TIERS,
		         "The peak of %s does not fit in %s. Keep what is in use there, and the "
		         "rest in a backing store.",
		         AS_BYTES(demand->peak_bytes), AS_BYTES(in->capacity));
}

/* An input that led to no figure must not look as if it had been weighed. */
static void name_unused(struct advice *advice, const struct plan_inputs *in,
                        const struct demand *demand)
{
	bool asks_losses = !isnan(in->gpus) || !isnan(in->gpu_price) || !isnan(in->mtbf) ||
	                   !isnan(in->failures_per_day);
	if (asks_losses && isnan(demand->save_seconds) && isnan(in->save_time))
		leave_open(advice, "What saves and failures cost: give --params and "
		                   "--write-bandwidth, or --save-time.");
	if (demand->lacks_kv_shape)
		leave_open(advice, "The KV cache: give --layers and --kv-heads.");
}

json_t *plan_advise(const struct plan_inputs *inputs, const struct demand *demand)
{
	static const char *const names[] = {"one shared system", "two tiers", "two systems"};
	struct advice advice = {{json_array(), json_array(), json_array()}, json_array()};
	judge_load(&advice, inputs, demand);
	judge_burst(&advice, inputs, demand);
	if (demand->serves)
		judge_isolation(&advice, inputs);
	judge_capacity(&advice, inputs, demand);
	name_unused(&advice, inputs, demand);

	const char *layout = NULL;
	json_t *reasons = json_array();
	for (int i = layout_count - 1; i >= 0; i--) {
		if (!layout && json_array_size(advice.reasons[i]))
			layout = names[i];
		json_array_extend(reasons, advice.reasons[i]);
		json_decref(advice.reasons[i]);
	}
	return json_pack("{ss? so so}", "layout", layout, "reasons", reasons, "not_judged",
	                 advice.not_judged);
}
