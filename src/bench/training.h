/*
 * One run of emulated accelerators in data-parallel training. A step begins once every accelerator
 * has its batch, and then only sleeps. Loaders work ahead, and all wait for each save.
 */
#pragma once

#include "bench/job.h"

enum {
	training_save_streams = 8
};

/* The steps before a save, and that save. */
struct period {
	uint64_t compute_ns, waiting_ns, saving_ns;
	uint64_t save_began_wall_ms;
};

struct training {
	const struct job *job;
	uint64_t accelerators;
	uint64_t first_turn;    /* in the order of the samples */
	bool gives_up;          /* ends the run once it can no longer pass */
	struct period *periods; /* zeroed, one for each of the job's saves; or NULL */

	/* Results. The first step, which fills the loaders' queues, counts only in `total_ns`. */
	uint64_t steps, saves, samples;
	uint64_t total_ns, judged_ns, compute_ns, waiting_ns, saving_ns, longest_save_ns;
	uint64_t saving_cpu_ns; /* of the whole client */
	struct measure measure;
};

static inline uint64_t training_accelerators_max(const struct job *job)
{
	return (threads_max - training_save_streams - 1) / job->streams;
}

bool training_run(struct training *training);

/* Of a run that lost time: whether that was for lack of the client's CPU. */
bool training_client_was_limit(const struct training *training, unsigned core_count);

static inline double training_utilisation(const struct training *training)
{
	return (double)training->compute_ns / (double)max_u64(training->judged_ns, 1);
}
