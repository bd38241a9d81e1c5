/* `stoker controller`. The server checks names and values. */
#include "control/controller.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/recorder.h"
#include "cli/report.h"
#include "cli/typed.h"

struct change {
	struct remote remote;
	bool shadow;
};

/* A decision's knobs become columns, under names that are short enough for a line. */
static void flatten(json_t *decision)
{
	static const char *const columns[lever_count] = {
		[LEVER_STRIPE_COUNT] = "stripes",        [LEVER_STRIPE_BYTES] = "stripe_bytes",
		[LEVER_DIRTY_SHARE_PERCENT] = "dirty_%", [LEVER_SAVE_ROOM_PERCENT] = "room_%",
		[LEVER_READAHEAD_BYTES] = "ahead_bytes", [LEVER_UPLOAD_CONCURRENCY] = "uploads",
	};
	json_t *knobs = json_object_get(decision, "knobs");
	for (enum lever i = 0; i < lever_count; i++)
		json_object_set(decision, columns[i],
		                json_object_get(knobs, knob_name(lever_knob(i))));
	json_object_del(decision, "knobs");
	json_object_del(decision, "reason");
}

static void print_state(json_t *answer)
{
	json_t *decisions = json_object_get(answer, "decisions");
	for (size_t i = 0; i < json_array_size(decisions); i++)
		flatten(json_array_get(decisions, i));
	if (!json_array_size(decisions))
		json_object_del(answer, "decisions");
	static const char *const optional[] = {"file", "reason", "wanted"};
	for (size_t i = 0; i < COUNT_OF(optional); i++)
		if (json_is_null(json_object_get(answer, optional[i])))
			json_object_del(answer, optional[i]);
	report_object(answer);
}

static int show(struct remote *remote)
{
	return remote_show(remote, &(struct remote_call){"GET", "controller"}, print_state);
}

static void print_choice(json_t *answer)
{
	const char *name = json_string_value(json_object_get(answer, "controller"));
	struct text line = {0};
	command_append_printable(&line, str_from(name));
	printf("The controller is %s%s.\n", line.data,
	       json_is_true(json_object_get(answer, "shadow")) ? ", as a shadow that only logs"
	                                                       : "");
	text_free(&line);
}

/* The server has another working folder. A word that is no file here is left for it to refuse. */
static const char *locate(const char *name, struct arena *arena)
{
	bool is_file = controller_kind_of(str_from(name)) == CONTROLLER_POLICY &&
	               (strpbrk(name, "/.") || !access(name, F_OK));
	return is_file ? cli_absolute_path(name, arena) : name;
}

static int set(struct remote *remote)
{
	json_t *body =
		json_pack("{ss sb}", "name", locate(remote->arguments.operands[0], &remote->arena),
	                  "shadow", CONTAINER_OF(remote, struct change, remote)->shadow);
	if (!body)
		return command_fail(EXIT_USAGE, "the file's path is not UTF-8");
	return remote_show(remote, &(struct remote_call){"PUT", "controller", .body = body},
	                   print_choice);
}

static void print_knobs(json_t *answer)
{
	report_object(json_object_get(answer, "knobs"));
	if (!str_equal(str_from(json_string_value(json_object_get(answer, "in_charge"))),
	               STR("static")))
		puts("\nThe controller moves its six knobs on from here. "
		     "`stoker controller set static` stops it.");
}

static int add_knob(json_t *body, struct str word, struct arena *arena)
{
	const char *name = arena_copy(arena, str_trim(str_cut(&word, '='))).data;
	if (!word.data || !name[0] || !typed_unquote(word, &word))
		return command_fail(EXIT_USAGE, "write each knob as NAME=VALUE, with no spaces");
	if (json_object_get(body, name))
		return command_fail(EXIT_USAGE, "%s is given twice", name);
	json_object_set_new(body, name, json_stringn(word.data, word.size));
	return EXIT_DONE;
}

static int set_knobs(struct remote *remote)
{
	struct remote_call call = {"PATCH", "knobs", .body = json_object()};
	int status = EXIT_DONE;
	for (size_t i = 0; i < remote->arguments.operand_count && !status; i++)
		status = add_knob(call.body, str_from(remote->arguments.operands[i]),
		                  &remote->arena);
	if (!status)
		return remote_show(remote, &call, print_knobs);
	json_decref(call.body);
	return status;
}

static int show_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker controller show",
	         "Prints who is in charge of the knobs, their values, and the latest decisions.",
	         options, COUNT_OF(options), .example = "stoker controller show"},
		0,
		0,
		show};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

static int set_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"shadow", NULL, "Leave the knobs alone, and log what it would do", option_switch,
	         offsetof(struct change, shadow)},
		REMOTE_OPTIONS,
	};
	static const struct remote_command command = {
		{"stoker controller set static|heuristic|ppo|sac|FILE",
	         "Starts a controller afresh, from the knobs in force, until the server stops.\n"
	         "static leaves the knobs alone. FILE is a policy, which the server reads.",
	         options, COUNT_OF(options), .example = "stoker controller set heuristic --shadow"},
		1,
		1,
		set};
	struct change change = {0};
	return remote_main(&command, &change.remote, argc, argv);
}

static int knob_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker controller knob NAME=VALUE...",
	         "Sets knobs, all or none, until the server stops. A controller moves its six on\n"
	         "from there. `stoker controller show` lists them all.",
	         options, COUNT_OF(options),
	         .example = "stoker controller knob readahead_bytes=8MiB upload_concurrency=4"},
		1,
		SIZE_MAX,
		set_knobs};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

static bool parse_duration(void *field, const struct option_value *value, struct problem *problem)
{
	uint64_t *duration_ms = field;
	return (units_parse_duration(value->text, duration_ms) && *duration_ms) ||
	       problem_set(problem, "expected a time such as 30s or 10min");
}

static int record_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"duration", "TIME", "Default until SIGINT or SIGTERM", parse_duration,
	         offsetof(struct recording_order, duration_ms)},
		{"force", NULL, "Replace FILE if it exists", option_switch,
	         offsetof(struct recording_order, force)},
		REMOTE_OPTIONS,
	};
	static const struct remote_command command = {
		{"stoker controller record FILE",
	         "Writes what the controller is told and decides, as a line of JSON for each tick "
	         "of\n"
	         "250 ms. The trainer fits its simulator to such a recording.",
	         options, COUNT_OF(options),
	         .example = "stoker controller record job.jsonl --duration 10min"},
		1,
		1,
		recorder_run};
	struct recording_order order = {0};
	return remote_main(&command, &order.remote, argc, argv);
}

int controller_main(int argc, char **argv)
{
	static const struct command commands[] = {
		{"show", "Print who is in charge, the knobs and the latest decisions", show_main},
		{"set", "Choose the controller", set_main},
		{"knob", "Set knobs", knob_main},
		{"record", "Record the telemetry, to train a policy", record_main},
	};
	static const struct command_group group = {
		"stoker controller", "Shows and chooses what tunes the knobs. Needs the root key.",
		commands, COUNT_OF(commands), .example = "stoker controller set heuristic"};
	return command_dispatch(&group, argc, argv);
}
