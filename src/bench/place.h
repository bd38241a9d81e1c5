/*
 * Where a benchmark keeps its objects: under PREFIX/data/, beside a record at PREFIX/run.json. The
 * record is written first, into an empty prefix, and deleted last. Nothing is read or deleted under
 * a prefix that has no record. Only the main thread calls these.
 */
#pragma once

#include "bench/options.h"
#include "s3client/objects.h"

struct place {
	struct s3client *client;
	struct str bucket;
	struct text prefix, data_prefix, record_key;
	uint64_t seed;
	uint64_t objects_before; /* what a run that appends found there */
	bool made_bucket;
	bool owned; /* it has a record of ours, and so is ours to clean */
};

/* Claims a new prefix or opens a kept run, and settles the shape. Always call place_close. */
bool place_open(struct place *place, const struct s3client_config *config,
                struct bench_options *options, struct problem *problem);

/* Deletes the objects and the record, and the bucket if this run made it and it is now empty. */
bool place_clean(struct place *place, struct problem *problem);

void place_close(struct place *place);

struct s3client_name place_record(const struct place *place);
