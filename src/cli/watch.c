#include "cli/watch.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "codec/date.h"
#include "command/interrupt.h"
#include "monitor/words.h"

enum {
	poll_ms = 500, /* twice for each sample, so that none comes late */
	nap_ms = 100,
	timeout_ms = 5000,
	diagnosed_seconds_min = 10,
};

struct watch {
	struct remote *remote;
	uint64_t interval_seconds;
	bool on_screen;
	struct screen screen;
	json_t *shown;

	bool following; /* else the next call starts afresh, with the newest sample */
	uint64_t started_ms, next;
	json_t *sum;
	uint64_t summed; /* samples, each of a second */
};

static bool is_interrupted(void *context)
{
	(void)context;
	return interrupt_is_pending();
}

static bool ask(struct watch *watch, const char *path, const char *parameter, uint64_t value,
                json_t **answer, struct remote_failure *failure)
{
	char number[24];
	snprintf(number, sizeof(number), "%" PRIu64, value);
	struct remote_call call = {"GET", path, .query = {str_from(parameter), str_from(number)}};
	return remote_try(watch->remote, &call, answer, failure);
}

static void redraw(struct watch *watch)
{
	if (watch->shown)
		watch_draw(&watch->screen, watch->remote->config.endpoint, watch->shown);
}

/* Takes the reference. */
static void show(struct watch *watch, json_t *reading)
{
	json_decref(watch->shown);
	watch->shown = reading;
	if (watch->on_screen) {
		redraw(watch);
	} else if (watch->remote->json) {
		json_dumpf(reading, stdout, JSON_REAL_PRECISION(12));
		putchar('\n');
	} else {
		watch_print_line(reading);
	}
	fflush(stdout);
}

static void clear_sum(struct watch *watch)
{
	json_object_clear(watch->sum);
	watch->summed = 0;
}

static bool take_samples(struct watch *watch, struct remote_failure *failure)
{
	json_t *answer, *sample;
	if (!ask(watch, "telemetry", watch->following ? "since" : "last",
	         watch->following ? watch->next : 1, &answer, failure))
		return false;
	bool restarted =
		watch->following && remote_number(answer, "started_ms") != watch->started_ms;
	if (!watch->following || restarted)
		clear_sum(watch);
	watch->following = !restarted;
	watch->started_ms = remote_number(answer, "started_ms");
	watch->next = remote_number(answer, "next");
	json_t *samples = json_object_get(answer, "samples");
	for (size_t i = 0; !restarted && (sample = json_array_get(samples, i)); i++) {
		watch_add_sample(watch->sum, sample);
		watch->summed++;
	}
	json_decref(answer);
	return true;
}

static bool shows_figures(const struct watch *watch)
{
	return watch->shown && !json_object_get(watch->shown, "error");
}

static bool advance(struct watch *watch, struct remote_failure *failure)
{
	if (!take_samples(watch, failure))
		return false;
	if (watch->summed < (shows_figures(watch) ? watch->interval_seconds : 1))
		return true;
	json_t *diagnosis;
	if (!ask(watch, "diagnosis", "seconds",
	         max_u64(watch->interval_seconds, diagnosed_seconds_min), &diagnosis, failure))
		return false;
	json_t *reading = watch_make_reading(watch->sum);
	json_object_set(reading, "verdict", json_object_get(diagnosis, "verdict"));
	json_object_set(reading, "summary", json_object_get(diagnosis, "summary"));
	json_decref(diagnosis);
	clear_sum(watch);
	show(watch, reading);
	return true;
}

/* A log gets one line for an outage, not one for each attempt. */
static void show_failure(struct watch *watch, const struct remote_failure *failure)
{
	watch->following = false;
	if (watch->on_screen || !json_object_get(watch->shown, "error"))
		show(watch, json_pack("{ss so}", "time", date_format_iso(clock_wall_ms()).text,
		                      "error", words_format("%s", failure->problem.text)));
}

/* Returns whether to go on. */
static bool rest(struct watch *watch)
{
	for (uint64_t began_ms = clock_steady_ms(); clock_was_within(began_ms, poll_ms);) {
		enum screen_event event = SCREEN_NOTHING;
		if (watch->on_screen)
			event = screen_wait(&watch->screen, nap_ms);
		else
			poll(NULL, 0, nap_ms);
		if (event == SCREEN_QUIT || interrupt_is_pending() || ferror(stdout))
			return false;
		if (event == SCREEN_REDRAW)
			redraw(watch);
	}
	return true;
}

static void follow(struct watch *watch)
{
	struct remote_failure failure;
	if (watch->on_screen)
		screen_open(&watch->screen);
	do {
		if (!advance(watch, &failure) && !interrupt_is_pending())
			show_failure(watch, &failure);
	} while (rest(watch));
	if (watch->on_screen)
		screen_close(&watch->screen);
}

int watch_run(struct remote *remote, uint64_t interval_seconds)
{
	struct remote_failure failure;
	if (!remote_connect(remote, &failure))
		return command_fail(failure.status, "%s", failure.problem.text);
	s3client_set_patience(remote->client,
	                      (struct s3client_patience){.connect_timeout_ms = timeout_ms,
	                                                 .stall_timeout_ms = timeout_ms,
	                                                 .cancelled = is_interrupted});
	struct watch watch = {remote, interval_seconds, !remote->json && screen_is_available(),
	                      .sum = json_object()};
	bool reached = take_samples(&watch, &failure);
	if (reached) {
		interrupt_catch_every();
		/* There is nothing to clean up after `stoker status --watch | head`. */
		signal(SIGPIPE, SIG_DFL);
		follow(&watch);
		interrupt_release();
	}
	json_decref(watch.sum);
	json_decref(watch.shown);
	return reached ? EXIT_DONE : command_fail(failure.status, "%s", failure.problem.text);
}
