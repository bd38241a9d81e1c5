#include "base/units.h"
#include "cli/tiers.h"
#include "cli/watch.h"

enum {
	interval_ms_max = 60 * 60 * 1000
};

struct status_options {
	struct remote remote;
	bool watch;
	uint64_t interval_seconds;
};

static bool parse_interval(void *field, const struct option_value *value, struct problem *problem)
{
	uint64_t ms;
	if (!units_parse_duration(value->text, &ms) || !ms || ms % 1000 || ms > interval_ms_max)
		return problem_set(problem, "expected whole seconds from 1s to 1h, such as 5s");
	*(uint64_t *)field = ms / 1000;
	return true;
}

static int show(struct remote *remote)
{
	const struct status_options *options = (const struct status_options *)remote;
	if (options->watch)
		return watch_run(remote, max_u64(options->interval_seconds, 1));
	if (options->interval_seconds)
		return command_fail(EXIT_USAGE, "--interval needs --watch");
	return remote_show(remote, &(struct remote_call){"GET", "status"}, tiers_report_status);
}

int status_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"watch", NULL, "Show the load live, or print a line for each interval",
	         option_switch, offsetof(struct status_options, watch)},
		{"interval", "TIME", "What one reading of --watch covers; default 1s",
	         parse_interval, offsetof(struct status_options, interval_seconds)},
		REMOTE_OPTIONS,
	};
	static const struct remote_command command = {
		{"stoker status [--watch]",
	         "Prints the server's state, its drives, damaged objects, buckets and counters, "
	         "what\n"
	         "waits to be drained, outages of backing stores, and keys that they refuse.",
	         options, COUNT_OF(options),
	         .example = "stoker status\n"
	                    "stoker status --watch --interval 5s"},
		0,
		0,
		show};
	return remote_main(&command, &(struct status_options){0}.remote, argc, argv);
}
