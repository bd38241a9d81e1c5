/* A benchmark's results: a line as each phase ends, or one JSON object at the end. */
#pragma once

#include "bench/crew.h"

struct results {
	struct json_t *root;
	bool as_json;
};

enum results_style {
	RESULTS_BANDWIDTH,
	RESULTS_RATE,
	RESULTS_LATENCY,
};

void results_open(struct results *results, bool as_json);
void results_text(struct results *results, const char *name, const char *value);
void results_number(struct results *results, const char *name, uint64_t value);
void results_real(struct results *results, const char *name, double value);
void results_flag(struct results *results, const char *name, bool value);
/* Adds to a list, and takes the reference. */
void results_append(struct results *results, const char *name, struct json_t *item);
void results_latency(struct results *results, const char *name, const struct latency *latency);

/* A line for people, left out of the JSON. */
void results_say(const struct results *results, const char *format, ...) PRINTF_LIKE(2, 3);

void results_phase(struct results *results, const char *name, enum results_style style,
                   const struct measure *measure);

/* Prints the JSON if `complete`, and frees it. False if standard output could not be written. */
bool results_close(struct results *results, bool complete);

/*
 * True if one thread was always busy, or the client filled its cores, or the machine had no idle
 * time and the client used most of it.
 */
bool results_client_was_limit(const struct measure *measure, unsigned core_count);
