/* The chosen controller with all that it has seen. One thread at a time may use it. */
#pragma once

#include "base/status.h"
#include "base/str.h"
#include "control/reading.h"
#include "control/ruling.h"

/* Without --controller, unless telemetry is off or --knob sets what it would move: then `static`.
 */
#define CONTROLLER_DEFAULT "heuristic"

enum {
	controller_file_size_max = 1024
};

struct controller_setup {
	enum controller_kind kind;
	bool shadow;
	char file[controller_file_size_max + 1]; /* of CONTROLLER_POLICY */
};

struct controller;

/* Whatever its case. CONTROLLER_POLICY for anything but a built-in one's name. */
enum controller_kind controller_kind_of(struct str name);

/* Whether the choice makes sense, without reading a policy. */
bool controller_check(const char *name, bool shadow, struct problem *problem);

/* `name` is a built-in one's or a policy file's path, so this may block. NULL if it is refused. */
struct controller *controller_open(const char *name, bool shadow, struct problem *problem);
void controller_close(struct controller *controller);

const struct controller_setup *controller_setup(const struct controller *controller);
struct ruling controller_decide(struct controller *controller, const struct reading *reading);
