/* Small allocations that end together. One fiber or thread owns an arena; a zeroed one is empty. */
#pragma once

#include "base/str.h"

struct arena {
	struct arena_chunk *chunks;
};

/* Aligned for any type, and not zeroed. */
void *arena_allocate(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* A copy followed by a zero byte. STR_NONE stays STR_NONE. */
struct str arena_copy(struct arena *arena, struct str string);
struct str arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Frees everything. The arena can be used again. */
void arena_clear(struct arena *arena);
