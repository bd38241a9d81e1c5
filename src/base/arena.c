#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	chunk_size = 4096 - 64
};

struct arena_chunk {
	struct arena_chunk *next;
	size_t size, used;
	alignas(max_align_t) char data[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
	size = align_up(size, alignof(max_align_t));
	struct arena_chunk *chunk = arena->chunks;
	if (!chunk || chunk->size - chunk->used < size) {
		size_t room = max_u64(size, chunk_size);
		/* A large allocation goes behind the current chunk, whose room stays in use. */
		struct arena_chunk **link =
			chunk && size > chunk_size / 4 ? &chunk->next : &arena->chunks;
		if (link != &arena->chunks)
			room = size;
		chunk = must_realloc(NULL, sizeof(*chunk) + room);
		*chunk = (struct arena_chunk){.next = *link, .size = room};
		*link = chunk;
	}
	chunk->used += size;
	return chunk->data + chunk->used - size;
}

struct str arena_copy(struct arena *arena, struct str string)
{
	if (!string.data)
		return STR_NONE;
	char *copy = arena_allocate(arena, string.size + 1);
	memcpy(copy, string.data, string.size);
	copy[string.size] = 0;
	return (struct str){copy, string.size};
}

struct str arena_printf(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int size = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	assert(size >= 0);

	char *data = arena_allocate(arena, (size_t)size + 1);
	va_start(arguments, format);
	vsnprintf(data, (size_t)size + 1, format, arguments);
	va_end(arguments);
	return (struct str){data, (size_t)size};
}

void arena_clear(struct arena *arena)
{
	while (arena->chunks) {
		struct arena_chunk *chunk = arena->chunks;
		arena->chunks = chunk->next;
		free(chunk);
	}
}
