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
	const struct s3client_config *config;
};

bool bench_with_crew(const struct bench *bench, uint64_t size, bool (*run)(const struct bench *));

/* Runs a task with the bench's crew, and reports it as a phase. */
bool bench_measure(const struct bench *bench, const char *name, enum results_style style,
                   const struct task *task, struct measure *measure);

struct key {
	char text[key_size_max];
};

/* A key under the run's data prefix. */
struct s3client_name bench_name(const struct bench *bench, struct key *key, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Complains if the upload stays. */
void bench_abort_upload(struct s3client *client, const struct s3client_upload *upload);

/* False if these options need more parts than S3 allows. */
bool checkpoint_check(const struct bench_options *options, struct problem *problem);

/* Likewise, more threads or blocks than one client can have. */
bool train_check(const struct bench_options *options, struct problem *problem);
bool kv_blocks_check(const struct bench_options *options, struct problem *problem);

bool checkpoint_run(const struct bench *bench);
bool small_run(const struct bench *bench);
bool weights_run(const struct bench *bench);
bool kv_blocks_run(const struct bench *bench);

/* Opens a crew for each run. */
bool train_run(const struct bench *bench);

/* Opens a crew of its own, with two keys. */
bool isolation_run(const struct bench *bench, const struct s3client_config *config);
