#include "bench/bench.h"

#include <unistd.h>

#include "bench/option_table.h"
#include "bench/workload.h"
#include "command/command.h"
#include "command/interrupt.h"

static const char *const payload_names[] = {
	[CHECKSUM_SHA256] = "signed", [CHECKSUM_CRC32] = "crc32", [CHECKSUM_MD5] = "md5"};

static bool complain(const struct problem *problem)
{
	command_fail(EXIT_FAILED, "%s", problem->text);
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
		command_fail(EXIT_FAILED, "objects are left (%s); to remove them: %s", problem.text,
		             command.data);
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
		command_fail(EXIT_FAILED, "the results could not be written");
		return false;
	}
	return done && tidy;
}

static bool read_options(int argc, char **argv, struct arena *arena, struct bench_options *options,
                         struct problem *problem)
{
	if (!bench_options_parse(argc, argv, arena, options, problem))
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

static int parse_and_run(int argc, char **argv, struct arena *arena)
{
	struct bench_options options;
	struct problem problem;
	if (!read_options(argc, argv, arena, &options, &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);
	if (options.help) {
		bench_options_print_help(options.workload);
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

static int workload_main(int argc, char **argv)
{
	return command_run_in_arena(parse_and_run, argc, argv);
}

int bench_main(int argc, char **argv)
{
	struct command commands[workload_count];
	for (size_t i = 0; i < workload_count; i++)
		commands[i] = (struct command){workload_texts[i].name, workload_texts[i].summary,
		                               workload_main};
	struct command_group group = {"stoker bench",
	                              "Replays a workload and measures it.\n" BENCH_ABOUT, commands,
	                              workload_count, workload_texts[0].syntax.example};
	return command_dispatch(&group, argc, argv);
}
