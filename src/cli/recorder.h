/* `stoker controller record`: follows the server's ticks into a file of JSON lines. */
#pragma once

#include "cli/remote.h"

struct recording_order {
	struct remote remote; /* its operand is the file */
	uint64_t duration_ms; /* 0: until a signal */
	bool force;
};

int recorder_run(struct remote *remote);
