/* One line on standard error that is drawn again and again, if that is a terminal. One thread's. */
#pragma once

#include "base/base.h"

struct progress {
	const char *label;
	bool on_terminal, shown;
	uint64_t began_ms, drawn_ms;
};

struct progress_state {
	uint64_t bytes;
	double fraction;  /* of the whole task, or negative if that is not known */
	const char *note; /* printable words that end the line, or NULL */
};

struct progress progress_begin(const char *label);

/* Draws the bar, the bytes, their rate and the time left, at most a few times a second. */
void progress_show(struct progress *progress, struct progress_state state);

/* Before any other output, and at the end. */
void progress_hide(struct progress *progress);
