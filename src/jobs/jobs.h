/* Upkeep in the background: reclaiming space, expiring objects, scrubbing, copying the index. */
#pragma once

#include "store/store.h"

struct jobs;

/* Starts the jobs on threads of their own. */
struct jobs *jobs_start(struct store *store, struct problem *problem);

/* Waits for the slices under way. What is left is found again at the next start. */
void jobs_stop(struct jobs *jobs);
