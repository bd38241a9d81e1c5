/* Takes the bytes of a span from host memory to its targets, and drops those between them. */
#pragma once

#include "plan.h"
#include "tally.h"

/* Zero all but the first three. */
struct scatter {
	struct span span;
	struct tally *tally;
	struct failure *failure;

	size_t next; /* no target before this one reaches the last write */
	struct device_stage *stage;
	struct device_memory staged;
	bool failed;
};

/* Fits s3client_sink: `offset` counts from the span's start. */
bool scatter_write(void *scatter, uint64_t offset, const void *data, size_t size);

/* Must be called. False, with `failure` set, unless every write has arrived. */
bool scatter_finish(struct scatter *scatter);
