#include "bench/bench.h"

#include <unistd.h>

#include "bench/interrupt.h"
#include "bench/workload.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
};

static const char *const payload_names[] = {
	[CHECKSUM_SHA256] = "signed", [CHECKSUM_CRC32] = "crc32", [CHECKSUM_MD5] = "md5"};

static bool complain(const struct problem *problem)
{
	fprintf(stderr, "stoker bench: %s\n", problem->text);
	return false;
}

static bool run_workload(const struct bench *bench)
{
	const struct s3client_config *config = bench->config;
	const struct bench_options *options = bench->options;
	const char *name = workload_name(options->workload);
	const char *payload = payload_names[options->payload];
	results_text(bench->results, "workload", name);
	results_text(bench->results, "endpoint", config->endpoint);
	results_text(bench->results, "bucket", options->bucket);
	results_text(bench->results, "prefix", bench->place->prefix.data);
	results_text(bench->results, "payload", payload);
	if (options->phases == PHASE_CLEAN)
		return true;
	results_say(bench->results, "%s on %s, in s3://%s/%s, %s payloads", name, config->endpoint,
	            options->bucket, bench->place->prefix.data, payload);

	if (options->workload == WORKLOAD_CHECKPOINT)
		return bench_with_crew(bench, options->shape[SHAPE_RANKS] * options->streams,
		                       checkpoint_run);
	if (options->workload == WORKLOAD_SMALL)
		return bench_with_crew(bench, options->concurrency, small_run);
	if (options->workload == WORKLOAD_WEIGHTS)
		return bench_with_crew(bench, options->replicas * options->streams, weights_run);
	if (options->workload == WORKLOAD_KV)
		return bench_with_crew(bench, options->concurrency, kv_blocks_run);
	return options->workload == WORKLOAD_TRAIN ? train_run(bench)
	                                           : isolation_run(bench, config);
}

static bool clean(struct place *place, struct problem *problem)
{
	bool on_terminal = isatty(STDERR_FILENO);
	fputs(on_terminal ? "cleaning up" : "", stderr);
	bool done = place_clean(place, problem);
	fputs(on_terminal ? "\r\033[K" : "", stderr);
	return done;
}

static bool keep_or_clean(struct place *place, const struct bench_options *options,
                          const char *endpoint, const struct results *results)
{
	struct text command = {0};
	struct problem problem;
	text_printf(
		&command, "stoker bench %s --endpoint %s --bucket %s --prefix %s --phases clean",
		workload_name(options->workload), endpoint, options->bucket, place->prefix.data);
	bool done = options->keep || clean(place, &problem);
	if (options->keep)
		results_say(results, "kept; to remove: %s", command.data);
	else if (!done)
		fprintf(stderr, "stoker bench: objects are left (%s); to remove them: %s\n",
		        problem.text, command.data);
	text_free(&command);
	return done;
}

static bool run(struct bench_options *options, const struct s3client_config *config)
{
	struct place place;
	struct results results;
	struct problem problem;
	struct bench bench = {options, &place, .results = &results, .problem = &problem,
	                      .config = config};
	results_open(&results, options->json);
	bool done = (place_open(&place, config, options, &problem) && run_workload(&bench)) ||
	            complain(&problem);
	/* Figures that were measured stand even if the cleaning fails. */
	bool tidy = !place.owned || keep_or_clean(&place, options, config->endpoint, &results);
	place_close(&place);
	if (!results_close(&results, done)) {
		fputs("stoker bench: the results could not be written\n", stderr);
		return false;
	}
	return done && tidy;
}

static bool read_options(int argc, char **argv, struct bench_options *options,
                         struct problem *problem)
{
	if (!bench_options_parse(argc, argv, options, problem))
		return false;
	if (options->help || !(options->phases & PHASE_WRITE))
		return true;
	if (options->workload == WORKLOAD_TRAIN)
		return shape_settle(options, NULL, problem) && train_check(options, problem);
	if (options->workload == WORKLOAD_KV)
		return shape_settle(options, NULL, problem) && kv_blocks_check(options, problem);
	return options->workload != WORKLOAD_CHECKPOINT ||
	       (shape_settle(options, NULL, problem) && checkpoint_check(options, problem));
}

int bench_main(int argc, char **argv)
{
	struct bench_options options;
	struct problem problem;
	if (!read_options(argc, argv, &options, &problem)) {
		fprintf(stderr, "stoker bench: %s (see stoker bench --help)\n", problem.text);
		return EXIT_USAGE;
	}
	if (options.help) {
		bench_options_print_help(stdout, options.workload);
		return EXIT_DONE;
	}
	struct s3client_config config;
	if (!s3client_config_find(&options.flags, &config, &problem)) {
		complain(&problem);
		return EXIT_FAILED;
	}
	config.attempts_max = options.no_retry ? 1 : 0;
	interrupt_catch();
	bool done = run(&options, &config);
	interrupt_release();
	s3client_config_free(&config);
	return done ? EXIT_DONE : EXIT_FAILED;
}
