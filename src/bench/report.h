/* A benchmark's results: a line as each phase ends, or one JSON object at the end. */
#pragma once

#include "bench/crew.h"

struct report {
	struct json_t *root;
	bool as_json;
};

enum report_style {
	REPORT_BANDWIDTH,
	REPORT_RATE,
	REPORT_LATENCY,
};

void report_open(struct report *report, bool as_json);
void report_text(struct report *report, const char *name, const char *value);
void report_number(struct report *report, const char *name, uint64_t value);

/* A line for people, left out of the JSON. */
void report_say(const struct report *report, const char *format, ...) PRINTF_LIKE(2, 3);

void report_phase(struct report *report, const char *name, enum report_style style,
                  const struct measure *measure);

/* Prints the JSON if `complete`, and frees it. False if standard output could not be written. */
bool report_close(struct report *report, bool complete);

/*
 * True if one thread was always busy, or the client filled its cores, or the machine had no idle
 * time and the client used most of it.
 */
bool report_client_was_limit(const struct measure *measure, unsigned core_count);
