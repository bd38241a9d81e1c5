#include "bench/latency.h"

#include <math.h>

enum {
	steps = 1 << latency_step_bits /* buckets in each power of two */
};

void latency_add(struct latency *latency, uint64_t duration_ns)
{
	unsigned shift = 63 - (unsigned)__builtin_clzll(duration_ns | steps) - latency_step_bits;
	latency->buckets[shift * steps + (duration_ns >> shift)]++;
	latency->count++;
	latency->longest_ns = max_u64(latency->longest_ns, duration_ns);
}

void latency_merge(struct latency *sum, const struct latency *part)
{
	for (size_t i = 0; i < latency_bucket_count; i++)
		sum->buckets[i] += part->buckets[i];
	sum->count += part->count;
	sum->longest_ns = max_u64(sum->longest_ns, part->longest_ns);
}

static uint64_t bucket_middle_ns(uint64_t bucket)
{
	if (bucket < 2 * steps)
		return bucket;
	uint64_t shift = bucket / steps - 1;
	return ((bucket - shift * steps) << shift) + (UINT64_C(1) << (shift - 1));
}

uint64_t latency_percentile_ns(const struct latency *latency, double fraction)
{
	uint64_t rank = (uint64_t)ceil(fraction * (double)latency->count), seen = 0;
	for (size_t i = 0; i < latency_bucket_count; i++) {
		seen += latency->buckets[i];
		if (seen >= rank)
			return min_u64(bucket_middle_ns(i), latency->longest_ns);
	}
	return latency->longest_ns;
}
