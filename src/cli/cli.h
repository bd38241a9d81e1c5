/* The commands of the program. Each gets its own name as argv[0] and returns the exit status. */
#pragma once

#include <jansson.h>
#include <stdio.h>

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
int cli_dispatch(const struct command_group *group, int argc, char **argv);

/* The end of every help. */
void cli_print_example(FILE *out, const char *lines);

/* With control characters escaped, for a terminal. */
void cli_append_printable(struct text *out, struct str text);

/* Prints one line on standard error and returns `status`. */
int cli_fail(enum exit_status status, const char *format, ...) PRINTF_LIKE(2, 3);

static inline const char *cli_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* One line on standard output. */
void cli_print_json(const json_t *value);

int serve_main(int argc, char **argv);
int key_main(int argc, char **argv);
int bucket_main(int argc, char **argv);
int controller_main(int argc, char **argv);
int status_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int clone_main(int argc, char **argv);
int plan_main(int argc, char **argv);
int checkpoint_main(int argc, char **argv);
int flush_main(int argc, char **argv);
int prefetch_main(int argc, char **argv);
int shrink_main(int argc, char **argv);
int evict_main(int argc, char **argv);
int check_main(int argc, char **argv);
int export_main(int argc, char **argv);
int backup_main(int argc, char **argv);
