/* A full-screen view on the terminal of standard output, drawn a frame at a time. */
#pragma once

#include <termios.h>

#include "base/text.h"

struct screen {
	unsigned width, height; /* of the frame */
	unsigned lines;         /* in it so far */
	struct text frame;
	bool has_keyboard;
	struct termios earlier;
};

enum screen_event {
	SCREEN_NOTHING,
	SCREEN_REDRAW,
	SCREEN_QUIT,
};

bool screen_is_available(void);

/* Closing brings back what the terminal showed, and its settings. */
void screen_open(struct screen *screen);
void screen_close(struct screen *screen);

/* Lines are made printable and cut at the right edge. Those below the bottom are dropped. */
void screen_begin(struct screen *screen);
void screen_line(struct screen *screen, bool bold, const char *format, ...) PRINTF_LIKE(3, 4);
void screen_end(struct screen *screen);

/* Sleeps, and sees to the key q, a change of size and Ctrl-Z. */
enum screen_event screen_wait(struct screen *screen, unsigned timeout_ms);
