/*
 * Threads that each have a client, start a task at the same moment and stop together at the first
 * failure or interrupt. The main thread owns the crew, times the task and shows its progress.
 */
#pragma once

#include "bench/latency.h"
#include "bench/pattern.h"
#include "s3client/objects.h"

struct crew;

struct worker {
	unsigned number;
	struct s3client *client;
	uint64_t started_ns; /* of the task: the same for all */
	struct crew *crew;
};

struct task {
	const char *label;
	unsigned worker_count; /* 0 for the whole crew */
	/* Progress is bytes over `bytes_expected`, or else time over `duration_ms`. */
	uint64_t bytes_expected, duration_ms;
	/* Runs on every worker until there is nothing left or worker_may_go_on is false. */
	void (*work)(struct worker *worker, void *context);
	void *context;
};

/* What tasks cost. A zeroed one is empty. */
struct measure {
	uint64_t bytes, retries;
	uint64_t elapsed_ns; /* until the last worker was done */
	uint64_t client_cpu_ns, busiest_thread_cpu_ns;
	uint64_t machine_ticks, machine_idle_ticks;
	struct latency latency;
};

/* Connects each client by a HEAD of `known`, so that no handshake is timed. */
struct crew *crew_open(const struct s3client_config *config, unsigned size,
                       struct s3client_name known, struct problem *problem);

/* Workers with a key of their own. They are numbered in the order of the teams. */
struct crew_team {
	const struct s3client_config *config;
	unsigned size;
};

struct crew *crew_open_teams(const struct crew_team *teams, size_t count,
                             struct s3client_name known, struct problem *problem);
void crew_close(struct crew *crew);

/* Adds the task's cost to `measure`, unless that is NULL. */
bool crew_run(struct crew *crew, const struct task *task, struct measure *measure,
              struct problem *problem);

bool worker_may_go_on(const struct worker *worker);

/* Ends early if the crew stops. */
void worker_sleep_until(const struct worker *worker, uint64_t steady_ns);

/* Counts one request, begun at `since_ns`, that moved `bytes`. */
void worker_count(struct worker *worker, uint64_t bytes, uint64_t since_ns);

/* These stop the crew, and return false. The second gives the client's error as the reason. */
bool worker_fail(struct worker *worker, const char *format, ...) PRINTF_LIKE(2, 3);
bool worker_fail_request(struct worker *worker);

/* Gets, verifies and counts `size` bytes from the pattern's offset, or else the whole object. */
bool worker_read(struct worker *worker, struct s3client_name name, struct pattern pattern,
                 uint64_t size, bool as_range);

/* Puts and counts a whole object. */
bool worker_write(struct worker *worker, struct s3client_name name, struct pattern pattern,
                  uint64_t size, struct checksum checksum);

/* The cores that this process may run on. */
unsigned crew_core_count(void);
