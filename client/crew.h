/* Runs the tasks of one call, on the caller's thread and on as many more as have a worker. */
#pragma once

#include "client.h"

/* False, with `failure` set, ends the whole run. */
typedef bool crew_task(void *context, size_t index, struct worker *worker, struct failure *failure);

struct crew_job {
	crew_task *task;
	void *context;
	size_t count; /* tasks start in order */
	size_t width; /* the most at once; 0 for no limit but the workers */
};

/* Returns when no task is running. `failure` is that of the first to fail. */
bool crew_run(struct stoker_client *client, struct crew_job job, struct failure *failure);
