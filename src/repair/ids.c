#include "repair/ids.h"

#include <stdlib.h>

void ids_add(struct ids *ids, uint64_t id)
{
	if (ids->count == ids->capacity) {
		ids->capacity = max_u64(64, 2 * ids->capacity);
		ids->items = must_realloc(ids->items, ids->capacity * sizeof(id));
	}
	ids->items[ids->count++] = id;
}

static int compare(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
	return (first > second) - (first < second);
}

void ids_sort(struct ids *ids)
{
	if (ids->count)
		qsort(ids->items, ids->count, sizeof(*ids->items), compare);
}

size_t ids_find(const struct ids *ids, uint64_t id)
{
	size_t low = 0, high = ids->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ids->items[middle] < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t ids_count(const struct ids *ids, uint64_t id)
{
	return (id == UINT64_MAX ? ids->count : ids_find(ids, id + 1)) - ids_find(ids, id);
}

void ids_free(struct ids *ids)
{
	free(ids->items);
	*ids = (struct ids){0};
}
