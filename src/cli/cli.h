/* The commands of the program. Each gets its own name as argv[0] and returns the exit status. */
#pragma once

#include <jansson.h>

#include "command/command.h"

static inline const char *cli_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* One line on standard output. */
void cli_print_json(const json_t *value);

/* From the working folder. NULL stays NULL. */
const char *cli_absolute_path(const char *path, struct arena *arena);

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
