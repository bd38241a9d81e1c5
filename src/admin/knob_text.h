/* Knobs as people type them. A knob's name ends in its unit. */
#pragma once

#include "base/status.h"
#include "base/str.h"
#include "control/control.h"

/* Adds one to `knobs`. A value out of the knob's range is refused, and the range is named. */
bool knob_text_parse(struct str name, struct str text, struct knob_values *knobs,
                     struct problem *problem);
