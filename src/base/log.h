/*
 * One line per call on standard error, from any thread. Control characters are escaped, so a key
 * cannot forge a line. Past `log_lines_per_second_max`, lines are counted and dropped.
 */
#pragma once

#include "base/base.h"

enum {
	log_lines_per_second_max = 100
};

enum log_level {
	LOG_LEVEL_INFO,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_ERROR,
};

void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
