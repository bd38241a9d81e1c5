#include "telemetry/usage.h"

#define X(constant, name, cause) {name, CAUSE_##cause},
static const struct {
	const char *name;
	enum cause cause;
} waits[] = {WAITS(X)};
#undef X

#define X(constant, name) name,

const char *cause_name(enum cause cause)
{
	static const char *const names[] = {CAUSES(X)};
	return names[cause];
}

const char *usage_count_name(enum usage_count count)
{
	static const char *const names[] = {USAGE_COUNTS(X)};
	return names[count];
}

const char *wait_name(enum wait wait)
{
	return waits[wait].name;
}

enum cause wait_cause(enum wait wait)
{
	return waits[wait].cause;
}

void usage_add(struct usage *sum, const struct usage *more)
{
	for (size_t i = 0; i < usage_count_count; i++)
		sum->counts[i] += more->counts[i];
	for (size_t i = 0; i < wait_count; i++)
		sum->spent_ns[i] += more->spent_ns[i];
}

bool usage_is_empty(const struct usage *usage)
{
	for (size_t i = 0; i < usage_count_count; i++)
		if (usage->counts[i])
			return false;
	return !usage_total_ns(usage);
}

uint64_t usage_total_ns(const struct usage *usage)
{
	uint64_t sum_ns = 0;
	for (size_t i = 0; i < wait_count; i++)
		sum_ns += usage->spent_ns[i];
	return sum_ns;
}

uint64_t usage_cause_ns(const struct usage *usage, enum cause cause)
{
	uint64_t sum_ns = 0;
	for (size_t i = 0; i < wait_count; i++)
		sum_ns += waits[i].cause == cause ? usage->spent_ns[i] : 0;
	return sum_ns;
}

void latencies_observe(struct latencies *latencies, uint64_t duration_ns)
{
	uint64_t value = max_u64(duration_ns, UINT64_C(1) << latency_least_shift);
	unsigned shift = 63 - (unsigned)__builtin_clzll(value);
	uint64_t bin = (uint64_t)(shift - latency_least_shift) * latency_bins_per_doubling +
	               (value >> (shift - 2)) % latency_bins_per_doubling;
	latencies->bins[min_u64(bin, latency_bin_count - 1)]++;
	latencies->sum_ns += duration_ns;
}

void latencies_add(struct latencies *sum, const struct latencies *more)
{
	for (size_t i = 0; i < latency_bin_count; i++)
		sum->bins[i] += more->bins[i];
	sum->sum_ns += more->sum_ns;
}

uint64_t latencies_bound_ns(unsigned bin)
{
	uint64_t quarters = latency_bins_per_doubling + bin % latency_bins_per_doubling + 1;
	return quarters << (latency_least_shift - 2 + bin / latency_bins_per_doubling);
}

uint64_t latencies_percentile_ns(const struct latencies *latencies, unsigned percent)
{
	uint64_t count = 0;
	for (size_t i = 0; i < latency_bin_count; i++)
		count += latencies->bins[i];
	uint64_t rank = (count * percent + 99) / 100;
	for (unsigned bin = 0; rank; rank -= latencies->bins[bin++]) {
		if (rank > latencies->bins[bin])
			continue;
		uint64_t low_ns = bin ? latencies_bound_ns(bin - 1) : 0;
		double part = ((double)rank - 0.5) / (double)latencies->bins[bin];
		return low_ns + (uint64_t)(part * (double)(latencies_bound_ns(bin) - low_ns));
	}
	return 0;
}
