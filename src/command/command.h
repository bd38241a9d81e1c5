/* What every command shares: its exit status, its one line of failure, and groups of commands. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/text.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
};

struct command {
	const char *name, *summary;
	int (*run)(int argc, char **argv);
};

struct command_group {
	const char *path; /* "stoker" or "stoker key" */
	const char *about;
	const struct command *commands;
	size_t count;
	const char *example;
};

/* Runs the command that argv[1] names, or prints help. */
int command_dispatch(const struct command_group *group, int argc, char **argv);

/* Runs a command with an arena that lasts as long as it does. */
int command_run_in_arena(int (*run)(int argc, char **argv, struct arena *arena), int argc,
                         char **argv);

/* The end of every help. */
void command_print_example(FILE *out, const char *lines);

/* With control characters escaped, for a terminal. */
void command_append_printable(struct text *out, struct str text);

/* Prints one line on standard error and returns `status`. */
int command_fail(enum exit_status status, const char *format, ...) PRINTF_LIKE(2, 3);
