/* Serving reads alone, a burst alone, and both at once. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "bench/isolation.h"

enum {
	burst_niceness = 19,
	warm_up_ms = 1000,
};

struct round {
	struct isolation *isolation;
	bool serves;
	struct pile *burst; /* or NULL */
	bool loads;

	atomic_uint streams_left;
	_Atomic uint64_t elapsed_ns; /* with a burst, 0 until that has ended */
	struct latency *latencies;   /* one for each reader */
	struct latency latency;
	uint64_t retries;
};

/*
 * Each read has its time on a fixed schedule and counts from then, however late it is sent. So a
 * stall counts for every read that it delays, and not just for one.
 */
static void serve(struct round *round, struct worker *worker)
{
	struct isolation *isolation = round->isolation;
	uint64_t rate = isolation->bench->options->rate;
	prctl(PR_SET_TIMERSLACK, 1UL);
	for (uint64_t turn = worker->number;; turn += isolation->team_sizes[0]) {
		uint64_t due_ns = (uint64_t)((double)turn * 1e9 / (double)rate);
		worker_sleep_until(worker, worker->started_ns + due_ns);
		uint64_t elapsed_ns = round->elapsed_ns;
		if ((elapsed_ns && due_ns >= elapsed_ns) || !worker_may_go_on(worker) ||
		    !pile_read_piece(&isolation->dataset, isolation, worker,
		                     isolation->dataset.next++))
			return;
		latency_add(&round->latencies[worker->number],
		            clock_steady_ns() - worker->started_ns - due_ns);
	}
}

/* Niced, because it stands for a client on another machine. The thread ends with the round. */
static void burst(struct round *round, struct worker *worker)
{
	setpriority(PRIO_PROCESS, (id_t)gettid(), burst_niceness);
	(round->loads ? pile_read_whole : pile_write)(round->burst, round->isolation, worker);
	if (!--round->streams_left)
		round->elapsed_ns = clock_steady_ns() - worker->started_ns;
}

static void work(struct worker *worker, void *context)
{
	struct round *round = context;
	bool is_reader = worker->number < round->isolation->team_sizes[0];
	if (is_reader && round->serves)
		serve(round, worker);
	else if (!is_reader && round->burst)
		burst(round, worker);
}

static bool run_round(struct round *round, const char *label)
{
	struct isolation *isolation = round->isolation;
	const struct bench *bench = isolation->bench;
	struct task task = {label, .work = work, .context = round};
	if (round->burst) {
		round->burst->next = 0;
		round->streams_left = isolation->team_sizes[1];
		task.bytes_expected = round->burst->count * round->burst->object_size;
	} else {
		task.duration_ms = round->elapsed_ns / 1000000;
	}
	struct measure measure = {0};
	round->latencies = must_calloc(isolation->team_sizes[0], sizeof(*round->latencies));
	bool done = crew_run(isolation->crew, &task, &measure, bench->problem);
	for (size_t i = 0; i < isolation->team_sizes[0]; i++)
		latency_merge(&round->latency, &round->latencies[i]);
	free(round->latencies);
	round->retries = measure.retries;
	return done;
}

/* A server's first reads are slow for reasons of their own, which would raise the bar's base. */
static bool warm_up(struct isolation *isolation)
{
	uint64_t duration_ms = min_u64(isolation->bench->options->duration_ms, warm_up_ms);
	return run_round(&(struct round){isolation, true, .elapsed_ns = duration_ms * 1000000},
	                 "warming up");
}

static double rate_of(const struct round *round)
{
	return (double)(round->burst->count * round->burst->object_size) * 1e9 /
	       (double)round->elapsed_ns;
}

static double percentile_ms(const struct round *round, double fraction)
{
	return (double)latency_percentile_ns(&round->latency, fraction) / 1e6;
}

static void report_reads(struct results *results, const char *name, const char *label,
                         const struct round *round)
{
	results_latency(results, name, &round->latency);
	results_say(results, "%-22s p50 %.2f ms, p99 %.2f ms, max %.2f ms, of %" PRIu64 " reads",
	            label, percentile_ms(round, 0.5), percentile_ms(round, 0.99),
	            percentile_ms(round, 1), round->latency.count);
}

static void report(const struct round *idle, const struct round *alone, const struct round *both)
{
	const struct isolation *isolation = idle->isolation;
	struct results *results = isolation->bench->results;
	uint64_t allowed_ns = isolation_allowed_ns(latency_percentile_ns(&idle->latency, 0.99));
	double share = rate_of(both) / rate_of(alone);
	bool quick = latency_percentile_ns(&both->latency, 0.99) <= allowed_ns;
	report_reads(results, "serving_alone", "serving alone", idle);
	report_reads(results, "serving_in_burst", "serving in the burst", both);
	results_real(results, "allowed_p99_ms", (double)allowed_ns / 1e6);
	results_real(results, "burst_alone_bytes_per_second", rate_of(alone));
	results_real(results, "burst_with_serving_bytes_per_second", rate_of(both));
	results_real(results, "burst_share", share);
	results_number(results, "burst_object_size", both->burst->object_size);
	results_number(results, "retries", idle->retries + alone->retries + both->retries);
	results_say(results, "%-22s %.1f MiB/s", "burst alone", rate_of(alone) / MIB);
	results_say(results, "%-22s %.1f MiB/s", "burst with serving", rate_of(both) / MIB);

	const struct pile *dataset = &isolation->dataset;
	uint64_t pieces =
		dataset->object_size / isolation->bench->options->read_size * dataset->count;
	results_number(results, "repeated_reads", dataset->next - min_u64(dataset->next, pieces));
	if (dataset->next > pieces)
		results_say(results,
		            "some reads were not the first of their bytes: raise --dataset-size");
	const char *verdict = quick && isolation_keeps_speed(share) ? "pass" : "fail";
	results_text(results, "verdict", verdict);
	results_say(results,
	            "%s: p99 is %.2f ms (at most %.2f), and the burst keeps %.0f%% (at least 60%%)",
	            verdict, percentile_ms(both, 0.99), (double)allowed_ns / 1e6, 100 * share);
}

bool isolation_run_burst(struct isolation *isolation)
{
	const struct bench_options *options = isolation->bench->options;
	bool loads = options->burst == PHASE_READ;
	results_say(isolation->bench->results,
	            "%" PRIu64 " reads of %s a second, beside a %s of %s on %u streams",
	            options->rate, units_format_size(options->read_size).text,
	            loads ? "load" : "save", units_format_size(options->burst_size).text,
	            isolation->team_sizes[1]);
	results_text(isolation->bench->results, "burst", loads ? "load" : "save");
	results_number(isolation->bench->results, "burst_size", options->burst_size);
	results_number(isolation->bench->results, "rate", options->rate);

	/* Each burst has objects of its own: none is overwritten, or read twice. */
	struct pile piles[2] = {0};
	isolation->dataset.next = 0;
	bool done = true;
	for (uint64_t i = 0, first = isolation->dataset.count; done && i < COUNT_OF(piles); i++) {
		done = pile_open(&piles[i], isolation, first, options->burst_size) &&
		       (!loads ||
		        run_round(&(struct round){isolation, false, &piles[i]}, "writing"));
		first += piles[i].count;
	}
	struct round idle = {isolation, true, .elapsed_ns = options->duration_ms * 1000000},
		     alone = {isolation, false, &piles[0], loads},
		     both = {isolation, true, &piles[1], loads};
	/* The burst goes first: a server may hold back for a while after serving. */
	done = done && run_round(&alone, "the burst alone") && warm_up(isolation) &&
	       run_round(&idle, "serving alone") && run_round(&both, "both");
	if (done)
		report(&idle, &alone, &both);
	for (size_t i = 0; i < COUNT_OF(piles); i++)
		pile_close(&piles[i]);
	return done;
}
