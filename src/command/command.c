#include "command/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/spelling.h"

enum {
	message_size_max = 2048
};

void command_append_printable(struct text *out, struct str text)
{
	text_extend(out, 0);
	for (size_t i = 0; i < text.size; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte < ' ' || byte == 0x7f)
			text_printf(out, "\\x%02x", byte);
		else
			text_append_char(out, text.data[i]);
	}
}

int command_fail(enum exit_status status, const char *format, ...)
{
	char message[message_size_max];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	struct text line = {0};
	command_append_printable(&line, str_from(message));
	fprintf(stderr, "stoker: %s\n", text_str(&line).data);
	text_free(&line);
	return (int)status;
}

int command_run_in_arena(int (*run)(int argc, char **argv, struct arena *arena), int argc,
                         char **argv)
{
	struct arena arena = {0};
	int status = run(argc, argv, &arena);
	arena_clear(&arena);
	return status;
}

void command_print_example(FILE *out, const char *lines)
{
	if (!lines)
		return;
	fputs("\nExample:\n  ", out);
	for (const char *at = lines; *at; at++) {
		fputc(*at, out);
		if (*at == '\n')
			fputs("  ", out);
	}
	fputc('\n', out);
}

static void print_commands(FILE *out, const struct command_group *group)
{
	fprintf(out, "Usage: %s COMMAND [ARGUMENT]...\n\n%s\n\nCommands:\n", group->path,
	        group->about);
	for (size_t i = 0; i < group->count; i++)
		fprintf(out, "  %-10s %s\n", group->commands[i].name, group->commands[i].summary);
	fprintf(out, "\n`%s COMMAND --help` describes a command.\n", group->path);
	command_print_example(out, group->example);
}

int command_dispatch(const struct command_group *group, int argc, char **argv)
{
	const char *path = group->path;
	const struct command *commands = group->commands;
	if (argc < 2) {
		print_commands(stderr, group);
		return EXIT_USAGE;
	}
	bool help = !strcmp(argv[1], "help");
	if ((help && argc == 2) || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_commands(stdout, group);
		return EXIT_DONE;
	}

	char *name = argv[help ? 2 : 1];
	if (name[0] == '-')
		return command_fail(EXIT_USAGE,
		                    "the command comes before any option; see `%s --help`", path);
	struct spelling_guess guess = {str_from(name)};
	for (size_t i = 0; i < group->count; i++) {
		if (str_equal_nocase(str_trim(guess.typed), str_from(commands[i].name)))
			return help ? commands[i].run(2, (char *[]){name, "--help", NULL})
			            : commands[i].run(argc - 1, argv + 1);
		spelling_consider(&guess, commands[i].name);
	}
	if (spelling_is_slip(&guess))
		return command_fail(EXIT_USAGE, "unknown command \"%s\"; did you mean `%s %s`?",
		                    name, path, guess.nearest);
	return command_fail(EXIT_USAGE, "unknown command \"%s\"; see `%s --help`", name, path);
}
