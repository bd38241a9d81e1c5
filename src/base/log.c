#include "base/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log_queue.h"
#include "base/text.h"

enum {
	message_size_max = 2048
};

static enum log_format log_format;
static uint64_t (*find_request)(void);

void log_configure(enum log_format format, uint64_t (*own_request)(void))
{
	log_format = format;
	find_request = own_request;
}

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

/* The second range is that of the controls which some terminals take for ESC and a letter. */
static bool is_control(struct str text, size_t at)
{
	const uint8_t *bytes = (const uint8_t *)text.data;
	at -= at && bytes[at - 1] == 0xc2;
	return bytes[at] < ' ' || bytes[at] == 0x7f ||
	       (bytes[at] == 0xc2 && at + 1 < text.size && bytes[at + 1] < 0xa0);
}

/* JSON gets the same \xNN as text does, so that no reader of either meets a control. */
static void append_escaped(struct text *line, struct str text, bool quoted)
{
	bool valid = str_is_utf8(text), json = log_format == LOG_FORMAT_JSON;
	text_append(line, quoted ? STR("\"") : STR(""));
	for (size_t i = 0; i < text.size; i++) {
		uint8_t byte = (uint8_t)text.data[i];
		if (byte < ' ' || is_control(text, i) || (byte >= 0x80 && !valid)) {
			text_printf(line, "%sx%02x", json ? "\\\\" : "\\", byte);
			continue;
		}
		if (quoted && (byte == '"' || byte == '\\'))
			text_append_char(line, '\\');
		text_append_char(line, (char)byte);
	}
	text_append(line, quoted ? STR("\"") : STR(""));
}

static void append_field(struct text *line, const struct log_field *field)
{
	bool json = log_format == LOG_FORMAT_JSON;
	text_append(line, json ? STR(",\"") : STR(" "));
	text_append(line, str_from(field->name));
	text_append(line, json ? STR("\":") : STR("="));
	if (field->text.data)
		append_escaped(line, str_head(field->text, message_size_max), true);
	else
		text_append_u64(line, field->number);
}

static void append_line(struct text *line, enum log_level level, const char *message,
                        uint64_t request, const struct log_field *fields, size_t count)
{
	static const char *const levels[] = {"info", "warning", "error"};
	bool json = log_format == LOG_FORMAT_JSON;
	uint64_t now_ms = clock_wall_ms();
	char stamp[32], id[17];
	struct tm parts;
	strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%S",
	         gmtime_r(&(time_t){(time_t)(now_ms / 1000)}, &parts));
	text_printf(line,
	            json ? "{\"time\":\"%s.%03uZ\",\"level\":\"%s\",\"message\":" : "%s.%03uZ %s: ",
	            stamp, (unsigned)(now_ms % 1000), levels[level]);
	append_escaped(line, str_from(message), json);
	if (request) {
		snprintf(id, sizeof(id), "%016" PRIx64, request);
		append_field(line, &(struct log_field){"request_id", str_from(id)});
	}
	for (size_t i = 0; i < count; i++)
		append_field(line, &fields[i]);
	text_append(line, json ? STR("}\n") : STR("\n"));
}

static void append_loss(struct text *line, uint64_t dropped)
{
	char message[64];
	if (!dropped)
		return;
	snprintf(message, sizeof(message), "%" PRIu64 " log lines were dropped", dropped);
	append_line(line, LOG_LEVEL_WARNING, message, 0, NULL, 0);
}

void log_line(enum log_level level, const char *format, ...)
{
	unsigned dropped;
	if (!admit(time(NULL), &dropped))
		return;

	char message[message_size_max];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	struct text line = {0};
	uint64_t lost = dropped + log_queue_take_losses();
	append_loss(&line, lost);
	append_line(&line, level, message, find_request ? find_request() : 0, NULL, 0);
	log_queue_put(text_str(&line), lost + 1, true);
	text_free(&line);
}

void log_record(enum log_level level, const char *message, uint64_t request,
                const struct log_field *fields, size_t count)
{
	struct text line = {0};
	uint64_t lost = log_queue_take_losses();
	append_loss(&line, lost);
	append_line(&line, level, message, request, fields, count);
	log_queue_put(text_str(&line), lost + 1, false);
	text_free(&line);
}
