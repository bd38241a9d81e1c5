#include "monitor/sample.h"

#include <stdlib.h>

#include "base/clock.h"
#include "tier/room.h"

const char *gauge_name(enum gauge gauge)
{
#define X(constant, name) name,
	static const char *const names[] = {GAUGES(X)};
#undef X
	return names[gauge];
}

static struct load load_of(const struct tally *tally)
{
	return (struct load){tally->usage, latencies_percentile_ns(&tally->latencies, 50),
	                     latencies_percentile_ns(&tally->latencies, 99)};
}

struct roll {
	size_t count;
	struct tenant_load tenants[tally_places + 1];
};

static void enrol(const struct tally_tenant *tenant, const struct tally *tally, void *context)
{
	struct roll *roll = context;
	roll->tenants[roll->count++] = (struct tenant_load){*tenant, load_of(tally)};
}

/* Upkeep has no requests, so a byte at a drive counts as a nanosecond. */
static uint64_t busyness(const struct tenant_load *tenant)
{
	const struct usage *usage = &tenant->load.usage;
	if (tenant->tenant.number == TALLY_OTHERS_NUMBER)
		return 0;
	return 1 + usage_total_ns(usage) + usage->counts[USAGE_DRIVE_READ_BYTES] +
	       usage->counts[USAGE_DRIVE_WRITTEN_BYTES];
}

static int compare_busyness(const void *first, const void *second)
{
	uint64_t a = busyness(first), b = busyness(second);
	return (a < b) - (a > b);
}

static void take_loads(struct sample *sample, enum tally_period period)
{
	struct roll *roll = must_realloc(NULL, sizeof(*roll));
	struct tally classes[class_count];
	roll->count = 0;
	tally_read(period, classes, enrol, roll);
	for (size_t i = 0; i < class_count; i++)
		sample->classes[i] = load_of(&classes[i]);

	qsort(roll->tenants, roll->count, sizeof(*roll->tenants), compare_busyness);
	sample->tenant_count = min_u64(roll->count, sample_tenants_max);
	memcpy(sample->tenants, roll->tenants, sample->tenant_count * sizeof(*roll->tenants));
	struct tenant_load *rest = &sample->tenants[sample_tenants_max - 1];
	for (size_t i = sample_tenants_max; i < roll->count; i++) {
		const struct load *more = &roll->tenants[i].load;
		rest->tenant =
			(struct tally_tenant){TALLY_OTHERS_NUMBER, CLASS_TRAINING, TALLY_OTHERS};
		usage_add(&rest->load.usage, &more->usage);
		rest->load.p50_ns = max_u64(rest->load.p50_ns, more->p50_ns);
		rest->load.p99_ns = max_u64(rest->load.p99_ns, more->p99_ns);
	}
	free(roll);
}

static uint64_t advance(uint64_t *mark, uint64_t now)
{
	uint64_t gain = now - *mark;
	*mark = now;
	return gain;
}

static void take_counts(struct sample *sample, struct sample_mark *mark, struct store *store)
{
	for (enum counter i = 0; i < counter_count; i++)
		sample->counters[i] = advance(&mark->counters[i], telemetry_counter(i));
	for (enum histogram i = 0; i < histogram_count; i++) {
		struct histogram_reading reading;
		telemetry_histogram(i, &reading);
		sample->timings[i] =
			(struct timing){advance(&mark->timings[i].count, reading.count),
		                        advance(&mark->timings[i].sum_ns, reading.sum)};
	}
	for (unsigned i = 0; i < store_drives_max; i++) {
		struct drive_work now = store_drive_work(store, i), *before = &mark->drives[i];
		sample->drives[i] = (struct drive_work){advance(&before->ios, now.ios),
		                                        advance(&before->bytes, now.bytes),
		                                        advance(&before->busy_ns, now.busy_ns)};
	}
}

static void take_gauges(struct sample *sample, const struct sample_mark *mark, struct store *store,
                        struct tier *tier)
{
	struct room_totals totals = room_totals(tier);
	struct store_fill fill = store_report_fill(store);
	uint64_t opened = mark->counters[COUNTER_CONNECTIONS_OPENED];
	sample->gauges[GAUGE_DIRTY_BYTES] = totals.dirty_bytes;
	sample->gauges[GAUGE_CACHED_BYTES] = totals.cached_bytes;
	sample->gauges[GAUGE_PINNED_BYTES] = totals.pinned_bytes;
	sample->gauges[GAUGE_USED_BYTES] = fill.used_bytes;
	sample->gauges[GAUGE_CAPACITY_BYTES] = fill.capacity_bytes;
	sample->gauges[GAUGE_CONNECTIONS] =
		opened - min_u64(opened, mark->counters[COUNTER_CONNECTIONS_CLOSED]);
	for (enum knob i = 0; i < knob_count; i++)
		sample->knobs[i] = knob(i);
}

void sample_take(struct sample *sample, struct sample_mark *mark, enum tally_period period,
                 struct store *store, struct tier *tier)
{
	sample->sequence = ++mark->sequence;
	sample->time_ms = clock_wall_ms();
	sample->duration_ms = max_u64(advance(&mark->steady_ms, clock_steady_ms()), 1);
	take_loads(sample, period);
	take_counts(sample, mark, store);
	take_gauges(sample, mark, store, tier);
}
