/* The workloads, and what they are handed. */
#pragma once

#include "bench/place.h"
#include "bench/results.h"

enum {
	key_size_max = 1024
};

struct bench {
	const struct bench_options *options;
	const struct place *place;
	struct crew *crew;
	struct results *results;
	struct problem *problem;
};

/* False if these options need more parts than S3 allows. */
bool checkpoint_check(const struct bench_options *options, struct problem *problem);

bool checkpoint_run(const struct bench *bench);
bool small_run(const struct bench *bench);

/* Opens a crew of its own, with two keys. */
bool isolation_run(const struct bench *bench, const struct s3client_config *config);
