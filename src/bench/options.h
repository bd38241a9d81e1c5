/* What a benchmark was asked to do. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "s3client/s3client.h"

enum workload {
	WORKLOAD_CHECKPOINT = 1,
	WORKLOAD_SMALL = 2,
	WORKLOAD_ISOLATION = 4,
	WORKLOAD_TRAIN = 8,
	WORKLOAD_WEIGHTS = 16,
	WORKLOAD_KV = 32,
};

enum job_name {
	JOB_RESNET50 = 1,
	JOB_UNET3D,
	JOB_RETINANET,
	JOB_WHISPER,
};

enum isolation_mode {
	MODE_BURST = 1,
	MODE_WEIGHTS = 2,
};

enum phase {
	PHASE_WRITE = 1, /* save or put */
	PHASE_READ = 2,  /* load or get */
	PHASE_LIST = 4,
	PHASE_CLEAN = 8,
};

enum key_order {
	KEYS_SEQUENTIAL = 1,
	KEYS_RANDOM = 2,
};

/*
 * What decides the objects' names and bytes, and is therefore kept with them. In the options, a
 * field is 0 until shape_settle fills it.
 */
enum shape_field {
	SHAPE_SCALE, /* in units of 1 / scale_one */
	SHAPE_OBJECT_SIZE,
	SHAPE_RANKS,
	SHAPE_STEPS,
	SHAPE_SIZE,
	SHAPE_COUNT,
	SHAPE_KEYS,
	SHAPE_FOLDERS,
	SHAPE_JOB,
	SHAPE_SAMPLE_SIZE,
	SHAPE_BLOCK_SIZE,
	shape_field_count
};

enum {
	scale_one = 1000000000,
	threads_max = 4096,
	heavy_weight = 3,
};

struct bench_options {
	uint64_t workload, phases;
	uint64_t shape[shape_field_count];
	struct s3client_flags flags;
	const char *bucket, *prefix;
	uint64_t payload; /* an enum checksum_kind */
	uint64_t part_size, range_size, streams;
	uint64_t concurrency, duration_ms, epoch, batch;
	uint64_t mode, rate, read_size, dataset_size, burst, burst_size, burst_streams, connections;
	uint64_t accelerators, step_ms, save_size, saves, save_folders, replicas;
	const char *profiles[2]; /* of the favoured tenant and the other */
	bool aligned, append, find_max, one_file, keep, no_retry, json, help;
};

/* argv[0] is a workload's name. The strings live in `arena`. */
bool bench_options_parse(int argc, char **argv, struct arena *arena, struct bench_options *options,
                         struct problem *problem);
void bench_options_print_help(uint64_t workload);

const char *workload_name(uint64_t workload);

static inline uint64_t options_scaled(const struct bench_options *options, uint64_t full)
{
	return (uint64_t)(((unsigned __int128)full * options->shape[SHAPE_SCALE] + scale_one / 2) /
	                  scale_one);
}

/* The option's name, without dashes. */
const char *shape_field_name(enum shape_field field);

/*
 * Fills the fields that were not given: from `kept`, the shape of an earlier run, or with NULL from
 * the defaults. Fails if a field contradicts `kept`, or `kept` is out of range.
 */
bool shape_settle(struct bench_options *options, const uint64_t *kept, struct problem *problem);
