#include "sched/steer.h"

#include "telemetry/knobs.h"

enum {
	first_window_bytes = 1024 * 1024,
	window_max_bytes = 64 * 1024 * 1024,
	narrowing_share = 5, /* a fifth */
	widening_share = 450,
	quiet_smoothing = 16,
	ios_per_window = 3,
	futile_flushes_max = 32,
	futile_pause_ms = 60 * 1000,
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

static uint64_t slack_ns(void)
{
	return knob(KNOB_SERVING_SLACK_US) * 1000;
}

static void narrow(uint64_t *bytes)
{
	*bytes = max_u64(*bytes - *bytes / narrowing_share, steer_window_min_bytes);
}

static void widen(uint64_t *bytes, uint64_t share)
{
	*bytes = min_u64(*bytes + *bytes / share, window_max_bytes);
}

void steer_observe(struct steer *steer, struct steer_read read)
{
	if (!steer->window_bytes)
		steer->window_bytes = steer->flush_bytes = first_window_bytes;
	steer->served_ns = read.ended_ns;
	uint64_t took_ns = read.ended_ns - read.started_ns;
	uint64_t *quiet_ns = &steer->quiet_ns[size_of(read.bytes)];
	learn(quiet_ns, took_ns, read.shared);
	bool late = took_ns > 2 * *quiet_ns + slack_ns();
	uint64_t *cause = read.flushed ? &steer->flush_bytes : &steer->window_bytes;
	/* Reads that were under way together have all met the same queue: that counts once. */
	if (late && read.shared && read.started_ns >= steer->narrowed_ns) {
		narrow(cause);
		steer->narrowed_ns = read.ended_ns;
	} else if (!late && (read.limited || read.flushed)) {
		widen(cause, widening_share);
	}
}

void steer_observe_flush(struct steer *steer, uint64_t started_ns, uint64_t ended_ns)
{
	uint64_t took_ns = ended_ns - started_ns;
	if (took_ns < slack_ns() / 4)
		widen(&steer->flush_bytes, quiet_smoothing);
	/* A flush that is slow however little it has to do would only stop reads more often. */
	bool futile = steer->flush_bytes < first_window_bytes && took_ns > 6 * slack_ns();
	steer->futile_flushes = futile ? steer->futile_flushes + 1 : 0;
	if (steer->futile_flushes >= futile_flushes_max) {
		steer->futile_flushes = 0;
		steer->flushes_resume_ns = ended_ns + futile_pause_ms * UINT64_C(1000000);
	}
}

uint64_t steer_flush_bytes(const struct steer *steer, uint64_t now_ns)
{
	bool wanted = steer_window_bytes(steer, now_ns) != UINT64_MAX;
	return wanted && now_ns >= steer->flushes_resume_ns ? steer->flush_bytes : UINT64_MAX;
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
