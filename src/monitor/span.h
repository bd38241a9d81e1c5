/*
 * A run of samples, summed for a diagnosis. Each sample's waits are held against what sound
 * hardware would take for its work, and the excess is laid to the resource, or to the neighbour who
 * had most of that resource in the same sample.
 */
#pragma once

#include "monitor/monitor.h"

enum {
	span_tenants_max = 64
};

enum trouble {
	TROUBLE_NETWORK,
	TROUBLE_CPU,
	TROUBLE_DRIVE,
	TROUBLE_COMMIT,
	TROUBLE_BACKING,
	TROUBLE_ROOM,
	TROUBLE_LIMIT,
	TROUBLE_WEIGHT,
	TROUBLE_MEMORY,
	TROUBLE_LOCK,
	trouble_count
};

struct excess {
	uint64_t excess_ns;
	uint64_t spent_ns; /* the whole of those waits */
};

struct span_tenant {
	struct tally_tenant tenant;
	struct usage usage;
	uint64_t active_ms; /* of the samples that it is in */
	uint64_t worst_p99_ns;
	struct excess own[trouble_count];
	struct suspicion {
		struct excess excess;
		uint64_t by_trouble_ns[trouble_count];
	} neighbours[span_tenants_max]; /* by their place in the span */
};

/* Half a megabyte. A zeroed one is empty. */
struct span {
	uint64_t duration_ms;
	uint64_t counters[counter_count];
	struct timing timings[histogram_count];
	uint64_t gauges[gauge_count]; /* the last */
	struct drive_work drives[store_drives_max];
	size_t tenant_count;
	struct span_tenant tenants[span_tenants_max]; /* later ones are left out */
};

void span_add(struct span *span, const struct sample *sample);

/* What its requests spent between the socket and the client, going by the probes. */
uint64_t usage_transit_ns(const struct usage *usage);

static inline uint64_t usage_moved_bytes(const struct usage *usage)
{
	return usage->counts[USAGE_SENT_BYTES] + usage->counts[USAGE_RECEIVED_BYTES];
}

static inline uint64_t usage_drive_bytes(const struct usage *usage)
{
	return usage->counts[USAGE_DRIVE_READ_BYTES] + usage->counts[USAGE_DRIVE_WRITTEN_BYTES];
}
