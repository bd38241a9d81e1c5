#include "bench/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define ERASE_LINE "\r\033[K"

enum {
	interval_ms = 100,
	bar_width = 20,
	columns_default = 80,
	left_max_s = 100 * 3600, /* beyond this an estimate says nothing */
};

struct progress progress_begin(const char *label)
{
	return (struct progress){label, isatty(STDERR_FILENO), .began_ms = clock_steady_ms()};
}

static void append_bar(struct text *line, double fraction)
{
	text_append(line, STR(" ["));
	for (int i = 0; i < bar_width; i++)
		text_append_char(line, i < (int)(fraction * bar_width) ? '#' : '.');
	text_printf(line, "] %3d%%,", (int)(fraction * 100));
}

static void append_time_left(struct text *line, double left_s)
{
	if (left_s >= left_max_s)
		return;
	unsigned seconds = (unsigned)left_s + 1;
	if (seconds < 3600)
		text_printf(line, ", %u:%02u left", seconds / 60, seconds % 60);
	else
		text_printf(line, ", %u:%02u:%02u left", seconds / 3600, seconds / 60 % 60,
		            seconds % 60);
}

/* A line that wraps cannot be erased. */
static void cut_to_terminal(struct text *line)
{
	struct winsize window = {0};
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	line->size = min_u64(line->size, (window.ws_col ? window.ws_col : columns_default) - 1U);
}

void progress_show(struct progress *progress, struct progress_state state)
{
	if (!progress->on_terminal || clock_was_within(progress->drawn_ms, interval_ms))
		return;
	progress->drawn_ms = clock_steady_ms();
	progress->shown = true;
	double elapsed_s = (double)max_u64(progress->drawn_ms - progress->began_ms, 1) / 1000;
	double fraction = state.fraction > 1 ? 1 : state.fraction;

	struct text line = {0};
	text_printf(&line, "%s:", progress->label);
	if (fraction >= 0)
		append_bar(&line, fraction);
	if (fraction >= 0 || state.bytes)
		text_printf(&line, " %s, %s/s%s", units_format_size(state.bytes).text,
		            units_format_size((uint64_t)((double)state.bytes / elapsed_s)).text,
		            state.note ? "," : "");
	if (state.note)
		text_printf(&line, " %s", state.note);
	else if (fraction > 0)
		append_time_left(&line, elapsed_s * (1 - fraction) / fraction);
	cut_to_terminal(&line);
	fprintf(stderr, ERASE_LINE "%.*s", STR_ARG(text_str(&line)));
	text_free(&line);
}

void progress_hide(struct progress *progress)
{
	if (progress->shown)
		fputs(ERASE_LINE, stderr);
	progress->shown = false;
}
