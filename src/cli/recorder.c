#include "cli/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "command/interrupt.h"

enum {
	poll_ms = 250,
	timeout_ms = 5000,
	outage_ms_max = 3000,
	time_digits = 13, /* Unix seconds to the millisecond */
};

struct recorder {
	struct recording_order *order;
	const char *path;
	FILE *out;
	uint64_t started_ms, next, tick_ms; /* the server's */
	uint64_t ticks;
	double seconds;
	struct remote_failure failure;
};

static bool is_complete(const struct recorder *recorder)
{
	uint64_t duration_ms = recorder->order->duration_ms;
	return duration_ms && recorder->ticks &&
	       recorder->seconds * 1000 + (double)recorder->tick_ms / 2 >= (double)duration_ms;
}

static bool fail_to_write(struct recorder *recorder)
{
	return failure_set(&recorder->failure, EXIT_FAILED, "cannot write %s: %s", recorder->path,
	                   strerror(errno));
}

/* Each line is flushed whole, so even a killed recorder leaves a recording. */
static bool write_line(struct recorder *recorder, const json_t *line)
{
	return (!json_dumpf(line, recorder->out, JSON_COMPACT | JSON_REAL_PRECISION(time_digits)) &&
	        fputc('\n', recorder->out) != EOF && !fflush(recorder->out)) ||
	       fail_to_write(recorder);
}

static bool open_file(struct recorder *recorder)
{
	struct stat about;
	if (!recorder->order->force && !stat(recorder->path, &about) && S_ISREG(about.st_mode) &&
	    about.st_size)
		return failure_set(&recorder->failure, EXIT_FAILED,
		                   "%s exists; --force replaces it", recorder->path);
	recorder->out = fopen(recorder->path, "we");
	return recorder->out || fail_to_write(recorder);
}

static bool begin(struct recorder *recorder)
{
	struct remote *remote = &recorder->order->remote;
	json_t *answer;
	if (!remote_connect(remote, &recorder->failure))
		return false;
	/* A signal cancels no call: the last ticks are fetched after it. */
	s3client_set_patience(remote->client,
	                      (struct s3client_patience){.connect_timeout_ms = timeout_ms,
	                                                 .stall_timeout_ms = timeout_ms});
	if (!remote_try(remote, &(struct remote_call){"GET", "ticks"}, &answer, &recorder->failure))
		return false;
	recorder->started_ms = remote_number(answer, "started_ms");
	recorder->next = remote_number(answer, "next");
	recorder->tick_ms = remote_number(answer, "tick_ms");
	json_t *head = json_pack("{si sI sI sI}", "stoker_recording", 1, "tick_ms",
	                         (json_int_t)recorder->tick_ms, "drives",
	                         (json_int_t)remote_number(answer, "drives"), "memory_bytes",
	                         (json_int_t)remote_number(answer, "memory_bytes"));
	bool begun = open_file(recorder) && write_line(recorder, head);
	json_decref(head);
	json_decref(answer);
	return begun;
}

/* The server keeps its ticks for many minutes, so a short outage loses none. */
static bool fetch(struct recorder *recorder, json_t **answer)
{
	char since[24];
	snprintf(since, sizeof(since), "%" PRIu64, recorder->next);
	struct remote_call call = {"GET", "ticks", .query = {STR("since"), str_from(since)}};
	uint64_t failed_ms = 0;
	while (!remote_try(&recorder->order->remote, &call, answer, &recorder->failure)) {
		failed_ms = failed_ms ? failed_ms : clock_steady_ms();
		if (interrupt_is_pending() || !clock_was_within(failed_ms, outage_ms_max))
			return false;
		poll(NULL, 0, poll_ms);
	}
	return true;
}

static bool take_ticks(struct recorder *recorder, const json_t *answer)
{
	json_t *ticks = json_object_get(answer, "ticks");
	if (remote_number(answer, "started_ms") != recorder->started_ms)
		return failure_set(&recorder->failure, EXIT_FAILED, "the server was restarted");
	recorder->next += json_array_size(ticks);
	if (remote_number(answer, "next") != recorder->next)
		return failure_set(&recorder->failure, EXIT_FAILED,
		                   "the recorder fell behind the ticks that the server keeps");
	for (size_t i = 0; i < json_array_size(ticks) && !is_complete(recorder); i++) {
		json_t *tick = json_array_get(ticks, i);
		if (!write_line(recorder, tick))
			return false;
		recorder->ticks++;
		recorder->seconds += json_number_value(json_object_get(tick, "seconds"));
	}
	return true;
}

static bool follow(struct recorder *recorder)
{
	for (;;) {
		bool is_last = interrupt_is_pending();
		json_t *answer;
		if (!fetch(recorder, &answer))
			return false;
		bool taken = take_ticks(recorder, answer);
		bool more = json_is_true(json_object_get(answer, "more"));
		json_decref(answer);
		if (!taken || is_complete(recorder) || (is_last && !more))
			return taken;
		if (!more && !interrupt_is_pending())
			poll(NULL, 0, poll_ms);
	}
}

static void print_summary(const struct recorder *recorder)
{
	if (!recorder->order->remote.json) {
		printf("Recorded %" PRIu64 " tick%s, %.1f s.\n", recorder->ticks,
		       cli_plural(recorder->ticks), recorder->seconds);
		return;
	}
	json_t *summary = json_pack("{ss sI sf}", "file", recorder->path, "ticks",
	                            (json_int_t)recorder->ticks, "seconds", recorder->seconds);
	cli_print_json(summary);
	json_decref(summary);
}

int recorder_run(struct remote *remote)
{
	struct recorder recorder = {CONTAINER_OF(remote, struct recording_order, remote),
	                            remote->arguments.operands[0]};
	interrupt_catch();
	bool done = begin(&recorder) && follow(&recorder);
	interrupt_release();
	if (recorder.out && fclose(recorder.out) && done)
		done = fail_to_write(&recorder);
	if (!done && recorder.ticks)
		return command_fail(
			recorder.failure.status, "the recording ends after %" PRIu64 " tick%s: %s",
			recorder.ticks, cli_plural(recorder.ticks), recorder.failure.problem.text);
	if (!done)
		return command_fail(recorder.failure.status, "%s", recorder.failure.problem.text);
	print_summary(&recorder);
	return EXIT_DONE;
}
