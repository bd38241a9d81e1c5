/* The controller of written rules. docs/controller.md has them and their reasons. */
#pragma once

#include "control/reading.h"

/* A zeroed one has seen nothing. */
struct heuristic {
	double save_bytes;
};

/* Call it at every tick, whoever is in charge, so that it can take over at any time. */
struct choice heuristic_decide(struct heuristic *heuristic, const struct reading *reading);
