#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/bench.h"
#include "cli/cli.h"
#include "s3client/local.h"

static const struct command commands[] = {
	{"serve", "Serve S3 from one or more drives", serve_main},
	{"status", "Print a running server's state", status_main},
	{"doctor", "Say what requests wait for, and check the host", doctor_main},
	{"key", "Create, list, change and delete access keys", key_main},
	{"bucket", "Show and change a bucket's settings", bucket_main},
	{"controller", "Show and choose what tunes the knobs", controller_main},
	{"clone", "Fork a folder without moving its data", clone_main},
	{"checkpoint", "List and pin checkpoints, and name the latest", checkpoint_main},
	{"flush", "Wait until the backing store has what was written", flush_main},
	{"prefetch", "Bring objects from the backing store onto the drives", prefetch_main},
	{"evict", "Drop copies of what the backing store has", evict_main},
	{"shrink", "Deduplicate and compress now", shrink_main},
	{"backup", "Save a running server's index", backup_main},
	{"check", "Verify a stopped store, or repair it", check_main},
	{"export", "Write a stopped store's objects as plain files", export_main},
	{"bench", "Replay a workload against any S3 endpoint", bench_main},
	{"plan", "Size a system, and show the arithmetic", plan_main},
};

/* With a standard stream closed, a data file would take its number and receive the log. */
static bool open_standard_streams(void)
{
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream)
			return false;
	return true;
}

static int run(int argc, char **argv)
{
	if (argc > 1 && (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version"))) {
		puts("stoker " STOKER_VERSION);
		return EXIT_DONE;
	}
	static const struct command_group group = {
		"stoker",
		"Stoker is an S3 server that keeps accelerators fed. "
		"--version prints its version.",
		commands, COUNT_OF(commands),
		.example = "stoker serve /mnt/nvme0/stoker &\n"
			   "stoker status --watch"};
	return command_dispatch(&group, argc, argv);
}

int main(int argc, char **argv)
{
	if (!open_standard_streams())
		return EXIT_FAILED;
	s3client_set_local_finder(local_find);
	int status = run(argc, argv);
	if ((fflush(stdout) || ferror(stdout)) && status == EXIT_DONE)
		return command_fail(EXIT_FAILED, "cannot write the output: %s", strerror(errno));
	return status;
}
