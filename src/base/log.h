/*
 * One line per call on standard error, from any thread, as text or JSON. Control characters are
 * escaped, so a key cannot forge a line. Past `log_lines_per_second_max`, messages are counted and
 * dropped.
 */
#pragma once

#include "base/str.h"

enum {
	log_lines_per_second_max = 100
};

enum log_level {
	LOG_LEVEL_INFO,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_ERROR,
};

enum log_format {
	LOG_FORMAT_TEXT,
	LOG_FORMAT_JSON,
};

/* Before threads start. `own_request` gives the id of the caller's request, or 0. */
void log_configure(enum log_format format, uint64_t (*own_request)(void));

void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)

struct log_field {
	const char *name;
	struct str text; /* STR_NONE for a number */
	uint64_t number;
};

/* At any rate, and without waiting, once log_queue_start has been called. */
void log_record(enum log_level level, const char *message, uint64_t request,
                const struct log_field *fields, size_t count);
