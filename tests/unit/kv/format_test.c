/* Pins the file that a clean stop leaves, as docs/format.md gives it. */
#include "codec/encoding.h"
#include "kv/records.h"
#include "unit.h"

static const struct store_id store = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}};

static struct text make_file(void)
{
	struct text parts = {0}, pieces = {0};
	saved_part_append(&parts, &(struct part_info){3, 0, 65537, .etag = {{0xbb}, 1}});
	saved_piece_append(&pieces, &(struct saved_piece){1, 8192, 65537, {0xc1, 0xc2}});
	struct object_info info = {65537,       7,
	                           {{0xaa}, 1}, {CHECKSUM_CRC32, true, {9, 8, 7, 6}},
	                           1,           {STR("h"), STR("t")}};
	struct saved_output output;
	saved_begin(&output, &store);
	saved_add(&output, &(struct saved_value){1, 2, 3, 4, 5, 6, STR("key"), info,
	                                         text_str(&parts), text_str(&pieces)});
	saved_end(&output);
	text_free(&parts);
	text_free(&pieces);
	return output.out;
}

static int64_t read_bytes(void *context, void *out, size_t size, uint64_t offset)
{
	struct str bytes = str_head(str_skip(*(struct str *)context, offset), min_u64(size, 50));
	memcpy(out, bytes.data, bytes.size);
	return (int64_t)bytes.size;
}

static enum status read_all(struct str file, const struct store_id *id)
{
	struct saved_input input = {read_bytes, &file};
	struct saved_value value;
	enum status status = saved_open(&input, id);
	while (!status && !(status = saved_next(&input, &value)))
		assert_true(str_equal(value.key, STR("key")));
	saved_close(&input);
	return status;
}

static void the_layout_is_as_documented(void **state)
{
	(void)state;
	struct text file = make_file(), hex = {0};
	hex_append(&hex, file.data, file.size);
	assert_string_equal(hex.data,
	                    "0000001a2282ec06"
	                    "53544f4b45524b560001"
	                    "0102030405060708090a0b0c0d0e0f10"
	                    "000000a9816086ae"
	                    "0000000000000001000000000000000200000000000000030000000000000004"
	                    "0000000000000005000000000000000600000000000100010000000000000007"
	                    "00036b6579aa0000000000000000000000000000000001"
	                    "010109080706000000016800000001740001"
	                    "00000026000300000000000000000000000000010001"
	                    "bb00000000000000000000000000000000010000"
	                    "0000001200010000000000002000000000c1000000c2"
	                    "000000005574fbce");
	text_free(&hex);
	text_free(&file);
}

static void only_a_whole_file_of_this_store_counts(void **state)
{
	(void)state;
	struct text file = make_file();
	assert_int_equal(read_all(text_str(&file), &store), STATUS_NOT_FOUND);
	assert_int_equal(read_all(text_str(&file), &(struct store_id){{0}}), STATUS_INVALID);
	for (size_t at = 0; at < file.size; at++) {
		assert_int_equal(read_all(str_head(text_str(&file), at), &store), STATUS_DAMAGED);
		file.data[at] ^= 0x10;
		assert_int_equal(read_all(text_str(&file), &store), STATUS_DAMAGED);
		file.data[at] ^= 0x10;
	}
	text_free(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_layout_is_as_documented),
		cmocka_unit_test(only_a_whole_file_of_this_store_counts),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
