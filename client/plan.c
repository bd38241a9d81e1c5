#include "plan.h"

#include <inttypes.h>
#include <stdlib.h>

static int compare_targets(const void *a, const void *b)
{
	uint64_t first = ((const struct target *)a)->start,
		 second = ((const struct target *)b)->start;
	return (first > second) - (first < second);
}

static bool add_range(struct plan *plan, const struct stoker_range *range, uint64_t object_size,
                      struct failure *failure)
{
	if (range->reserved)
		return failure_set(failure, STOKER_INVALID, "a range's reserved field is not 0");
	if (range->offset > object_size || range->size > object_size - range->offset)
		return failure_set(failure, STOKER_OUT_OF_RANGE,
		                   "%" PRIu64 " bytes at %" PRIu64 " run past its end, at %" PRIu64,
		                   range->size, range->offset, object_size);
	if (range->size)
		plan->targets[plan->target_count++] = (struct target){
			range->offset, range->offset + range->size, range->memory, range->place};
	plan->bytes += range->size;
	return true;
}

static size_t count_neighbours(const struct target *targets, size_t count, uint64_t *size)
{
	size_t found = 0;
	for (*size = 0; found < count && targets[found].place == targets->place &&
	                (uintptr_t)targets[found].memory == (uintptr_t)targets->memory + *size;
	     found++)
		*size += targets[found].end - targets[found].start;
	return found;
}

/* A slice of columns is thousands of targets that fill one tensor, and goes over the bus as one. */
static bool find_memory(struct plan *plan, struct failure *failure)
{
	struct place_check check = {0};
	for (size_t first = 0, count; first < plan->target_count; first += count) {
		struct target *targets = &plan->targets[first];
		uint64_t size;
		count = count_neighbours(targets, plan->target_count - first, &size);
		struct device_memory run;
		struct failure fault;
		bool whole =
			place_find(&check, targets->memory, size, targets->place, &run, &fault);
		if (!whole && fault.code != STOKER_INVALID) {
			*failure = fault;
			return false;
		}
		for (struct target *target = targets; target < targets + count; target++) {
			if (!whole &&
			    !place_find(&check, target->memory, target->end - target->start,
			                target->place, &run, failure))
				return false;
			target->run = run;
		}
	}
	return true;
}

bool plan_gather(struct plan *plan, const struct stoker_range *ranges, size_t count,
                 uint64_t object_size, struct failure *failure)
{
	*plan = (struct plan){0};
	if (count > place_pieces_max)
		return failure_set(failure, STOKER_INVALID, "a call takes at most %d ranges",
		                   place_pieces_max);
	if (!(plan->targets = calloc(count + 1, sizeof(*plan->targets))))
		return failure_no_memory(failure);
	for (size_t i = 0; i < count; i++)
		if (!add_range(plan, &ranges[i], object_size, failure))
			return false;
	qsort(plan->targets, plan->target_count, sizeof(*plan->targets), compare_targets);
	return find_memory(plan, failure);
}

static void add_target(struct plan *plan, const struct target *target, uint64_t span_size)
{
	for (uint64_t at = target->start, end; at < target->end; at = end) {
		uint64_t cell = align_down(at, span_size);
		end = cell + min_u64(target->end - cell, span_size);
		struct span *last = plan->span_count ? &plan->spans[plan->span_count - 1] : NULL;
		if (last && last->start >= cell && last->end <= at &&
		    at - last->end <= plan_gap_max) {
			last->end = end;
			last->count++;
		} else {
			plan->spans[plan->span_count++] = (struct span){at, end, target, 1};
		}
	}
}

bool plan_cut(struct plan *plan, uint64_t span_size, struct failure *failure)
{
	size_t most = 1;
	for (const struct target *at = plan->targets; at < plan->targets + plan->target_count; at++)
		most += (at->end - 1) / span_size - at->start / span_size + 1;
	if (!(plan->spans = calloc(most, sizeof(*plan->spans))))
		return failure_no_memory(failure);
	for (size_t i = 0; i < plan->target_count; i++)
		add_target(plan, &plan->targets[i], span_size);
	return true;
}

void plan_free(struct plan *plan)
{
	free(plan->targets);
	free(plan->spans);
}

struct span span_part(struct span span, uint64_t start, uint64_t end)
{
	for (; span.count && span.targets->end <= start; span.count--)
		span.targets++;
	size_t count = 0;
	while (start < end && count < span.count && span.targets[count].start < end)
		count++;
	if (!count)
		return (struct span){0};
	return (struct span){max_u64(start, span.targets->start),
	                     min_u64(end, span.targets[count - 1].end), span.targets, count};
}
