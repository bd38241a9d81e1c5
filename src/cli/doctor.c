/* `stoker doctor`: asks the server who waits for what, and checks the host and its GPUs. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/doctor_report.h"
#include "cli/gpus.h"
#include "cli/remote.h"
#include "monitor/checkup.h"
#include "monitor/monitor.h"
#include "monitor/words.h"

enum {
	default_watch_ms = 5000,
	span_max_ms = monitor_coarse_count * monitor_coarse_ms,
	gpu_reading_ms = 200,
};

struct doctor {
	struct remote remote;
	uint64_t watch_ms, last_ms;
	bool host_only;
	struct gpus *gpus;
};

static bool parse_span(void *field, const struct option_value *value, struct problem *problem)
{
	uint64_t *span_ms = field;
	if (!units_parse_duration(value->text, span_ms) || *span_ms < monitor_fine_ms ||
	    *span_ms > span_max_ms)
		return problem_set(problem, "expected a time from 1s to 6h, such as 30s or 5min");
	return true;
}

static void watch_gpus(struct gpus *gpus, uint64_t duration_ms)
{
	uint64_t end_ms = clock_steady_ms() + duration_ms;
	gpus_read(gpus);
	for (uint64_t now_ms; (now_ms = clock_steady_ms()) < end_ms; gpus_read(gpus))
		usleep((useconds_t)min_u64(end_ms - now_ms, gpu_reading_ms) * 1000);
}

/* The library is the client's business, so it is looked for here and not by the server. */
static void check_cufile(json_t *checks)
{
	if (!checkup_finds_gpu_driver())
		return;
	bool found = dlopen("libcufile.so.0", RTLD_LAZY | RTLD_LOCAL);
	checkup_add(checks, "cufile", found ? CHECK_OK : CHECK_NOTE,
	            words_format("libcufile.so.0 is %s where this command runs.",
	                         found ? "found" : "missing"),
	            "GPUDirect Storage needs it on the library path of the program that reads.");
}

static json_t *check_this_host(const struct remote *remote)
{
	char path[PATH_MAX];
	const char *const here[] = {getcwd(path, sizeof(path)) ? path : "."};
	struct checkup checkup = {remote->arguments.operands, remote->arguments.operand_count};
	if (!checkup.folder_count)
		checkup = (struct checkup){here, 1};
	return json_pack("{so}", "checks", checkup_run(&checkup));
}

static bool names_a_server(const struct remote *remote)
{
	return remote->flags.endpoint || remote->flags.profile || getenv("AWS_ENDPOINT_URL") ||
	       getenv("AWS_ENDPOINT_URL_S3") || getenv("AWS_PROFILE");
}

static bool ask_diagnosis(struct doctor *doctor, json_t *answer, struct remote_failure *failure)
{
	struct remote *remote = &doctor->remote;
	uint64_t span_ms = doctor->last_ms ? doctor->last_ms : doctor->watch_ms;
	if (!doctor->last_ms && isatty(STDERR_FILENO))
		fprintf(stderr, "Watching for %s...\n",
		        units_format_duration(span_ms * 1000000).text);
	/* The sample under way began before this command did. */
	watch_gpus(doctor->gpus, doctor->last_ms ? 0 : span_ms + monitor_fine_ms);
	struct str seconds = arena_printf(&remote->arena, "%u", (unsigned)(span_ms / 1000));
	struct remote_call call = {"GET", "diagnosis", .query = {STR("seconds"), seconds}};
	json_t *diagnosis;
	if (!remote_try(remote, &call, &diagnosis, failure))
		return false;
	json_object_update_new(answer, diagnosis);
	return true;
}

/* NULL after a complaint. */
static json_t *examine_server(struct doctor *doctor)
{
	struct remote *remote = &doctor->remote;
	struct remote_failure failure;
	json_t *answer = NULL;
	if (!remote_try(remote, &(struct remote_call){"GET", "host"}, &answer, &failure)) {
		bool absent = !remote->client || !s3client_status(remote->client);
		if (absent && !names_a_server(remote)) {
			answer = check_this_host(remote);
			json_object_set_new(answer, "no_server",
			                    words_format("%s", failure.problem.text));
			gpus_read(doctor->gpus);
			return answer;
		}
		/* A tenant may still learn what it waits for itself. */
		if (!strcmp(failure.code, "AccessDenied"))
			answer = json_pack("{s[]}", "checks");
	}
	if (answer && ask_diagnosis(doctor, answer, &failure))
		return answer;
	json_decref(answer);
	command_fail(EXIT_FAILED, "%s", failure.problem.text);
	return NULL;
}

static int run(struct remote *remote)
{
	struct doctor *doctor = CONTAINER_OF(remote, struct doctor, remote);
	bool alone = doctor->host_only || remote->arguments.operand_count;
	if (doctor->watch_ms && doctor->last_ms)
		return command_fail(EXIT_USAGE, "give --duration or --last, not both");
	if (alone && (doctor->last_ms || remote->flags.endpoint))
		return command_fail(EXIT_USAGE,
		                    "folders and --host ask no server, so they do not go "
		                    "with --last or --endpoint");
	if (!alone && !doctor->watch_ms)
		doctor->watch_ms = default_watch_ms;

	doctor->gpus = gpus_open();
	if (alone)
		watch_gpus(doctor->gpus, doctor->watch_ms);
	json_t *answer = alone ? check_this_host(remote) : examine_server(doctor);
	int status = answer ? EXIT_DONE : EXIT_FAILED;
	if (answer) {
		check_cufile(json_object_get(answer, "checks"));
		json_object_set_new(answer, "gpus", gpus_describe(doctor->gpus));
		if (remote->json)
			cli_print_json(answer);
		else
			doctor_report(answer);
	}
	json_decref(answer);
	gpus_close(doctor->gpus);
	return status;
}

int doctor_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"duration", "TIME", "Watch for this long; default 5s", parse_span,
	         offsetof(struct doctor, watch_ms)},
		{"last", "TIME", "Read the recent history instead, up to 6h", parse_span,
	         offsetof(struct doctor, last_ms)},
		{"host", NULL, "Ask no server: check this host and the working folder",
	         option_switch, offsetof(struct doctor, host_only)},
		REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker doctor [DIR]...",
	         "Says what each tenant of a running server waits for, and what to do about it.\n"
	         "Checks the server's host, and reads how busy this host's GPUs are.\n"
	         "With folders it asks no server, and checks whether they and this host suit one.",
	         options, COUNT_OF(options),
	         .example = "stoker doctor\n"
	                    "stoker doctor --last 30min\n"
	                    "stoker doctor /mnt/nvme0/stoker"},
		0,
		store_drives_max,
		run};
	struct doctor doctor = {0};
	return remote_main(&command, &doctor.remote, argc, argv);
}
