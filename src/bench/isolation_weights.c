/* A heavy tenant with few connections and a light one with many, reading as fast as they can. */
#include "base/clock.h"
#include "base/units.h"
#include "bench/isolation.h"

enum {
	heavy,
	light
};

enum {
	slow_share = 10 /* a heavy tenant that is slow by itself asks for a tenth of the total */
};

struct round {
	struct isolation *isolation;
	bool heavy_reads;
	double heavy_bytes_per_second; /* 0: as fast as it can */
	atomic_uint_fast64_t bytes[team_count];
};

static uint64_t duration_ns(const struct round *round)
{
	return round->isolation->bench->options->duration_ms * 1000000;
}

static void work(struct worker *worker, void *context)
{
	struct round *round = context;
	struct isolation *isolation = round->isolation;
	size_t team = worker->number < isolation->team_sizes[heavy] ? heavy : light;
	uint64_t size = isolation->bench->options->read_size;
	uint64_t end_ns = worker->started_ns + duration_ns(round);
	if (team == heavy && !round->heavy_reads)
		return;
	for (uint64_t turn = worker->number;; turn += isolation->team_sizes[heavy]) {
		if (team == heavy && round->heavy_bytes_per_second > 0) {
			double due_ns = (double)(turn * size) * 1e9 / round->heavy_bytes_per_second;
			worker_sleep_until(worker,
			                   min_u64(worker->started_ns + (uint64_t)due_ns, end_ns));
		}
		if (!worker_may_go_on(worker) ||
		    !pile_read_piece(&isolation->dataset, isolation, worker,
		                     isolation->dataset.next++) ||
		    clock_steady_ns() > end_ns)
			return;
		round->bytes[team] += size;
	}
}

static bool run_round(struct round *round, const char *label)
{
	const struct bench *bench = round->isolation->bench;
	struct task task = {label, 0, 0, bench->options->duration_ms, work, round};
	return crew_run(round->isolation->crew, &task, NULL, bench->problem);
}

static double rate_of(const struct round *round, size_t team)
{
	return (double)round->bytes[team] * 1e9 / (double)duration_ns(round);
}

static void report(const struct round *alone, const struct round *both, const struct round *slow)
{
	struct results *results = alone->isolation->bench->results;
	double ratio = (double)both->bytes[heavy] / (double)max_u64(both->bytes[light], 1);
	results_real(results, "light_alone_bytes_per_second", rate_of(alone, light));
	results_real(results, "heavy_bytes_per_second", rate_of(both, heavy));
	results_real(results, "light_bytes_per_second", rate_of(both, light));
	results_real(results, "slow_heavy_bytes_per_second", rate_of(slow, heavy));
	results_real(results, "light_beside_slow_bytes_per_second", rate_of(slow, light));
	results_real(results, "ratio", ratio);
	results_say(results, "%-12s light %.1f MiB/s", "heavy idle", rate_of(alone, light) / MIB);
	results_say(results, "%-12s light %.1f MiB/s, heavy %.1f MiB/s", "heavy slow",
	            rate_of(slow, light) / MIB, rate_of(slow, heavy) / MIB);
	results_say(results, "%-12s light %.1f MiB/s, heavy %.1f MiB/s", "heavy busy",
	            rate_of(both, light) / MIB, rate_of(both, heavy) / MIB);
	const char *verdict = isolation_keeps_weights(ratio) ? "pass" : "fail";
	results_text(results, "verdict", verdict);
	results_say(results, "%s: the busy tenants got %.2f:1 (%d:1 within 15%%)", verdict, ratio,
	            heavy_weight);
}

bool isolation_run_weights(struct isolation *isolation)
{
	const struct bench *bench = isolation->bench;
	results_say(bench->results, "reads of %s: weight %d on %u connections, weight 1 on %u",
	            units_format_size(bench->options->read_size).text, heavy_weight,
	            isolation->team_sizes[heavy], isolation->team_sizes[light]);
	results_number(bench->results, "connections", bench->options->connections);
	struct round alone = {isolation}, both = {isolation, true}, slow = {isolation, true};
	if (!run_round(&alone, "the light tenant alone") || !run_round(&both, "both"))
		return false;
	slow.heavy_bytes_per_second = rate_of(&alone, light) / slow_share;
	if (!run_round(&slow, "the heavy tenant slow"))
		return false;
	report(&alone, &both, &slow);
	return true;
}
