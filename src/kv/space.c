#include "kv/space.h"

#include <stdlib.h>

static struct run *run_at(struct space *space, struct list *link)
{
	return link == &space->runs ? NULL : CONTAINER_OF(link, struct run, by_offset);
}

static size_t class_of(uint64_t size)
{
	return min_u64(size, run_size_max) / run_unit - 1;
}

/* In front, so that what was freed last, and is still in the CPU's cache, is taken first. */
static void refile(struct run *run)
{
	list_remove(&run->by_size);
	if (!run->holds && run->offset < run->space->limit)
		list_prepend(&run->space->free[class_of(run->size)], &run->by_size);
}

static struct run *add_run(struct space *space, struct list *before, uint64_t offset, uint64_t size)
{
	struct run *run = must_realloc(NULL, sizeof(*run));
	*run = (struct run){.space = space, .offset = offset, .size = size};
	list_init(&run->by_size);
	list_append(before, &run->by_offset);
	return run;
}

static void remove_run(struct run *run)
{
	list_remove(&run->by_offset);
	list_remove(&run->by_size);
	free(run);
}

static void join_neighbours(struct run *run)
{
	struct run *neighbours[] = {run_at(run->space, run->by_offset.previous),
	                            run_at(run->space, run->by_offset.next)};
	for (size_t i = 0; i < 2; i++) {
		if (!neighbours[i] || neighbours[i]->holds)
			continue;
		run->offset = min_u64(run->offset, neighbours[i]->offset);
		run->size += neighbours[i]->size;
		remove_run(neighbours[i]);
	}
	refile(run);
}

void space_init(struct space *space)
{
	*space = (struct space){.limit = UINT64_MAX};
	list_init(&space->runs);
	for (size_t i = 0; i < run_class_count; i++)
		list_init(&space->free[i]);
}

void space_destroy(struct space *space)
{
	space_set_limit(space, 0);
	space_trim(space);
	assert(!space->size);
}

struct run *space_take(struct space *space, size_t size)
{
	assert(size && size <= run_size_max);
	size = align_up(size, run_unit);
	struct list *link = NULL;
	for (size_t i = class_of(size); !link && i < run_class_count; i++)
		link = list_pop(&space->free[i]);
	if (!link)
		return NULL;
	struct run *run = CONTAINER_OF(link, struct run, by_size);
	run->holds = 1;
	space->used_bytes += run->size;
	space_cut(run, size);
	return run;
}

void space_cut(struct run *run, size_t size)
{
	uint64_t spare = run->size - align_up(size, run_unit);
	if (!spare)
		return;
	run->size -= spare;
	run->space->used_bytes -= spare;
	join_neighbours(add_run(run->space, run->by_offset.next, run->offset + run->size, spare));
}

void space_release(struct run *run)
{
	if (--run->holds)
		return;
	run->space->used_bytes -= run->size;
	join_neighbours(run);
}

void space_extend(struct space *space, uint64_t size)
{
	assert(size >= space->size && size % run_unit == 0);
	if (size > space->size)
		join_neighbours(add_run(space, &space->runs, space->size, size - space->size));
	space->size = size;
}

struct run *space_append(struct space *space, uint64_t offset, size_t size)
{
	space_extend(space, offset);
	struct run *run = add_run(space, &space->runs, offset, align_up(size, run_unit));
	run->holds = 1;
	space->size += run->size;
	space->used_bytes += run->size;
	return run;
}

void space_set_limit(struct space *space, uint64_t limit)
{
	if (limit == space->limit)
		return;
	uint64_t lower = min_u64(limit, space->limit);
	space->limit = limit;
	for (struct run *run = run_at(space, space->runs.previous); run && run->offset >= lower;
	     run = run_at(space, run->by_offset.previous))
		refile(run);
}

void space_trim(struct space *space)
{
	struct run *last = run_at(space, space->runs.previous);
	if (!last || last->holds || space->size <= space->limit)
		return;
	space->size = max_u64(last->offset, space->limit);
	last->size = space->size - last->offset;
	if (last->size)
		refile(last);
	else
		remove_run(last);
}

struct run *space_last_in_the_way(struct space *space)
{
	for (struct run *run = run_at(space, space->runs.previous);
	     run && run->offset + run->size > space->limit;
	     run = run_at(space, run->by_offset.previous))
		if (run->owner)
			return run;
	return NULL;
}

static uint64_t rank_of(const struct run *run, run_ranker *rank, const void *context)
{
	if (!run || run->offset >= run->space->limit)
		return RUN_BARRED;
	return !run->holds ? 0 : run->owner ? rank(run, context) : RUN_BARRED;
}

void space_find_site(struct run *seed, size_t size, run_ranker *rank, const void *context,
                     struct site *site)
{
	assert(size <= run_size_max);
	site->runs[0] = seed;
	site->count = seed->offset < seed->space->limit;
	struct run *first = seed, *last = seed;
	while (site->count && last->offset + last->size - first->offset < size) {
		struct run *before = run_at(seed->space, first->by_offset.previous);
		struct run *after = run_at(seed->space, last->by_offset.next);
		uint64_t rank_before = rank_of(before, rank, context);
		uint64_t rank_after = rank_of(after, rank, context);
		if (min_u64(rank_before, rank_after) == RUN_BARRED) {
			site->count = 0;
			return;
		}
		struct run *run = rank_before < rank_after ? (first = before) : (last = after);
		if (run->holds)
			site->runs[site->count++] = run;
	}
}
