/*
 * How much of training's and background's I/O one drive may have in flight, learnt from how long
 * its serving reads take. Its owner locks it and tells the time.
 *
 * A read is late if it takes twice as long as reads of its size do on a quiet drive, plus the
 * knob `serving_slack_us`. A late one narrows the window and each timely one widens it a little,
 * which balances where one in a hundred is late.
 *
 * A drive with a volatile cache may stop reading while it flushes, for as long as it has unflushed
 * writes. So the bytes between two flushes are steered alike, by the reads that meet a flush.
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
	uint64_t window_bytes, flush_bytes;
	uint64_t quiet_ns[steer_sizes];
	uint64_t served_ns, narrowed_ns;
	unsigned futile_flushes;
	uint64_t flushes_resume_ns;
};

struct steer_read {
	uint64_t bytes, started_ns, ended_ns;
	bool shared;  /* the other classes used the drive meanwhile */
	bool limited; /* and wanted more than the window */
	bool flushed; /* an early flush was under way */
};

void steer_observe(struct steer *steer, struct steer_read read);

/* Of an early flush. */
void steer_observe_flush(struct steer *steer, uint64_t started_ns, uint64_t ended_ns);

/* How much may be written before an early flush. UINT64_MAX where none is needed, or none helps. */
uint64_t steer_flush_bytes(const struct steer *steer, uint64_t now_ns);

/* UINT64_MAX once no one has been served for steer_memory_ms. */
uint64_t steer_window_bytes(const struct steer *steer, uint64_t now_ns);

/* The size of one I/O, so that a window holds several and the drive does not idle between them. */
uint64_t steer_io_bytes(uint64_t window_bytes);
