/* What happened in one stretch of time. Counts are of that stretch, and gauges are from its end. */
#pragma once

#include "runtime/tally.h"
#include "store/health.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	/* The last of them sums those that were less busy than the rest, if there are more. */
	sample_tenants_max = 16
};

/* X(constant, name) */
#define GAUGES(X)                                                                                  \
	X(DIRTY_BYTES, "dirty_bytes")                                                              \
	X(CACHED_BYTES, "cached_bytes")                                                            \
	X(PINNED_BYTES, "pinned_bytes")                                                            \
	/* Of the drives together: what Stoker uses, and that with what it could still get. */     \
	X(USED_BYTES, "used_bytes")                                                                \
	X(CAPACITY_BYTES, "capacity_bytes")                                                        \
	X(CONNECTIONS, "connections")

#define X(constant, name) GAUGE_##constant,
enum gauge {
	GAUGES(X) gauge_count
};
#undef X

/* Of a class or a tenant. Its total time over the duration is its mean of requests under way. */
struct load {
	struct usage usage;
	uint64_t p50_ns, p99_ns; /* of the requests that ended */
};

struct tenant_load {
	struct tally_tenant tenant;
	struct load load;
};

struct timing {
	uint64_t count, sum_ns;
};

struct sample {
	uint64_t sequence; /* from 1, in each resolution */
	uint64_t time_ms;  /* of its end, since 1970 */
	uint64_t duration_ms;
	struct load classes[class_count];
	uint64_t counters[counter_count];
	struct timing timings[histogram_count];
	uint64_t gauges[gauge_count];
	uint64_t knobs[knob_count];
	struct drive_work drives[store_drives_max]; /* by number */
	size_t tenant_count;
	struct tenant_load tenants[sample_tenants_max]; /* the busiest first */
};

const char *gauge_name(enum gauge gauge);

/* What stood at the end of the last sample. A zeroed one is the start of the process. */
struct sample_mark {
	uint64_t sequence, steady_ms;
	uint64_t counters[counter_count];
	struct timing timings[histogram_count];
	struct drive_work drives[store_drives_max];
};

struct tier;

/* From `mark`, which it moves, until now. Call accounts_gather first. */
void sample_take(struct sample *sample, struct sample_mark *mark, enum tally_period period,
                 struct store *store, struct tier *tier);
