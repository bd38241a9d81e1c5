/*
 * Hands out runs of a range of bytes that grows and shrinks at its end: the values' RAM, or the
 * file on a drive. Its books grow with the number of runs and not with the size. It has no lock.
 */
#pragma once

#include "base/list.h"

enum {
	run_unit = 4096,
	run_size_max = 1024 * 1024,
	run_class_count = run_size_max / run_unit,
};

struct run {
	struct list by_offset;
	struct list by_size; /* while it is free and starts below the limit */
	struct space *space;
	struct piece *owner; /* or NULL, while only a reader or writer has it */
	uint64_t offset, size;
	unsigned holds; /* 0: it is free */
};

struct space {
	uint64_t size, used_bytes;
	uint64_t limit; /* no run is taken from here on, so that the end can be cleared */
	struct list runs;
	struct list free[run_class_count]; /* by size; the last has all that are large enough */
};

void space_init(struct space *space);
void space_destroy(struct space *space);

/* The best fit, with one hold, or NULL. */
struct run *space_take(struct space *space, size_t size);

/* Frees all of a taken run beyond `size` bytes. */
void space_cut(struct run *run, size_t size);

/* Gives up a hold. The last one frees the run. */
void space_release(struct run *run);

/* Grows to `size`. */
void space_extend(struct space *space, uint64_t size);

/* Grows by a run that is taken, at an offset that is not below the present size. */
struct run *space_append(struct space *space, uint64_t offset, size_t size);

void space_set_limit(struct space *space, uint64_t limit);

/* Cuts off what is free at the end and beyond the limit. */
void space_trim(struct space *space);

/* The last run that has an owner and ends beyond the limit, or NULL. */
struct run *space_last_in_the_way(struct space *space);

#define RUN_BARRED UINT64_MAX

/* How soon a piece should give up its run: the lower, the sooner. */
typedef uint64_t run_ranker(const struct run *run, const void *context);

struct site {
	size_t count;
	struct run *runs[run_class_count];
};

/*
 * Finds the runs around `seed`, itself among them, that stand in the way of a hole of `size` bytes.
 * None if there is no such place between runs that are barred or have no owner.
 */
void space_find_site(struct run *seed, size_t size, run_ranker *rank, const void *context,
                     struct site *site);
