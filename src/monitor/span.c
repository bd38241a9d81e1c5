#include "monitor/span.h"

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)

enum {
	io_overhead_bytes = 16 * 1024,
	/* A neighbour has half of a resource or more, and this many times what its victim has. */
	neighbour_times = 4,
};

uint64_t usage_transit_ns(const struct usage *usage)
{
	const uint64_t *counts = usage->counts;
	if (!counts[USAGE_TRANSIT_PROBES])
		return 0;
	return counts[USAGE_TRANSIT_US] / counts[USAGE_TRANSIT_PROBES] * US *
	       counts[USAGE_REQUESTS];
}

static uint64_t spent_ns(const struct usage *usage, enum trouble trouble)
{
	static const enum wait waits[] = {
		[TROUBLE_COMMIT] = WAIT_COMMIT, [TROUBLE_BACKING] = WAIT_BACKING,
		[TROUBLE_ROOM] = WAIT_ROOM,     [TROUBLE_LIMIT] = WAIT_LIMIT,
		[TROUBLE_WEIGHT] = WAIT_WEIGHT, [TROUBLE_MEMORY] = WAIT_MEMORY,
		[TROUBLE_LOCK] = WAIT_LOCK,
	};
	const uint64_t *spent = usage->spent_ns;
	switch (trouble) {
	case TROUBLE_NETWORK:
		return spent[WAIT_CLIENT] + usage_transit_ns(usage);
	case TROUBLE_CPU:
		return spent[WAIT_CPU] + spent[WAIT_THREAD];
	case TROUBLE_DRIVE:
		return spent[WAIT_DRIVE] + spent[WAIT_DRIVE_QUEUE];
	default:
		return spent[waits[trouble]];
	}
}

/* Generous, so that sound hardware raises no alarm. Two nanoseconds a byte are 500 MB/s. */
static uint64_t allowance_ns(const struct usage *usage, enum trouble trouble)
{
	const uint64_t *counts = usage->counts;
	switch (trouble) {
	case TROUBLE_NETWORK:
		return counts[USAGE_REQUESTS] * MS + usage_moved_bytes(usage) * 2;
	case TROUBLE_CPU:
		return counts[USAGE_REQUESTS] * 300 * US + usage_moved_bytes(usage) * 2;
	case TROUBLE_DRIVE:
		return counts[USAGE_DRIVE_IOS] * MS + counts[USAGE_WRITES] * 5 * MS +
		       usage_drive_bytes(usage) * 2;
	case TROUBLE_COMMIT:
		return (counts[USAGE_REQUESTS] - counts[USAGE_READS]) * 10 * MS;
	default:
		return 0;
	}
}

/* How much a tenant has of what others wait for, in any unit. 0 where no one is to blame. */
static uint64_t take_of(const struct usage *usage, enum trouble trouble)
{
	switch (trouble) {
	case TROUBLE_CPU:
		return usage->spent_ns[WAIT_CPU];
	case TROUBLE_DRIVE:
	case TROUBLE_COMMIT: /* its sync waits behind the data */
		return usage_drive_bytes(usage) +
		       usage->counts[USAGE_DRIVE_IOS] * io_overhead_bytes;
	case TROUBLE_MEMORY:
		return usage_total_ns(usage);
	default:
		return 0;
	}
}

/* One who was there for a moment, however much it moved, was in no one's way for long. */
static bool keeps_it_busy(const struct sample *sample, const struct usage *usage,
                          enum trouble trouble)
{
	uint64_t busy_ns = trouble == TROUBLE_DRIVE || trouble == TROUBLE_COMMIT
	                           ? usage->counts[USAGE_DRIVE_US] * US
	                           : take_of(usage, trouble);
	return busy_ns >= sample->duration_ms * MS / 4;
}

static const struct tenant_load *
find_neighbour(const struct sample *sample, const struct tenant_load *victim, enum trouble trouble)
{
	const struct usage *own = &victim->load.usage;
	if (trouble == TROUBLE_CPU && own->spent_ns[WAIT_THREAD] <= own->spent_ns[WAIT_CPU])
		return NULL;
	const struct tenant_load *most = NULL;
	uint64_t total = take_of(own, trouble), most_take = 0;
	for (const struct tenant_load *one = sample->tenants;
	     one < sample->tenants + sample->tenant_count; one++) {
		if (one == victim || !keeps_it_busy(sample, &one->load.usage, trouble))
			continue;
		uint64_t take = take_of(&one->load.usage, trouble);
		total += take;
		if (take > most_take) {
			most = one;
			most_take = take;
		}
	}
	return most_take >= total / 2 && most_take / neighbour_times >= take_of(own, trouble)
	               ? most
	               : NULL;
}

static struct span_tenant *place_of(struct span *span, const struct tally_tenant *tenant)
{
	struct span_tenant *place = span->tenants;
	while (place < span->tenants + span->tenant_count && place->tenant.number != tenant->number)
		place++;
	if (place == span->tenants + span_tenants_max)
		return NULL;
	span->tenant_count += place == span->tenants + span->tenant_count;
	if (tenant->name[0] || !place->tenant.name[0])
		place->tenant = *tenant;
	return place;
}

static void add_tenant(struct span *span, const struct sample *sample,
                       const struct tenant_load *one)
{
	struct span_tenant *place = place_of(span, &one->tenant);
	if (!place)
		return;
	const struct usage *usage = &one->load.usage;
	usage_add(&place->usage, usage);
	place->active_ms += sample->duration_ms;
	place->worst_p99_ns = max_u64(place->worst_p99_ns, one->load.p99_ns);
	for (enum trouble trouble = 0; trouble < trouble_count; trouble++) {
		uint64_t spent = spent_ns(usage, trouble), allowed = allowance_ns(usage, trouble);
		if (spent <= allowed)
			continue;
		const struct tenant_load *noisy = find_neighbour(sample, one, trouble);
		struct span_tenant *neighbour = noisy ? place_of(span, &noisy->tenant) : NULL;
		struct excess *excess = &place->own[trouble];
		if (neighbour) {
			struct suspicion *suspicion = &place->neighbours[neighbour - span->tenants];
			suspicion->by_trouble_ns[trouble] += spent;
			excess = &suspicion->excess;
		}
		excess->excess_ns += spent - allowed;
		excess->spent_ns += spent;
	}
}

void span_add(struct span *span, const struct sample *sample)
{
	span->duration_ms += sample->duration_ms;
	for (size_t i = 0; i < counter_count; i++)
		span->counters[i] += sample->counters[i];
	for (size_t i = 0; i < histogram_count; i++) {
		span->timings[i].count += sample->timings[i].count;
		span->timings[i].sum_ns += sample->timings[i].sum_ns;
	}
	memcpy(span->gauges, sample->gauges, sizeof(span->gauges));
	for (size_t i = 0; i < store_drives_max; i++) {
		span->drives[i].ios += sample->drives[i].ios;
		span->drives[i].bytes += sample->drives[i].bytes;
		span->drives[i].busy_ns += sample->drives[i].busy_ns;
	}
	for (size_t i = 0; i < sample->tenant_count; i++)
		add_tenant(span, sample, &sample->tenants[i]);
}
