/*
 * The recent past, as samples in memory. One thread takes them, and any thread or fiber may read.
 * Nothing is kept across a restart.
 */
#pragma once

#include "monitor/sample.h"

enum resolution {
	RESOLUTION_FINE,
	RESOLUTION_COARSE,
	resolution_count
};

enum {
	monitor_fine_ms = 1000,
	monitor_fine_count = 600,
	monitor_coarse_ms = 30 * 1000,
	monitor_coarse_count = 720,
};

struct monitor;

/* Stop it before the tiers and the runtime. */
struct monitor *monitor_start(struct store *store, struct tier *tier, struct problem *problem);
void monitor_stop(struct monitor *monitor);

/* The sequence of the newest sample, or 0. */
uint64_t monitor_newest(struct monitor *monitor, enum resolution resolution);

/* Copies the oldest sample that follows the sequence `after`. False if there is none. */
bool monitor_read(struct monitor *monitor, enum resolution resolution, uint64_t after,
                  struct sample *sample);

struct sample_run {
	uint64_t after, last; /* sequences */
};

/*
 * The samples for the `seconds` up to the fine one `newest`, with no gap or overlap. They are fine
 * as far back as those are kept, since a coarse one blurs a burst and comes up to 30 seconds late.
 */
void monitor_cover(uint64_t newest, uint64_t seconds, struct sample_run runs[resolution_count]);
