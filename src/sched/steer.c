#include "sched/steer.h"

#include "telemetry/knobs.h"

enum {
	first_window_bytes = 1024 * 1024,
	window_max_bytes = 64 * 1024 * 1024,
	narrowing_share = 5, /* a fifth */
	widening_share = 450,
	quiet_smoothing = 16,
	ios_per_window = 3,
};

static size_t size_of(uint64_t bytes)
{
	size_t size = 0;
	while (size < steer_sizes - 1 && 6 * KIB << size < bytes)
		size++;
	return size;
}

/* A read beside other I/O can only show that the drive is quicker than was thought. */
static void learn(uint64_t *quiet_ns, uint64_t took_ns, bool shared)
{
	if (!*quiet_ns || took_ns < *quiet_ns / 4)
		*quiet_ns = took_ns;
	else if (took_ns < *quiet_ns)
		*quiet_ns -= (*quiet_ns - took_ns) / quiet_smoothing;
	else if (!shared)
		*quiet_ns += min_u64(took_ns - *quiet_ns, *quiet_ns) / quiet_smoothing;
}

void steer_observe(struct steer *steer, struct steer_read read)
{
	uint64_t took_ns = read.ended_ns - read.started_ns;
	uint64_t *quiet_ns = &steer->quiet_ns[size_of(read.bytes)];
	uint64_t window = steer->window_bytes ? steer->window_bytes : first_window_bytes;
	learn(quiet_ns, took_ns, read.shared);
	bool late = took_ns > 2 * *quiet_ns + knob(KNOB_SERVING_SLACK_US) * 1000;
	/* Reads that were under way together have all met the same queue: that counts once. */
	if (late && read.shared && read.started_ns >= steer->narrowed_ns) {
		window -= window / narrowing_share;
		steer->narrowed_ns = read.ended_ns;
	} else if (!late && read.limited) {
		window += window / widening_share;
	}
	steer->window_bytes = min_u64(max_u64(window, steer_window_min_bytes), window_max_bytes);
	steer->served_ns = read.ended_ns;
}

uint64_t steer_window_bytes(const struct steer *steer, uint64_t now_ns)
{
	return steer->window_bytes && now_ns < steer->served_ns + steer_memory_ms * 1000000ULL
	               ? steer->window_bytes
	               : UINT64_MAX;
}

uint64_t steer_io_bytes(uint64_t window_bytes)
{
	uint64_t bytes = steer_io_min_bytes;
	while (bytes <= window_bytes / ios_per_window / 2)
		bytes *= 2;
	return bytes;
}
