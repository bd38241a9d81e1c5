/*
 * Sizing by arithmetic: docs/planning.md. Amounts are in bytes and seconds. What is not known is
 * NAN, and so is all that follows from it, which is then left out.
 */
#pragma once

#include <jansson.h>

#include "base/amounts.h"

/* X(field, option, kind, default, help) */
#define PLAN_INPUTS(X)                                                                             \
	X(params, "params", COUNT, NAN, "Parameters of the model")                                 \
	X(weight_width, "weight-bytes", BYTES, 2, "Of weights, for each parameter (2)")            \
	X(optimizer_width, "optimizer-bytes", BYTES, 12, "Of optimizer state, likewise (12)")      \
	X(checkpoint_size, "checkpoint-size", BYTES, NAN, "If it is known, in place of those")     \
	X(interval, "interval", SECONDS, NAN, "From the start of one save to that of the next")    \
	X(save_time, "save-time", SECONDS, NAN, "What a save may take (5% of the interval)")       \
	X(keep, "keep", COUNT, 3, "Checkpoints that are kept (3)")                                 \
	X(copies, "copies", COUNT, 1, "Replicas of each byte in the store (1)")                    \
	X(sample_rate, "samples-per-second", COUNT, NAN, "What all accelerators train on")         \
	X(sample_size, "sample-size", BYTES, NAN, "Of one sample")                                 \
	X(request_size, "request-size", BYTES, NAN, "Of one read (a sample) or write")             \
	X(dataset_size, "dataset-size", BYTES, NAN, "Of the training data")                        \
	X(gpus, "gpus", COUNT, NAN, "Accelerators that wait for a save")                           \
	X(gpu_price, "gpu-price", MONEY, NAN, "Of one of them for an hour")                        \
	X(mtbf, "mtbf", SECONDS, NAN, "Mean time between failures of the job")                     \
	X(gpu_mtbf, "gpu-mtbf", SECONDS, NAN, "Or that of one accelerator")                        \
	X(failures_per_day, "failures-per-day", COUNT, NAN, "Or the job's rate of failure")        \
	X(replicas, "replicas", COUNT, 1, "Serving replicas that load the weights at once (1)")    \
	X(layers, "layers", COUNT, NAN, "Of the model")                                            \
	X(kv_heads, "kv-heads", COUNT, NAN, "Key and value heads in a layer")                      \
	X(head_size, "head-size", COUNT, 128, "Values in a head (128)")                            \
	X(kv_width, "kv-bytes", BYTES, 2, "Of each value in the KV cache (2)")                     \
	X(context, "context", COUNT, NAN, "Tokens of a session")                                   \
	X(sessions, "sessions", COUNT, 1, "Sessions whose KV cache is kept (1)")                   \
	X(token_rate, "tokens-per-second", COUNT, NAN, "Loaded from the KV cache")                 \
	X(serving_bandwidth, "serving-bandwidth", BANDWIDTH, NAN, "What serving reads besides")    \
	X(serving_budget, "serving-budget", SECONDS, NAN, "The p99 that a serving read may have")  \
	X(read_bandwidth, "read-bandwidth", BANDWIDTH, NAN, "Of the storage system")               \
	X(write_bandwidth, "write-bandwidth", BANDWIDTH, NAN, "Likewise, as its clients see it")   \
	X(capacity, "capacity", BYTES, NAN, "Likewise, with all copies")

/* What `stoker bench isolation` saw. */
struct plan_isolation {
	double idle_p99, burst_p99, allowed_p99;
	double burst_share; /* of its own speed that a burst keeps beside serving */
};

struct plan_inputs {
#define X(field, option, kind, initial, help) double field;
	PLAN_INPUTS(X)
#undef X
	struct plan_isolation isolation;
	/* A speed is a benchmark's whose client had no CPU to spare. */
	bool writes_client_limited, reads_client_limited;
};

struct plan_inputs plan_defaults(void);

/*
 * Takes what is not known yet from the JSON of `stoker bench checkpoint` or `isolation`. Of several
 * isolation runs the worst counts. False if it is neither.
 */
bool plan_read_bench(struct plan_inputs *inputs, const json_t *results);

/*
 * Each figure by its name, then "lines" (name, section, label, shown, arithmetic), "advice"
 * (layout, reasons, not_judged) and "warnings".
 */
json_t *plan_make(const struct plan_inputs *inputs);
