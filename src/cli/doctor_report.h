#pragma once

#include <jansson.h>

/* Prints for people what `stoker doctor --json` would. */
void doctor_report(json_t *answer);
