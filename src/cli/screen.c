#include "cli/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/cli.h"

/* The other screen, no cursor, and no wrapping for characters that take two columns. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define BOLD "\033[1m"
#define PLAIN "\033[m"
#define CLEAR_RIGHT "\033[K"
#define CLEAR_BELOW "\033[J"

enum {
	default_width = 80,
	default_height = 24,
	line_size_max = 1024,
};

static volatile sig_atomic_t suspending;

static void on_suspend(int number)
{
	(void)number;
	suspending = true;
}

static void emit(const char *text)
{
	fputs(text, stdout);
	fflush(stdout);
}

bool screen_is_available(void)
{
	return isatty(STDOUT_FILENO) && !str_equal(str_from(getenv("TERM")), STR("dumb"));
}

void screen_open(struct screen *screen)
{
	*screen = (struct screen){0};
	screen->has_keyboard = !tcgetattr(STDIN_FILENO, &screen->earlier);
	if (screen->has_keyboard) {
		struct termios quiet = screen->earlier;
		quiet.c_lflag &= ~(tcflag_t)(ECHO | ICANON);
		quiet.c_cc[VMIN] = 1;
		quiet.c_cc[VQUIT] = _POSIX_VDISABLE;
		tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
	}
	signal(SIGTSTP, on_suspend);
	emit(ENTER);
}

void screen_close(struct screen *screen)
{
	emit(LEAVE);
	signal(SIGTSTP, SIG_DFL);
	if (screen->has_keyboard)
		tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->earlier);
	text_free(&screen->frame);
}

/* Returns whether the size has changed. */
static bool measure(struct screen *screen)
{
	struct winsize size = {0};
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	unsigned width = size.ws_col ? size.ws_col : default_width;
	unsigned height = size.ws_row ? size.ws_row : default_height;
	bool changed = width != screen->width || height != screen->height;
	screen->width = width;
	screen->height = height;
	return changed;
}

void screen_begin(struct screen *screen)
{
	measure(screen);
	screen->lines = 0;
	screen->frame.size = 0;
	text_append(&screen->frame, STR(HOME));
}

static struct str first_characters(struct str text, size_t count)
{
	size_t size = 0;
	while (size < text.size && ((text.data[size] & 0xc0) == 0x80 || count--))
		size++;
	return str_head(text, size);
}

/* A line is cleared before it is written: afterwards that would take its last column too. */
void screen_line(struct screen *screen, bool bold, const char *format, ...)
{
	if (screen->lines == screen->height)
		return;
	char line[line_size_max];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	struct text printable = {0};
	command_append_printable(&printable, str_from(line));
	struct str shown = first_characters(text_str(&printable), screen->width);
	text_printf(&screen->frame, "%s" CLEAR_RIGHT "%s%.*s" PLAIN, screen->lines ? "\r\n" : "",
	            bold ? BOLD : "", STR_ARG(shown));
	screen->lines++;
	text_free(&printable);
}

void screen_end(struct screen *screen)
{
	if (screen->lines < screen->height)
		text_append(&screen->frame, STR("\r\n" CLEAR_BELOW));
	emit(screen->frame.data);
}

enum screen_event screen_wait(struct screen *screen, unsigned timeout_ms)
{
	struct pollfd keyboard = {STDIN_FILENO, POLLIN};
	char key;
	if (poll(&keyboard, screen->has_keyboard, (int)timeout_ms) > 0 &&
	    (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
		return SCREEN_QUIT;
	if (suspending) {
		suspending = false;
		screen_close(screen);
		raise(SIGTSTP);
		screen_open(screen);
	}
	return measure(screen) ? SCREEN_REDRAW : SCREEN_NOTHING;
}
