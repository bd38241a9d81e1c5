#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"

enum {
	message_size_max = 2048
};

/* False if this second has had its share of lines. `dropped` is how many went unsaid before. */
static bool admit(time_t now, unsigned *dropped)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static time_t second;
	static unsigned lines;

	pthread_mutex_lock(&lock);
	*dropped = 0;
	if (now != second) {
		*dropped = lines > log_lines_per_second_max ? lines - log_lines_per_second_max : 0;
		second = now;
		lines = 0;
	}
	bool admitted = ++lines <= log_lines_per_second_max;
	pthread_mutex_unlock(&lock);
	return admitted;
}

void log_line(enum log_level level, const char *format, ...)
{
	static const char *const names[] = {"info", "warning", "error"};
	time_t now = time(NULL);
	unsigned dropped;
	if (!admit(now, &dropped))
		return;

	char message[message_size_max], stamp[32];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	struct tm parts;
	strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));

	struct text line = {0};
	if (dropped)
		text_printf(&line, "%s warning: %u log lines were dropped\n", stamp, dropped);
	text_printf(&line, "%s %s: ", stamp, names[level]);
	for (const char *at = message; *at; at++) {
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			text_printf(&line, "\\x%02x", *at);
		else
			text_append_char(&line, *at);
	}
	text_append_char(&line, '\n');
	fputs(line.data, stderr);
	text_free(&line);
}
