/* Upkeep in the background: reclaiming space, evicting, expiring objects, scrubbing, shrinking,
 * copying the index. */
#pragma once

#include "tier/tier.h"

struct jobs;

/* Starts the jobs on threads of their own. */
struct jobs *jobs_start(struct store *store, struct tier *tier, struct problem *problem);

/* Waits for the slices under way. What is left is found again at the next start. */
void jobs_stop(struct jobs *jobs);
