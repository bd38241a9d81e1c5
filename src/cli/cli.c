#include "cli/cli.h"

void cli_print_json(const json_t *value)
{
	json_dumpf(value, stdout, 0);
	putchar('\n');
}
