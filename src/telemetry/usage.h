/* What requests moved and where their time went: of one request, a tenant or a class. */
#pragma once

#include "base/base.h"

/* X(constant, name) */
#define CAUSES(X)                                                                                  \
	X(CLIENT, "client")                                                                        \
	X(SCHEDULER, "scheduler")                                                                  \
	X(CPU, "cpu")                                                                              \
	X(DRIVE, "drive")                                                                          \
	X(COMMIT, "commit")                                                                        \
	X(BACKING, "backing")

/* At any moment a request is in exactly one of these. X(constant, name, cause) */
#define WAITS(X)                                                                                   \
	/* For the client to send bytes or to take them. */                                        \
	X(CLIENT, "client", CLIENT)                                                                \
	/* Ready, while its thread runs others. */                                                 \
	X(THREAD, "thread", SCHEDULER)                                                             \
	X(LIMIT, "limit", SCHEDULER)                                                               \
	X(WEIGHT, "weight", SCHEDULER)                                                             \
	X(MEMORY, "memory", SCHEDULER)                                                             \
	X(DRIVE_QUEUE, "drive_queue", SCHEDULER)                                                   \
	/* For another request, such as a write of the same key. */                                \
	X(LOCK, "lock", SCHEDULER)                                                                 \
	/* It has its thread. */                                                                   \
	X(CPU, "cpu", CPU)                                                                         \
	X(DRIVE, "drive", DRIVE)                                                                   \
	X(COMMIT, "commit", COMMIT)                                                                \
	X(BACKING, "backing", BACKING)                                                             \
	/* For the drain and eviction to make room on the drives. */                               \
	X(ROOM, "room", BACKING)

#define USAGE_COUNTS(X)                                                                            \
	X(REQUESTS, "requests")                                                                    \
	X(ERRORS, "errors")                                                                        \
	/* Requests that sent a body, or received one, and the bytes of those. */                  \
	X(READS, "reads")                                                                          \
	X(WRITES, "writes")                                                                        \
	X(SENT_BYTES, "sent_bytes")                                                                \
	X(RECEIVED_BYTES, "received_bytes")                                                        \
	X(DRIVE_IOS, "drive_ios")                                                                  \
	X(DRIVE_US, "drive_us") /* of those I/Os, whether or not anyone waited */                  \
	X(DRIVE_READ_BYTES, "drive_read_bytes")                                                    \
	X(DRIVE_WRITTEN_BYTES, "drive_written_bytes")                                              \
	/* A sample of the answers, and TCP's estimate of their way from the socket on. */         \
	X(TRANSIT_PROBES, "transit_probes")                                                        \
	X(TRANSIT_US, "transit_us")

#define X(constant, name) CAUSE_##constant,
enum cause {
	CAUSES(X) cause_count
};
#undef X
#define X(constant, name, cause) WAIT_##constant,
enum wait {
	WAITS(X) wait_count
};
#undef X
#define X(constant, name) USAGE_##constant,
enum usage_count {
	USAGE_COUNTS(X) usage_count_count
};
#undef X

struct usage {
	uint64_t counts[usage_count_count];
	uint64_t spent_ns[wait_count];
};

const char *cause_name(enum cause cause);
const char *wait_name(enum wait wait);
enum cause wait_cause(enum wait wait);
const char *usage_count_name(enum usage_count count);

void usage_add(struct usage *sum, const struct usage *more);
bool usage_is_empty(const struct usage *usage);
uint64_t usage_total_ns(const struct usage *usage);
uint64_t usage_cause_ns(const struct usage *usage, enum cause cause);

/* Four bins to each doubling, from 4 us to 137 s. The first and the last take what lies beyond. */
enum {
	latency_bins_per_doubling = 4,
	latency_least_shift = 12,
	latency_bin_count = 100,
};

struct latencies {
	uint64_t bins[latency_bin_count];
	uint64_t sum_ns;
};

void latencies_observe(struct latencies *latencies, uint64_t duration_ns);
void latencies_add(struct latencies *sum, const struct latencies *more);

/* A bin holds what is below this, and not below the one before. */
uint64_t latencies_bound_ns(unsigned bin);

/* 0 if there are none. */
uint64_t latencies_percentile_ns(const struct latencies *latencies, unsigned percent);
