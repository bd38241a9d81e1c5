/* Assertions and fixtures that the door's unit tests share. */
#pragma once

#include "base/arena.h"
#include "unit.h"

#define assert_str(got, wanted)                                                                    \
	do {                                                                                       \
		struct str got_ = (got), wanted_ = str_from(wanted);                               \
		if (!str_equal(got_, wanted_))                                                     \
			fail_msg("got \"%.*s\", wanted \"%.*s\"", STR_ARG(got_),                   \
			         STR_ARG(wanted_));                                                \
	} while (0)

/* The state of such a test is an arena. */
#define arena_test(test) cmocka_unit_test_setup_teardown(test, open_arena, close_arena)

static inline int open_arena(void **state)
{
	static struct arena arena;
	*state = &arena;
	return 0;
}

static inline int close_arena(void **state)
{
	arena_clear(*state);
	return 0;
}

/* A copy of `sample` with a few bytes changed and perhaps its end cut off. */
static inline struct str mangled(struct str sample, uint64_t *seed, struct arena *arena)
{
	char *copy = (char *)arena_copy(arena, sample).data;
	for (uint64_t changes = random_below(seed, 4); changes; changes--)
		copy[random_below(seed, sample.size)] =
			sample.data[random_below(seed, sample.size)];
	return (struct str){copy,
	                    random_below(seed, 4) ? sample.size : random_below(seed, sample.size)};
}
