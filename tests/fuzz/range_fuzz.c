/* Ranges: none reaches past its object, and the strict parser agrees with the lenient one. */
#include <inttypes.h>

#include "fuzz.h"
#include "s3/range.h"

static bool are_equal(struct s3_range a, struct s3_range b)
{
	return a.offset == b.offset && a.size == b.size;
}

static void check_against(struct str header, uint64_t size, struct arena *arena)
{
	struct s3_range range, exact;
	enum s3_range_result result = s3_range_parse(header, size, &range);
	if (!s3_range_parse_exact(header, size, &exact))
		assert(result == RANGE_SELECTED && are_equal(exact, range));
	if (result != RANGE_SELECTED) {
		assert(are_equal(range, (struct s3_range){0, size}));
		return;
	}
	assert(range.size && range.offset < size && range.size <= size - range.offset);
	struct str plain = arena_printf(arena, "bytes=%" PRIu64 "-%" PRIu64, range.offset,
	                                range.offset + range.size - 1);
	assert(!s3_range_parse_exact(plain, size, &exact) && are_equal(exact, range));
}

void fuzz_one(struct str input, struct arena *arena)
{
	static const uint64_t sizes[] = {0, 1, 100, 4 * GIB, INT64_MAX, UINT64_MAX};
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		check_against(input, sizes[i], arena);
}
