/* `stoker status --watch`: the server's samples, summed into a reading for each interval. */
#pragma once

#include "cli/remote.h"
#include "cli/screen.h"

/* Until a signal. Fails only if the first call does. */
int watch_run(struct remote *remote, uint64_t interval_seconds);

/* Adds a sample of GET /_stoker/telemetry to `sum`, which starts as an empty object. */
void watch_add_sample(json_t *sum, json_t *sample);

/* The reading, as --json prints it. docs/dashboard.md has its members. */
json_t *watch_make_reading(json_t *sum);

/* These take a reading, or an object of `time` and `error`. */
void watch_draw(struct screen *screen, const char *endpoint, json_t *reading);
void watch_print_line(json_t *reading);
