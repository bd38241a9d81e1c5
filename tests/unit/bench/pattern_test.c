#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench/pattern.h"

enum {
	whole_size = 3 * 4096 + 100
};

static uint8_t whole[whole_size], piece[whole_size];

static void any_range_is_a_slice_of_the_whole(void **state)
{
	(void)state;
	pattern_fill((struct pattern){1, 2}, whole, whole_size);
	for (uint64_t turn = 0; turn < 2000; turn++) {
		size_t offset = mix_u64(turn) % whole_size;
		size_t size = mix_u64(~turn) % (whole_size - offset + 1);
		struct pattern pattern = {1, 2, offset};
		pattern_fill(pattern, piece, size);
		assert_memory_equal(piece, whole + offset, size);
		assert_int_equal(pattern_match(pattern, whole + offset, size), size);
	}
}

static void every_flipped_byte_is_found_at_its_place(void **state)
{
	(void)state;
	struct pattern pattern = {1, 2, 4091};
	size_t size = 4200;
	pattern_fill(pattern, whole, size);
	for (size_t i = 0; i < size; i++) {
		whole[i] ^= 1 << i % 8;
		assert_int_equal(pattern_match(pattern, whole, size), i);
		whole[i] ^= 1 << i % 8;
	}
}

static void bytes_of_another_run_object_or_place_do_not_pass(void **state)
{
	(void)state;
	const struct pattern others[] = {{2, 2},       {1, 3},          {2, 1},      {1, 2, 8},
	                                 {1, 2, 4096}, {1, 2, 4 * GIB}, {1, 1, 4096}};
	pattern_fill((struct pattern){1, 2}, whole, whole_size);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		assert_true(pattern_match(others[i], whole, whole_size) < 4);
}

static void checksum_is_that_of_the_bytes(void **state)
{
	(void)state;
	static uint8_t bytes[50001];
	struct pattern pattern = {1, 2, 3};
	pattern_fill(pattern, bytes, sizeof(bytes));
	struct checksum expected = checksum_of(CHECKSUM_SHA256, bytes, sizeof(bytes));
	struct checksum taken = pattern_checksum(pattern, sizeof(bytes), CHECKSUM_SHA256);
	assert_true(checksum_equal(&taken, &expected));
}

static void sink_refuses_bytes_past_the_end(void **state)
{
	(void)state;
	struct pattern_check check = {{1, 2}, 100};
	struct s3client_sink sink = pattern_sink(&check);
	pattern_fill(check.pattern, whole, 101);
	assert_true(sink.write(sink.context, 0, whole, 60));
	assert_false(sink.write(sink.context, 60, whole + 60, 41));
	assert_true(check.differs);
	assert_int_equal(check.matched, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_range_is_a_slice_of_the_whole),
		cmocka_unit_test(every_flipped_byte_is_found_at_its_place),
		cmocka_unit_test(bytes_of_another_run_object_or_place_do_not_pass),
		cmocka_unit_test(checksum_is_that_of_the_bytes),
		cmocka_unit_test(sink_refuses_bytes_past_the_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
