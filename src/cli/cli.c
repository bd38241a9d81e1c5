#include "cli/cli.h"

#include <stdlib.h>
#include <unistd.h>

void cli_print_json(const json_t *value)
{
	json_dumpf(value, stdout, 0);
	putchar('\n');
}

const char *cli_absolute_path(const char *path, struct arena *arena)
{
	char *folder = path && path[0] != '/' ? get_current_dir_name() : NULL;
	if (folder)
		path = arena_printf(arena, "%s/%s", folder, path).data;
	free(folder);
	return path;
}
