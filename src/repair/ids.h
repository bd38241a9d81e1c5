/* A multiset of ids at 8 bytes each: filled, sorted once, then searched. A zeroed one is empty. */
#pragma once

#include "base/base.h"

struct ids {
	uint64_t *items;
	size_t count, capacity;
};

void ids_add(struct ids *ids, uint64_t id);
void ids_sort(struct ids *ids);

/* The position of the first that is not below `id`. */
size_t ids_find(const struct ids *ids, uint64_t id);
size_t ids_count(const struct ids *ids, uint64_t id);
void ids_free(struct ids *ids);
