/* A histogram of durations, exact to 1%. One thread fills each; a zeroed one is empty. */
#pragma once

#include "base/base.h"

enum {
	latency_step_bits = 6,
	latency_bucket_count = (64 - latency_step_bits + 1) << latency_step_bits,
};

struct latency {
	uint64_t count, longest_ns;
	uint64_t buckets[latency_bucket_count];
};

void latency_add(struct latency *latency, uint64_t duration_ns);
void latency_merge(struct latency *sum, const struct latency *part);

/* The duration that `fraction` of the samples do not exceed, or 0 without samples. */
uint64_t latency_percentile_ns(const struct latency *latency, double fraction);
