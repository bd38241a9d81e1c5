/* A training job's demands on storage, and its dataset. */
#pragma once

#include "bench/workload.h"

struct job {
	const char *name;
	bool is_mlperf, is_sequential;
	uint64_t sample_size, sample_deviation;
	uint64_t batch, step_us; /* of one accelerator */
	double pass_mark;
	uint64_t streams; /* reads in flight for each accelerator */
	uint64_t sample_count, save_size;

	uint64_t steps, saves; /* of one run */
	const struct bench *bench;
};

/* The workload that the options name, at their scale and with their changes. */
struct job job_of(const struct bench *bench);

uint64_t job_dataset_size(const struct job *job);

/* With the bench's crew. */
bool job_write_dataset(const struct bench *bench);

/* Reads and verifies the sample whose turn it is. Turns go on through epoch after epoch. */
bool job_read_sample(const struct job *job, uint64_t turn, struct worker *worker);
