/* `stoker checkpoint`. */
#include <stdio.h>

#include "admin/call.h"
#include "cli/report.h"
#include "cli/tiers.h"

static int ask(struct remote *remote, const char *method, const char *flag, bool value,
               json_t **answer)
{
	struct s3client_name target;
	if (!tiers_take_target(remote, &target))
		return EXIT_USAGE;
	struct remote_call call = {method, "checkpoints", target.bucket.data,
	                           json_pack("{ss sb}", "prefix", target.key.data, flag, value)};
	if (!call.body)
		return command_fail(EXIT_USAGE, "a prefix is UTF-8 text");
	return remote_call(remote, &call, answer);
}

static void print_address(const char *before, json_t *checkpoint)
{
	struct text line = {0};
	command_append_printable(&line, admin_text(json_object_get(checkpoint, "url")));
	printf("%s%.*s\n", before, STR_ARG(text_str(&line)));
	text_free(&line);
}

static void print_table(json_t *checkpoints)
{
	for (size_t i = 0; i < json_array_size(checkpoints); i++) {
		json_t *row = json_array_get(checkpoints, i);
		json_object_del(row, "run");
		if (json_is_null(json_object_get(row, "drained")))
			json_object_del(row, "drained");
		if (json_is_null(json_object_get(row, "copy_of")))
			json_object_del(row, "copy_of");
	}
	if (json_array_size(checkpoints))
		report_table(checkpoints);
	else
		puts("No complete checkpoint lies there.");
}

static int list(struct remote *remote)
{
	json_t *answer = NULL;
	int status = ask(remote, "POST", "latest", false, &answer);
	if (status)
		return status;
	if (remote->json)
		cli_print_json(answer);
	else
		print_table(json_object_get(answer, "checkpoints"));
	json_decref(answer);
	return EXIT_DONE;
}

static int latest(struct remote *remote)
{
	json_t *answer = NULL;
	int status = ask(remote, "POST", "latest", true, &answer);
	if (status)
		return status;
	json_t *newest = json_array_get(json_object_get(answer, "checkpoints"), 0);
	if (!newest)
		status = command_fail(EXIT_FAILED, "no complete checkpoint lies in %.200s",
		                      remote->arguments.operands[0]);
	else if (remote->json)
		cli_print_json(newest);
	else
		print_address("", newest);
	json_decref(answer);
	return status;
}

static int set_pin(struct remote *remote, bool pinned)
{
	json_t *answer = NULL;
	int status = ask(remote, "PATCH", "pinned", pinned, &answer);
	if (status)
		return status;
	if (remote->json)
		cli_print_json(answer);
	else
		print_address(pinned ? "Pinned " : "Unpinned ", answer);
	json_decref(answer);
	return EXIT_DONE;
}

static int pin(struct remote *remote)
{
	return set_pin(remote, true);
}

static int unpin(struct remote *remote)
{
	return set_pin(remote, false);
}

static int run(struct syntax syntax, int (*action)(struct remote *), int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	struct remote_command command = {syntax, 1, 1, action};
	command.syntax.options = options;
	command.syntax.option_count = COUNT_OF(options);
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

static int list_main(int argc, char **argv)
{
	return run((struct syntax){"stoker checkpoint list s3://BUCKET[/FOLDER]",
	                           "Prints the complete checkpoints in a folder, newest first.",
	                           .example = "stoker checkpoint list s3://runs/llama"},
	           list, argc, argv);
}

static int latest_main(int argc, char **argv)
{
	return run(
		(struct syntax){
			"stoker checkpoint latest s3://BUCKET[/FOLDER]",
			"Prints the address of the newest complete checkpoint in a folder,\n"
			"and fails if there is none.",
			.example = "train.py --resume $(stoker checkpoint latest s3://runs/llama)"},
		latest, argc, argv);
}

static int pin_main(int argc, char **argv)
{
	return run((struct syntax){"stoker checkpoint pin s3://BUCKET/FOLDER",
	                           "Keeps a checkpoint from being pruned.",
	                           .example = "stoker checkpoint pin s3://runs/llama/step-9000"},
	           pin, argc, argv);
}

static int unpin_main(int argc, char **argv)
{
	return run((struct syntax){"stoker checkpoint unpin s3://BUCKET/FOLDER",
	                           "Lets a pinned checkpoint be pruned again.",
	                           .example = "stoker checkpoint unpin s3://runs/llama/step-9000"},
	           unpin, argc, argv);
}

int checkpoint_main(int argc, char **argv)
{
	static const struct command commands[] = {
		{"list", "Print the complete checkpoints, newest first", list_main},
		{"latest", "Print the address of the newest", latest_main},
		{"pin", "Keep one from being pruned", pin_main},
		{"unpin", "Let it be pruned again", unpin_main},
	};
	static const struct command_group group = {
		"stoker checkpoint",
		"Finds and pins the checkpoints of a bucket that has keep-checkpoints.", commands,
		COUNT_OF(commands), .example = "stoker checkpoint latest s3://runs/llama"};
	return command_dispatch(&group, argc, argv);
}
