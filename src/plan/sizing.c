#include "plan/sheet.h"

#define SAVE_SHARE 0.05 /* of the interval, unless --save-time says otherwise */
#define DAY_SECONDS 86400.0

#define ADD(name, label, kind, value, ...)                                                         \
	sheet_add(&sizing->sheet, (struct figure){name, label, AMOUNT_##kind, value}, __VA_ARGS__)

struct sizing {
	struct sheet sheet;
	double weights, checkpoint, restore_seconds, read_floor, kv_bytes, serving_rate;
	double pause_seconds; /* of training, for each save */
	struct demand demand;
};

static void size_checkpoints(struct sizing *sizing, const struct plan_inputs *in)
{
	struct demand *demand = &sizing->demand;
	sizing->sheet.section = "Checkpoints";
	double bytes = sizing->checkpoint =
		isnan(in->checkpoint_size)
			? ADD("checkpoint_bytes", "One checkpoint", BYTES,
	                      in->params * (in->weight_width + in->optimizer_width),
	                      "%s parameters x (%s + %s)", AS_COUNT(in->params),
	                      AS_BYTES(in->weight_width), AS_BYTES(in->optimizer_width))
			: ADD("checkpoint_bytes", "One checkpoint", BYTES, in->checkpoint_size,
	                      "as given");
	demand->sustained_rate =
		ADD("sustained_write_bytes_per_second", "Sustained writes", BANDWIDTH,
	            bytes / in->interval, "%s / %s", AS_BYTES(bytes), AS_TIME(in->interval));
	demand->save_allowed = known_or(in->save_time, SAVE_SHARE * in->interval);
	demand->burst_rate = ADD("burst_write_bytes_per_second", "Writes during a save", BANDWIDTH,
	                         bytes / demand->save_allowed, "%s / %s%s", AS_BYTES(bytes),
	                         AS_TIME(demand->save_allowed),
	                         isnan(in->save_time) ? ", which is 5% of the interval" : "");
	ADD("write_iops", "Write requests a second", COUNT, demand->burst_rate / in->request_size,
	    "%s / %s", AS_RATE(demand->burst_rate), AS_BYTES(in->request_size));
	demand->save_seconds = ADD("save_seconds", "A save", SECONDS, bytes / in->write_bandwidth,
	                           "%s / %s", AS_BYTES(bytes), AS_RATE(in->write_bandwidth));
	sizing->pause_seconds = known_or(demand->save_seconds, in->save_time);
	sizing->restore_seconds =
		ADD("restore_seconds", "A restore", SECONDS, bytes / in->read_bandwidth, "%s / %s",
	            AS_BYTES(bytes), AS_RATE(in->read_bandwidth));
	ADD("retained_bytes", "Kept", BYTES, bytes * in->keep * in->copies,
	    "%s x %s kept x %s in the store", AS_BYTES(bytes), AS_COUNT(in->keep),
	    AS_COUNT(in->copies));
}

static void size_data(struct sizing *sizing, const struct plan_inputs *in)
{
	sizing->sheet.section = "Training data";
	double rate = sizing->read_floor =
		ADD("read_floor_bytes_per_second", "Reads, at least", BANDWIDTH,
	            in->sample_rate * in->sample_size, "%s samples a second x %s",
	            AS_COUNT(in->sample_rate), AS_BYTES(in->sample_size));
	double request = known_or(in->request_size, in->sample_size);
	ADD("read_iops", "Read requests a second", COUNT, rate / request, "%s / %s", AS_RATE(rate),
	    AS_BYTES(request));
	ADD("epoch_seconds", "An epoch", SECONDS, in->dataset_size / rate, "%s / %s",
	    AS_BYTES(in->dataset_size), AS_RATE(rate));
}

static void size_serving(struct sizing *sizing, const struct plan_inputs *in)
{
	sizing->sheet.section = "Serving";
	sizing->weights =
		ADD("weight_bytes", "Weights", BYTES, in->params * in->weight_width,
	            "%s parameters x %s", AS_COUNT(in->params), AS_BYTES(in->weight_width));
	ADD("weight_load_seconds", "Loading them", SECONDS,
	    sizing->weights * in->replicas / in->read_bandwidth, "%s x %s at once / %s",
	    AS_BYTES(sizing->weights), AS_COUNT(in->replicas), AS_RATE(in->read_bandwidth));
	double token = ADD("kv_bytes_per_token", "KV cache of a token", BYTES,
	                   2 * in->layers * in->kv_heads * in->head_size * in->kv_width,
	                   "2 x %s layers x %s heads x %s values x %s", AS_COUNT(in->layers),
	                   AS_COUNT(in->kv_heads), AS_COUNT(in->head_size), AS_BYTES(in->kv_width));
	sizing->kv_bytes = ADD("kv_cache_bytes", "KV cache", BYTES,
	                       token * in->context * in->sessions, "%s x %s tokens x %s kept",
	                       AS_BYTES(token), AS_COUNT(in->context), AS_COUNT(in->sessions));
	double kv_rate =
		ADD("kv_read_bytes_per_second", "Reads of it", BANDWIDTH, token * in->token_rate,
	            "%s x %s tokens a second", AS_BYTES(token), AS_COUNT(in->token_rate));
	sizing->serving_rate = sum_known(kv_rate, in->serving_bandwidth);
	bool caches = !isnan(in->context) || !isnan(in->token_rate);
	sizing->demand.lacks_kv_shape = caches && isnan(token);
	sizing->demand.serves = caches || !isnan(in->serving_bandwidth) ||
	                        !isnan(in->serving_budget) || !isnan(in->isolation.burst_p99);
}

static void size_losses(struct sizing *sizing, const struct plan_inputs *in)
{
	sizing->sheet.section = "Lost to saves that stop training";
	double save = sizing->pause_seconds, waiting = save / in->interval;
	waiting = ADD("save_overhead", "Share of the time", SHARE, waiting > 1 ? 1 : waiting,
	              "%s / %s%s", AS_TIME(save), AS_TIME(in->interval),
	              waiting > 1 ? ": the saves never end" : "");
	double hours =
		ADD("gpu_hours_lost_per_day", "GPU hours a day", COUNT, waiting * 24 * in->gpus,
	            "%s x 24 h x %s GPUs", AS_SHARE(waiting), AS_COUNT(in->gpus));
	ADD("money_lost_per_day", "Money a day", MONEY, hours * in->gpu_price, "%s GPU hours x %g",
	    AS_COUNT(hours), in->gpu_price);
}

static double size_mtbf(struct sizing *sizing, const struct plan_inputs *in)
{
	if (!isnan(in->gpu_mtbf))
		return ADD("mtbf_seconds", "Between failures", SECONDS, in->gpu_mtbf / in->gpus,
		           "%s / %s GPUs", AS_TIME(in->gpu_mtbf), AS_COUNT(in->gpus));
	if (!isnan(in->failures_per_day))
		return ADD("mtbf_seconds", "Between failures", SECONDS,
		           DAY_SECONDS / in->failures_per_day, "24 h / %s",
		           AS_COUNT(in->failures_per_day));
	return ADD("mtbf_seconds", "Between failures", SECONDS, in->mtbf, "as given");
}

/* A failure costs half an interval of work on average, and a restore. */
static void size_waste(struct sizing *sizing, const char *name, const char *label, double interval,
                       double mtbf)
{
	double save = sizing->pause_seconds, restore = known_or(sizing->restore_seconds, 0);
	double waste = save / interval + (interval / 2 + restore) / mtbf;
	ADD(name, label, SHARE, waste > 1 ? 1 : waste, "%s / %s + (%s / 2 + %s) / %s%s",
	    AS_TIME(save), AS_TIME(interval), AS_TIME(interval), AS_TIME(restore), AS_TIME(mtbf),
	    waste > 1 ? ": the job hardly advances" : "");
}

static void size_failures(struct sizing *sizing, const struct plan_inputs *in)
{
	sizing->sheet.section = "Failures";
	double save = sizing->pause_seconds, mtbf = size_mtbf(sizing, in);
	double best = ADD("best_interval_seconds", "Best interval", SECONDS, sqrt(2 * save * mtbf),
	                  "sqrt(2 x %s x %s), by Young's formula", AS_TIME(save), AS_TIME(mtbf));
	size_waste(sizing, "lost_share", "Time lost in all", in->interval, mtbf);
	size_waste(sizing, "lost_share_at_best_interval", "At the best interval", best, mtbf);
}

static void size_peak(struct sizing *sizing, const struct plan_inputs *in)
{
	struct demand *demand = &sizing->demand;
	sizing->sheet.section = "At the peak";
	double checkpoints = (in->keep + 1) * sizing->checkpoint;
	double stored = sum_known(sum_known(checkpoints, in->dataset_size), sizing->weights);
	demand->hot_bytes = sum_known(sum_known(sizing->checkpoint, sizing->weights) * in->copies,
	                              sizing->kv_bytes);
	demand->peak_bytes =
		ADD("peak_capacity_bytes", "Capacity", BYTES,
	            sum_known(stored * in->copies, sizing->kv_bytes),
	            "((%s kept + 1 being saved) x %s + %s of data + %s of weights) x %s + %s of KV "
	            "cache",
	            AS_COUNT(in->keep), AS_BYTES(known_or(sizing->checkpoint, 0)),
	            AS_BYTES(known_or(in->dataset_size, 0)), AS_BYTES(known_or(sizing->weights, 0)),
	            AS_COUNT(in->copies), AS_BYTES(known_or(sizing->kv_bytes, 0)));

	double reading = ADD("data_load", "Load from training data", SHARE,
	                     sizing->read_floor / in->read_bandwidth, "%s / %s",
	                     AS_RATE(sizing->read_floor), AS_RATE(in->read_bandwidth));
	demand->serving_load = ADD("serving_load", "Load from serving", SHARE,
	                           sizing->serving_rate / in->read_bandwidth, "%s / %s",
	                           AS_RATE(sizing->serving_rate), AS_RATE(in->read_bandwidth));
	demand->read_rate = sum_known(sizing->read_floor, sizing->serving_rate);
	demand->write_load = demand->sustained_rate / in->write_bandwidth;
	demand->training_load = sum_known(reading, demand->write_load);
	double reads = known_or(sum_known(reading, demand->serving_load), 0);
	demand->burst_load =
		ADD("burst_load", "Load during a save", SHARE,
	            demand->burst_rate / in->write_bandwidth + reads, "%s / %s + %s of reads",
	            AS_RATE(demand->burst_rate), AS_RATE(in->write_bandwidth), AS_SHARE(reads));
}

static void warn_of_client(json_t *warnings, const char *verb, double bandwidth)
{
	json_array_append_new(
		warnings,
		json_sprintf(
			"The %s speed, %s, is the limit of the benchmark's own CPU, and the store "
			"may be faster. Measure from a larger client, or give --%s-bandwidth.",
			verb, AS_RATE(bandwidth), verb));
}

static json_t *list_warnings(const struct plan_inputs *inputs)
{
	json_t *warnings = json_array();
	if (inputs->writes_client_limited)
		warn_of_client(warnings, "write", inputs->write_bandwidth);
	if (inputs->reads_client_limited)
		warn_of_client(warnings, "read", inputs->read_bandwidth);
	return warnings;
}

json_t *plan_make(const struct plan_inputs *inputs)
{
	struct sizing sizing = {{json_object(), json_array()}};
	size_checkpoints(&sizing, inputs);
	size_data(&sizing, inputs);
	size_serving(&sizing, inputs);
	size_losses(&sizing, inputs);
	size_failures(&sizing, inputs);
	size_peak(&sizing, inputs);
	json_object_set_new(sizing.sheet.figures, "lines", sizing.sheet.lines);
	json_object_set_new(sizing.sheet.figures, "advice", plan_advise(inputs, &sizing.demand));
	json_object_set_new(sizing.sheet.figures, "warnings", list_warnings(inputs));
	return sizing.sheet.figures;
}
