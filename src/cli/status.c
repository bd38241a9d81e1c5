#include "cli/cli.h"
#include "cli/remote.h"
#include "cli/tiers.h"

static int show(struct remote *remote)
{
	return remote_show(remote, &(struct remote_call){"GET", "status"}, tiers_report_status);
}

int status_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker status",
	         "Prints the server's state, its drives, damaged objects, buckets and counters, "
	         "what\n"
	         "waits to be drained, outages of backing stores, and keys that they refuse.",
	         options, COUNT_OF(options)},
		0,
		0,
		show};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}
