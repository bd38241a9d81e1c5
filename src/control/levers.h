/* Between a controller's levels and the knobs in force. */
#pragma once

#include "control/decision.h"

enum {
	/* Wider files take more locks and targets, and one node cannot write them faster. */
	levers_lustre_stripes_max = 16
};

struct lever_values levers_read(void);

/* Sizes are whole pages, so that a level which stands for 8 MiB gives no byte less. */
struct lever_values levers_values(struct choice choice);

/* Keeps each level of `last` that still gives its value, or rounding would undo small steps. */
struct choice levers_levels(const struct lever_values *values, struct choice last);

/* Sets those that differ. The layout on Lustre follows the stripes, unless its count is 0. */
void levers_move(const struct lever_values *from, const struct lever_values *to);
