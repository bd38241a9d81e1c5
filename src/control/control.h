/*
 * The control loop. A thread of its own takes a reading at every tick, asks the controller, sets
 * the knobs and keeps the decision. Any thread or fiber may call the rest, and waits for no tick.
 * Nothing is kept across a restart.
 */
#pragma once

#include "control/controller.h"
#include "control/decision.h"

enum {
	control_decisions_kept = 4096
};

struct control;
struct store;
struct tier;

/*
 * Takes the controller, also if it fails. With telemetry off it never ticks. Stop it before the
 * tiers and the runtime.
 */
struct control *control_start(struct store *store, struct tier *tier, struct controller *controller,
                              struct problem *problem);
void control_stop(struct control *control);

/* Takes the controller. On return the last one sets no knob any more. */
void control_replace(struct control *control, struct controller *controller);

struct knob_values {
	uint64_t given; /* a bit for each knob */
	uint64_t values[knob_count];
};

void knob_values_apply(const struct knob_values *knobs);

/* Whether a controller would overwrite one: a lever, or the layout on Lustre, which follows two. */
bool knob_values_are_contested(const struct knob_values *knobs);

/* Between two ticks. A controller moves its levers on from there. */
void control_set_knobs(struct control *control, const struct knob_values *knobs);

struct control_report {
	struct controller_setup setup;
	struct decision newest; /* of sequence 0 before the first tick */
	bool has_decided;       /* the newest is of this controller */
	enum controller_kind by;
	enum guard guard;
	uint64_t guarded_ticks[guard_count];
	uint64_t deciding_ns, deciding_ns_max, sensing_ns; /* over all ticks */
};

void control_report(struct control *control, struct control_report *report);

/* Copies the oldest decision that follows the sequence `after`. False if there is none. */
bool control_read(struct control *control, uint64_t after, struct decision *decision);

/* Likewise the newest that is news and precedes the sequence `before`. */
bool control_read_news(struct control *control, uint64_t before, struct decision *decision);
