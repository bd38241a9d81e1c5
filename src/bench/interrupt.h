/* The first SIGINT, SIGTERM or SIGHUP asks a command to stop and clean up; the second kills it. */
#pragma once

#include "base/base.h"

void interrupt_catch(void);
void interrupt_release(void);

/* Any thread may ask. */
bool interrupt_is_pending(void);
