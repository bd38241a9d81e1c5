/* The few macros that every file may use. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Marks a function that may suspend its fiber. Never call one inside a lock, an index transaction
 * or a library's callback. On a thread that runs no fibers it blocks instead.
 */
#define yields

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index, first_argument)                                                  \
	__attribute__((format(printf, format_index, first_argument)))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* The difference, or 0. */
static inline uint64_t less_u64(uint64_t total, uint64_t amount)
{
	return total - min_u64(total, amount);
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* `alignment` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

/*
 * The heap holds only small, bounded things: data lives in the buffer pool. So these end the
 * process when it is exhausted, which loses nothing that was acknowledged.
 */
void *must_calloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *must_realloc(void *memory, size_t size) __attribute__((returns_nonnull));
void *must_allocate_aligned(size_t alignment, size_t size) __attribute__((returns_nonnull));

/* Fills `out` from the kernel's random source. */
void random_bytes(void *out, size_t size);

/* Spreads the bits of an id, for hash tables. */
static inline uint64_t mix_u64(uint64_t value)
{
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}
