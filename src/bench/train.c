/* `stoker bench train`: one run, or a search for the most accelerators that pass. */
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/units.h"
#include "bench/training.h"

enum {
	writers = 32,
	large_sample_writers = 4,
	steady_steps_min = 20,
};

static double seconds_of(uint64_t duration_ns)
{
	return (double)duration_ns / 1e9;
}

static bool passes(const struct training *training)
{
	return training_utilisation(training) >= training->job->pass_mark;
}

static bool client_was_limit(const struct training *training)
{
	return !passes(training) && training_client_was_limit(training, crew_core_count());
}

/* Rounded down, so that a run that fails never shows the pass mark. */
static double shown_utilisation(const struct training *training)
{
	return floor(1000 * training_utilisation(training)) / 10;
}

static double demand_of(const struct job *job)
{
	return (double)(job->batch * job->sample_size) * 1e6 / (double)job->step_us;
}

static void describe_job(struct results *results, const struct job *job)
{
	const char *note = job->is_mlperf ? "MLPerf Storage's shape, not an MLPerf result"
	                                  : "a shape of our own, not MLPerf's";
	results_text(results, "job", job->name);
	results_text(results, "note", note);
	results_number(results, "dataset_samples", job->sample_count);
	results_number(results, "dataset_bytes", job_dataset_size(job));
	results_number(results, "checkpoint_bytes", job->save_size);
	results_real(results, "pass_mark", job->pass_mark);
	results_real(results, "accelerator_bytes_per_second", demand_of(job));
	results_say(results, "%s: %s", job->name, note);
	results_say(results,
	            "each accelerator reads %" PRIu64
	            " samples of %s in %g s, %.1f MiB/s; a save is %s",
	            job->batch, units_format_size(job->sample_size).text,
	            (double)job->step_us / 1e6, demand_of(job) / MIB,
	            units_format_size(job->save_size).text);
	results_say(results,
	            "the dataset is %s: a server with that much RAM need not read its drives",
	            units_format_size(job_dataset_size(job)).text);
	if (job->steps < steady_steps_min)
		results_say(results,
		            "in %" PRIu64
		            " steps one slow request can decide a run: raise --duration",
		            job->steps);
}

static void report(struct results *results, const struct training *training)
{
	double judged = seconds_of(training->judged_ns), waiting = seconds_of(training->waiting_ns);
	double saving = seconds_of(training->saving_ns);
	double save = saving / (double)max_u64(training->saves, 1);
	results_number(results, "accelerators", training->accelerators);
	results_number(results, "steps", training->steps);
	results_number(results, "samples", training->samples);
	results_number(results, "checkpoints", training->saves);
	results_real(results, "accelerator_utilisation", training_utilisation(training));
	results_real(results, "io_overhead", waiting / judged);
	results_real(results, "io_wait_seconds", waiting);
	results_real(results, "checkpoint_overhead", saving / judged);
	results_real(results, "checkpoint_seconds", save);
	results_real(results, "longest_checkpoint_seconds", seconds_of(training->longest_save_ns));
	results_real(results, "end_to_end_seconds", seconds_of(training->total_ns));
	results_real(results, "bytes_per_second",
	             (double)training->measure.bytes / seconds_of(training->total_ns));
	results_number(results, "retries", training->measure.retries);
	results_flag(results, "passed", passes(training));
	results_flag(results, "client_limited", client_was_limit(training));

	results_say(results, "accelerators     %" PRIu64 ", for %" PRIu64 " steps",
	            training->accelerators, training->steps);
	results_say(results, "utilisation      %.1f%%: %s the pass mark of %.0f%%",
	            shown_utilisation(training), passes(training) ? "meets" : "below",
	            100 * training->job->pass_mark);
	results_say(results, "I/O overhead     %.1f%%: %.3f s of waiting for samples",
	            100 * waiting / judged, waiting);
	results_say(results, "checkpoint time  %.3f s, the mean of %" PRIu64 ": %.1f%%", save,
	            training->saves, 100 * saving / judged);
	results_say(results, "end to end       %.3f s", seconds_of(training->total_ns));
	if (training->measure.retries)
		results_say(results, "requests that had to be sent again: %" PRIu64,
		            training->measure.retries);
}

static void report_periods(struct results *results, const struct training *training)
{
	for (const struct period *period = training->periods;
	     period < training->periods + training->saves; period++)
		results_append(results, "periods",
		               json_pack("{sf sf sf sI}", "compute_seconds",
		                         seconds_of(period->compute_ns), "io_wait_seconds",
		                         seconds_of(period->waiting_ns), "checkpoint_seconds",
		                         seconds_of(period->saving_ns), "checkpoint_began_ms",
		                         (json_int_t)period->save_began_wall_ms));
}

static void report_limit(struct results *results, const struct training *failed)
{
	results_flag(results, "client_limited", client_was_limit(failed));
	if (client_was_limit(failed))
		results_say(results,
		            "at %" PRIu64
		            " the client's CPU was the limit: the server may feed more",
		            failed->accelerators);
	else if (!passes(failed) && failed->waiting_ns > failed->saving_ns)
		results_say(results,
		            "at %" PRIu64 " a request took %.1f ms, with %" PRIu64
		            " in flight for each: if the server was not busy, raise --streams",
		            failed->accelerators,
		            (double)latency_percentile_ns(&failed->measure.latency, 0.5) / 1e6,
		            failed->job->streams);
	else if (!passes(failed))
		results_say(results, "at %" PRIu64 " the saves lost more time than the samples",
		            failed->accelerators);
}

static void report_trial(struct results *results, const struct training *trial)
{
	results_append(results, "trials",
	               json_pack("{sI sI sf sb sb}", "accelerators",
	                         (json_int_t)trial->accelerators, "bytes",
	                         (json_int_t)trial->measure.bytes, "accelerator_utilisation",
	                         training_utilisation(trial), "passed", passes(trial),
	                         "client_limited", client_was_limit(trial)));
	results_say(results, "trial with %4" PRIu64 ": %5.1f%% utilisation, %s",
	            trial->accelerators, shown_utilisation(trial),
	            passes(trial)                      ? "pass"
	            : trial->steps < trial->job->steps ? "fail, ended early"
	                                               : "fail");
}

/* Doubles until a run fails, and then halves the gap. Each run goes on where the last one ended. */
static bool find_max(const struct job *job, uint64_t count)
{
	struct results *results = job->bench->results;
	struct training best = {job}, failed = {job};
	uint64_t most = training_accelerators_max(job), turn = 0;
	while (count > best.accelerators) {
		struct training trial = {job, count, turn, .gives_up = count > 1};
		if (!training_run(&trial))
			return false;
		report_trial(results, &trial);
		turn += trial.samples;
		*(passes(&trial) ? &best : &failed) = trial;
		count = failed.accelerators ? (best.accelerators + failed.accelerators) / 2
		                            : min_u64(2 * count, most);
	}
	report(results, best.accelerators ? &best : &failed);
	results_number(results, "max_accelerators", best.accelerators);
	results_say(results, "the most that stay above the pass mark: %" PRIu64 "%s",
	            best.accelerators,
	            failed.accelerators ? "" : ", which is all that one client emulates");
	if (failed.accelerators)
		report_limit(results, &failed);
	else
		results_flag(results, "client_limited", true);
	return true;
}

bool train_check(const struct bench_options *options, struct problem *problem)
{
	struct job job = job_of(&(struct bench){options});
	return options->accelerators <= training_accelerators_max(&job) ||
	       problem_set(problem,
	                   "one client emulates at most %" PRIu64 " accelerators of %" PRIu64
	                   " streams each",
	                   training_accelerators_max(&job), job.streams);
}

bool train_run(const struct bench *bench)
{
	const struct bench_options *options = bench->options;
	struct job job = job_of(bench);
	if (!train_check(options, bench->problem)) /* a kept run's job is known only now */
		return false;
	describe_job(bench->results, &job);
	if (options->phases & PHASE_WRITE &&
	    !bench_with_crew(bench, job.sample_size > 8 * MIB ? large_sample_writers : writers,
	                     job_write_dataset))
		return false;
	if (!(options->phases & PHASE_READ))
		return true;
	if (options->find_max)
		return find_max(&job, options->accelerators);
	struct training training = {&job, options->accelerators,
	                            .periods = must_calloc(job.saves, sizeof(struct period))};
	bool done = training_run(&training);
	if (done) {
		report(bench->results, &training);
		report_periods(bench->results, &training);
		report_limit(bench->results, &training);
	}
	free(training.periods);
	return done;
}
