/* The first SIGINT, SIGTERM or SIGHUP asks a command to stop and clean up; the second kills it. */
#pragma once

#include "base/base.h"

void interrupt_catch(void);
/* A second signal does not end the process either, as for one that must restore a terminal. */
void interrupt_catch_every(void);
void interrupt_release(void);

/* Any thread may ask. */
bool interrupt_is_pending(void);
