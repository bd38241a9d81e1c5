/*
 * Decisions in the log. Every change of guard, or of who is in charge, gets a line. Moves of the
 * knobs share a budget of lines, and those that find it spent are summed into the next line.
 */
#pragma once

#include "control/decision.h"

/* A zeroed one is ready. */
struct journal {
	enum controller_kind by;
	enum guard guard;
	struct lever_values told, last;
	unsigned untold_ticks;
	double spent_lines;
};

void journal_note(struct journal *journal, const struct decision *decision);
