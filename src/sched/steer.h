/*
 * How much of training's and background's I/O one drive may have in flight, learnt from how long
 * its serving reads take. Its owner locks it and tells the time.
 *
 * A read is late if it takes twice as long as reads of its size do on a quiet drive, plus the
 * knob `serving_slack_us`. A late one narrows the window and each timely one widens it a little,
 * which balances where one in a hundred is late.
 */
#pragma once

#include "base/base.h"

enum {
	steer_sizes = 9, /* powers of two from 4 KiB */
	steer_window_min_bytes = 512 * 1024,
	steer_io_min_bytes = 256 * 1024,
	steer_memory_ms = 1000,
};

/* A zeroed one knows nothing. */
struct steer {
	uint64_t window_bytes;
	uint64_t quiet_ns[steer_sizes];
	uint64_t served_ns, narrowed_ns;
};

struct steer_read {
	uint64_t bytes, started_ns, ended_ns;
	bool shared;  /* the other classes used the drive meanwhile */
	bool limited; /* and wanted more than the window */
};

void steer_observe(struct steer *steer, struct steer_read read);

/* UINT64_MAX once no one has been served for steer_memory_ms. */
uint64_t steer_window_bytes(const struct steer *steer, uint64_t now_ns);

/* The size of one I/O, so that a window holds several and the drive does not idle between them. */
uint64_t steer_io_bytes(uint64_t window_bytes);
