#include "telemetry/telemetry.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
	shard_count = 256
};

static struct shard {
	alignas(64) _Atomic uint64_t counters[counter_count];
	_Atomic uint64_t bins[histogram_count][histogram_bins];
	_Atomic uint64_t sums[histogram_count];
} shards[shard_count];

static _Atomic uint64_t threads;

static size_t shards_in_use(void)
{
	return min_u64(threads, shard_count);
}

static struct shard *own_shard(void)
{
	static _Thread_local struct shard *shard;
	if (!shard)
		shard = &shards[atomic_fetch_add(&threads, 1) % shard_count];
	return shard;
}

static void add(_Atomic uint64_t *cell, uint64_t amount)
{
	atomic_fetch_add_explicit(cell, amount, memory_order_relaxed);
}

void telemetry_add(enum counter counter, uint64_t amount)
{
	add(&own_shard()->counters[counter], amount);
}

void telemetry_observe(enum histogram histogram, uint64_t value)
{
	struct shard *shard = own_shard();
	unsigned bin = value ? 64 - (unsigned)__builtin_clzll(value) : 0;
	add(&shard->bins[histogram][min_u64(bin, histogram_bins - 1)], 1);
	add(&shard->sums[histogram], value);
}

uint64_t telemetry_counter(enum counter counter)
{
	uint64_t sum = 0;
	for (size_t i = shards_in_use(); i--;)
		sum += shards[i].counters[counter];
	return sum;
}

void telemetry_histogram(enum histogram histogram, struct histogram_reading *reading)
{
	*reading = (struct histogram_reading){0};
	for (size_t i = shards_in_use(); i--;) {
		reading->sum += shards[i].sums[histogram];
		for (size_t bin = 0; bin < histogram_bins; bin++) {
			uint64_t count = shards[i].bins[histogram][bin];
			reading->bins[bin] += count;
			reading->count += count;
		}
	}
}

#define X(constant, name, help) {name, help},

struct telemetry_label telemetry_counter_label(enum counter counter)
{
	static const struct telemetry_label labels[] = {TELEMETRY_COUNTERS(X)};
	return labels[counter];
}

struct telemetry_label telemetry_histogram_label(enum histogram histogram)
{
	static const struct telemetry_label labels[] = {TELEMETRY_HISTOGRAMS(X)};
	return labels[histogram];
}
