/* Turns a caller's ranges into spans: runs of the object that one worker reads in one go. */
#pragma once

#include "place.h"

enum {
	/* Ranges nearer than this are read together. No block of a file lies wholly between them.
	 */
	plan_gap_max = 64 * 1024 - 1
};

/* A range that is not empty. */
struct target {
	uint64_t start, end; /* in the object */
	char *memory;
	uint32_t place;
	struct device_memory run; /* on a GPU: this target's memory and that of its neighbours */
};

/* Its targets ascend and do not overlap. The first and the last may reach beyond it. */
struct span {
	uint64_t start, end;
	const struct target *targets;
	size_t count;
};

struct plan {
	struct target *targets;
	struct span *spans;
	size_t target_count, span_count;
	uint64_t bytes;
};

/* Checks the ranges, and their memory. Always call plan_free. */
bool plan_gather(struct plan *plan, const struct stoker_range *ranges, size_t count,
                 uint64_t object_size, struct failure *failure);

/* No span crosses a multiple of `span_size`, which is a power of two. */
bool plan_cut(struct plan *plan, uint64_t span_size, struct failure *failure);
void plan_free(struct plan *plan);

/* What is wanted of a span from `start` up to `end`. Without any, its count is 0. */
struct span span_part(struct span span, uint64_t start, uint64_t end);

/* Where the byte at `offset` of the object goes within the target's run. */
static inline uint64_t target_run_offset(const struct target *target, uint64_t offset)
{
	return (uintptr_t)target->memory - target->run.address + (offset - target->start);
}
