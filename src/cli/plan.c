/* `stoker plan`: reads the amounts, and prints the plan. */
#include "plan/plan.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "cli/cli.h"
#include "cli/typed.h"
#include "command/options.h"

#define AMOUNT_MIN 1e-9

enum {
	bench_file_size_max = 1024 * 1024
};

struct planning {
	struct plan_inputs inputs;
	struct text_list benches;
	bool json;
};

static bool parse_amount(double *field, const struct option_value *value, enum amount_kind kind,
                         struct problem *problem)
{
	static const char *const examples[] = {
		[AMOUNT_COUNT] = "a number such as 2000, 70B or 70e9",
		[AMOUNT_BYTES] = "a size such as 500KB or 1.5TiB",
		[AMOUNT_BANDWIDTH] = "a speed such as 10GB/s or 80Gbit/s",
		[AMOUNT_SECONDS] = "a time such as 30min, 0.5h or 20ms",
		[AMOUNT_MONEY] = "a price such as 2.50",
	};
	struct str text;
	if (!typed_normalize(value->text, value->arena, &text) || !amount_parse(kind, text, field))
		return problem_set(problem, "expected %s, of at most %g", examples[kind],
		                   AMOUNT_MAX);
	return !*field || *field >= AMOUNT_MIN ||
	       problem_set(problem, "expected at least %g", AMOUNT_MIN);
}

#define PARSER(kind)                                                                               \
	static bool parse_##kind(void *field, const struct option_value *value,                    \
	                         struct problem *problem)                                          \
	{                                                                                          \
		return parse_amount(field, value, AMOUNT_##kind, problem);                         \
	}
PARSER(COUNT)
PARSER(BYTES)
PARSER(BANDWIDTH)
PARSER(SECONDS)
PARSER(MONEY)

#define NAME_OF_COUNT "N"
#define NAME_OF_BYTES "SIZE"
#define NAME_OF_BANDWIDTH "SPEED"
#define NAME_OF_SECONDS "TIME"
#define NAME_OF_MONEY "PRICE"
#define X(field, option, kind, initial, help)                                                      \
	{option, NAME_OF_##kind, help, parse_##kind, offsetof(struct planning, inputs.field)},
static const struct option_spec options[] = {
	{"bench", "FILE", "From `stoker bench checkpoint|isolation --json`; repeatable",
         option_texts, offsetof(struct planning, benches)},
	{"json", NULL, "Print JSON", option_switch, offsetof(struct planning, json)},
	PLAN_INPUTS(X)};
#undef X

static const struct syntax syntax = {
	"stoker plan [OPTION]...",
	"Sizes a storage system for training and serving, shows the arithmetic, and advises a\n"
	"layout. Give what you know: a figure that needs more is left out. It needs no server.",
	options, COUNT_OF(options),
	.example = "stoker plan --params 70B --interval 30m --samples-per-second 2000 \\\n"
		   "    --sample-size 500KB --read-bandwidth 10GB/s --write-bandwidth 40Gbit/s"};

/* The command has no operands, so the "kB" of an unquoted "500 kB" belongs to the word before. */
static int join_units(int argc, char **argv, struct arena *arena)
{
	int count = 1;
	for (int i = 1; i < argc; i++) {
		const char *last = argv[count - 1], *value = strchr(last, '=');
		if (argv[i][0] != '-' && isdigit((unsigned char)(value ? value[1] : last[0])))
			argv[count - 1] = (char *)arena_printf(arena, "%s %s", last, argv[i]).data;
		else
			argv[count++] = argv[i];
	}
	argv[count] = NULL;
	return count;
}

static bool check_inputs(const struct plan_inputs *in, struct problem *problem)
{
#define X(field, option, kind, initial, help) {option, &in->field},
	const struct {
		const char *option;
		const double *value;
	} all[] = {PLAN_INPUTS(X)};
#undef X
	for (size_t i = 0; i < COUNT_OF(all); i++)
		if (!*all[i].value && all[i].value != &in->optimizer_width &&
		    all[i].value != &in->gpu_price)
			return problem_set(problem, "--%s must be more than zero", all[i].option);
	if (!isnan(in->mtbf) + !isnan(in->gpu_mtbf) + !isnan(in->failures_per_day) > 1)
		return problem_set(problem,
		                   "give one of --mtbf, --gpu-mtbf and --failures-per-day");
	if (!isnan(in->gpu_mtbf) && isnan(in->gpus))
		return problem_set(problem, "--gpu-mtbf needs --gpus");
	if (in->save_time > in->interval)
		return problem_set(problem, "--save-time is longer than --interval");
	return in->copies >= 1 || problem_set(problem, "--copies must be at least 1");
}

static bool read_bench(struct plan_inputs *inputs, const char *path, struct arena *arena,
                       struct problem *problem)
{
	struct str content;
	int error = typed_read_file(path, bench_file_size_max, arena, &content);
	if (error)
		return problem_set(problem, "cannot read %s: %s", path, strerror(error));
	if (content.size > bench_file_size_max || !typed_normalize(content, arena, &content))
		return problem_set(problem, "%s is not text of at most 1 MiB", path);
	json_error_t complaint;
	json_t *results = json_loadb(content.data, content.size, 0, &complaint);
	if (!results)
		return problem_set(problem,
		                   "%s is not JSON: line %d; did `stoker bench` have --json?", path,
		                   complaint.line);
	bool known = plan_read_bench(inputs, results);
	json_decref(results);
	return known ||
	       problem_set(problem, "%s has the results of neither a checkpoint nor a burst", path);
}

static const char *text_of(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	return text ? text : "";
}

static void print_list(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		printf("  - %s\n", json_string_value(json_array_get(list, i)));
}

static void print_titled(const char *title, const json_t *list)
{
	if (json_array_size(list))
		printf("\n%s\n", title);
	print_list(list);
}

static void print_plan(const json_t *plan)
{
	const json_t *lines = json_object_get(plan, "lines"),
		     *advice = json_object_get(plan, "advice");
	const char *section = "";
	for (size_t i = 0; i < json_array_size(lines); i++) {
		const json_t *line = json_array_get(lines, i);
		if (strcmp(section, text_of(line, "section")) != 0)
			printf("%s%s\n", i ? "\n" : "", section = text_of(line, "section"));
		printf("  %-24s %12s = %s\n", text_of(line, "label"), text_of(line, "shown"),
		       text_of(line, "arithmetic"));
	}
	const json_t *open = json_object_get(advice, "not_judged");
	if (*text_of(advice, "layout"))
		printf("\nAdvice%s: %s\n", json_array_size(open) ? ", from what is known" : "",
		       text_of(advice, "layout"));
	print_list(json_object_get(advice, "reasons"));
	print_titled("Not judged", open);
	print_titled("Warnings", json_object_get(plan, "warnings"));
}

static int run(int argc, char **argv, struct arena *arena)
{
	struct planning planning = {plan_defaults()};
	struct arguments arguments;
	struct problem problem;
	argc = join_units(argc, argv, arena);
	if (!options_parse(&syntax, argc, argv, &planning, arena, &arguments, &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);
	if (arguments.help) {
		options_print_help(&syntax);
		return EXIT_DONE;
	}
	if (arguments.operand_count)
		return command_fail(EXIT_USAGE, "unexpected argument \"%s\"; usage: %s",
		                    arguments.operands[0], syntax.usage);
	bool good = check_inputs(&planning.inputs, &problem);
	for (size_t i = 0; good && i < planning.benches.count; i++)
		good = read_bench(&planning.inputs, planning.benches.items[i], arena, &problem);
	if (!good)
		return command_fail(EXIT_USAGE, "%s", problem.text);

	json_t *plan = plan_make(&planning.inputs);
	bool empty = !json_array_size(json_object_get(plan, "lines")) && !planning.benches.count;
	if (planning.json && !empty)
		cli_print_json(plan);
	else if (!empty)
		print_plan(plan);
	json_decref(plan);
	return empty ? command_fail(EXIT_USAGE,
	                            "too little is given to work anything out; start with "
	                            "--params, or see `stoker plan --help`")
	             : EXIT_DONE;
}

int plan_main(int argc, char **argv)
{
	return command_run_in_arena(run, argc, argv);
}
