/* What the jobs' threads share. */
#pragma once

#include <stdatomic.h>

#include "jobs/jobs.h"

struct job_signals {
	atomic_bool stopping;
	atomic_bool woken; /* there may be space to reclaim */
	atomic_bool shrink_is_wanted;
};

struct job {
	struct jobs *jobs;
	struct store *store;
	struct tier *tier;
	struct job_signals *signals;
};

/* Waits until the time is up, or `*until` is set if that is not NULL. False once the jobs stop. */
bool job_rest(const struct job *job, uint64_t duration_ms, const atomic_bool *until);

/* The requests of shrink.h. Free it with free. */
struct shrink_desk *shrink_desk_create(void);
struct shrink_desk *jobs_shrink_desk(struct jobs *jobs);
void jobs_call_shrinker(struct jobs *jobs);

/* Each runs on a thread of its own until the jobs stop. */
void job_reclaim(const struct job *job);
void job_shrink(const struct job *job);
void job_find_checkpoints(const struct job *job);
void job_tend_checkpoints(const struct job *job);
void job_scrub(const struct job *job);
void job_copy_index(const struct job *job);
