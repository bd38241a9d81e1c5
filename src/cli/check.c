#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/findings.h"
#include "command/options.h"

struct check {
	struct repair_options options;
	struct findings findings;
	bool repair;
};

static bool option_drives(void *field, const struct option_value *value, struct problem *problem)
{
	for (struct str rest = value->text; rest.data;) {
		uint64_t number;
		if (!str_to_u64(str_trim(str_cut(&rest, ',')), &number) ||
		    number >= store_drives_max)
			return problem_set(problem,
			                   "expected a drive's number, as `stoker check` gives it");
		*(uint64_t *)field |= UINT64_C(1) << number;
	}
	return true;
}

static const struct option_spec options[] = {
	{"repair", NULL, "Make the store serve again; no data file is deleted", option_switch,
         offsetof(struct check, repair)},
	{"index", "FILE", "A backup of the index, to repair from", option_path,
         offsetof(struct check, options.index_file)},
	{"retire-drive", "N", "Give up a missing drive for good", option_drives,
         offsetof(struct check, options.retire_drives)},
	{"drop-damaged", NULL, "Remove the objects that cannot be read whole", option_switch,
         offsetof(struct check, options.drop_damaged)},
	{"offline", NULL, "Ask no backing store which changes it has had: drain them all again",
         option_switch, offsetof(struct check, options.offline)},
	{"json", NULL, "Print one JSON object", option_switch,
         offsetof(struct check, findings.json)},
};

static const struct syntax syntax = {
	"stoker check DIR... [--repair [OPTION]...]",
	"Verifies a stopped store: its index, and every block of its data. Name all its drives.",
	options,
	COUNT_OF(options),
	"The exit status is 0 if the store is sound, or is so after the repair, and else 1.",
	.example = "stoker check /mnt/nvme0/stoker /mnt/nvme1/stoker"};

static void print_totals(const struct check *check, const struct repair_summary *summary)
{
	const uint64_t *counts = check->findings.counts;
	printf("%" PRIu64 " objects (%s) in %" PRIu64 " buckets. Faults: %" PRIu64
	       ". Damaged objects: %" PRIu64 ".\n",
	       summary->objects, units_format_size(summary->bytes).text, summary->buckets,
	       summary->faults, summary->damaged_objects);
	if (summary->rebuilt)
		printf("Lost: %" PRIu64 ". Dropped: %" PRIu64 ". Uncertain: %" PRIu64 ".\n",
		       counts[FINDING_LOST], counts[FINDING_DROPPED], counts[FINDING_UNCERTAIN]);
	if (!summary->faults)
		puts("The store is sound.");
	else if (!check->repair &&
	         (counts[FINDING_INDEX] || counts[FINDING_COUNT] || counts[FINDING_LABEL] ||
	          counts[FINDING_STRAY] || (counts[FINDING_CACHED] && !counts[FINDING_DRIVE])))
		puts("Run `stoker check --repair` on the same folders.");
	else if (summary->damaged_objects && !counts[FINDING_DRIVE])
		puts("Write the damaged objects again, delete them, or run `stoker check --repair "
		     "--drop-damaged`.");
}

static int run(int argc, char **argv, struct arena *arena)
{
	struct check check = {0};
	struct arguments arguments;
	struct problem problem;
	if (!options_parse(&syntax, argc, argv, &check, arena, &arguments, &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);
	if (arguments.help) {
		options_print_help(&syntax);
		return EXIT_DONE;
	}
	if (!arguments.operand_count)
		return command_fail(EXIT_USAGE, "name the store's drives: %s", syntax.usage);
	if (!check.repair && (check.options.index_file || check.options.retire_drives ||
	                      check.options.drop_damaged || check.options.offline))
		return command_fail(
			EXIT_USAGE,
			"--index, --retire-drive, --drop-damaged and --offline need --repair");

	signal(SIGXFSZ, SIG_IGN);
	check.options.folders = arguments.operands;
	check.options.folder_count = arguments.operand_count;
	check.options.observer = findings_begin(&check.findings);
	struct repair_summary summary;
	bool done = (check.repair ? repair_mend : repair_check)(&check.options, &summary, &problem);
	findings_end(&check.findings, &summary, done ? NULL : &problem);
	if (!done)
		return command_fail(EXIT_FAILED, "%s", problem.text);
	if (!check.findings.json)
		print_totals(&check, &summary);
	return summary.faults ? EXIT_FAILED : EXIT_DONE;
}

int check_main(int argc, char **argv)
{
	return command_run_in_arena(run, argc, argv);
}
