/* The layouts of docs/format.md. Stored data must open in every later release. */
#include "store/fixture.h"

#include "codec/encoding.h"
#include "store/records.h"

#define ID "000102030405060708090a0b0c0d0e0f"

static const struct store_id store = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
static const struct etag etag = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 2};
static const struct checksum checksum = {CHECKSUM_CRC32C, true, {0xaa, 0xbb, 0xcc, 0xdd}};
static const struct attributes attributes = {STR_INIT("H"), STR_INIT("TT")};

/* Spaces in `expected` only set its fields apart. */
static void expect_bytes(struct str bytes, const char *expected)
{
	struct text found = {0}, wanted = {0};
	hex_append(&found, bytes.data, bytes.size);
	for (; *expected; expected++)
		if (*expected != ' ')
			text_append_char(&wanted, *expected);
	assert_string_equal(found.data, wanted.data);
	text_free(&found);
	text_free(&wanted);
}

/* Encodes, decodes and encodes again. */
#define EXPECT_RECORD(kind, type, expected, ...)                                                   \
	do {                                                                                       \
		struct text first = {0}, second = {0};                                             \
		struct type decoded = {0};                                                         \
		kind##_encode(&first, &(struct type){__VA_ARGS__});                                \
		expect_bytes(text_str(&first), expected);                                          \
		assert_int_equal(kind##_decode(text_str(&first), &decoded), STATUS_OK);            \
		kind##_encode(&second, &decoded);                                                  \
		expect_bytes(text_str(&second), expected);                                         \
		first.data[0] = 2;                                                                 \
		assert_int_equal(kind##_decode(text_str(&first), &decoded), STATUS_DAMAGED);       \
		text_free(&first);                                                                 \
		text_free(&second);                                                                \
	} while (0)

static void index_records_keep_their_layout_and_refuse_a_later_version(void **state)
{
	(void)state;
	struct text extents = {0};
	extent_append(&extents, (struct extent){7, 8, 9});
	EXPECT_RECORD(object, object_record,
	              "01 0000000000000001 0000000000000002 0000000000000003 0004" ID
	              "0002 82aabbccdd 000148 00025454",
	              1, {2, 3, etag, checksum, 4, attributes});
	EXPECT_RECORD(upload, upload_info,
	              "01 0000000000000001 0000000000000002 85 000148 00025454", 1, 2,
	              CHECKSUM_SHA256, true, attributes);
	EXPECT_RECORD(manifest, manifest_record,
	              "01 0000000000000001 0002 0000000000000007 00000008 00000009", 1, 2,
	              text_str(&extents));
	EXPECT_RECORD(part, part_record,
	              "01 0001 0000000000000002 0000000000000003 0000000000000004" ID
	              "0002 82aabbccdd 0000000000000007 00000008 00000009",
	              {1, 2, 3, 4, etag, checksum}, text_str(&extents));
	EXPECT_RECORD(blob, blob_record,
	              "01 0000000000000001 00 00000002 00000002 01 10 01 02 0004 0000000000000003 "
	              "00000005 00000006 63726321",
	              1, 2, CRC_32, 16, {{3, 4, FILE_PACK}, 5, 6}, STR("crc!"));
	EXPECT_RECORD(pack, pack_record,
	              "01 0001 0000000000000002 0000000000000003 0000000000000004", 1, 2, 3, 4);
	EXPECT_RECORD(bucket, bucket, "01 0000000000000001 0000000000000002 00000001 53", 1,
	              STR(""), 2, STR("S"));
	EXPECT_RECORD(usage, bucket_usage, "01 0000000000000001 0000000000000002", 1, 2);
	EXPECT_RECORD(store, store_record, "01" ID "0003 0000000000000004", store, 3, 4);
	expect_bytes(ROW(key_of_blob(1)), "0000000000000001 42");
	expect_bytes(ROW(key_of_manifest(1)), "0000000000000001 4d");
	expect_bytes(ROW(key_of_part(1, 258)), "0000000000000001 50 0102");
	text_free(&extents);
}

static void a_packed_record_keeps_its_layout_and_notices_any_flipped_bit(void **state)
{
	(void)state;
	static char record[2 * disk_alignment] = "................abc";
	struct descriptor descriptor = {store,    1,        2,           3,        4,       5,
	                                6,        true,     true,        3,        CRC_32C, 16,
	                                STR("B"), STR("K"), STR("crc!"), STR("E"), STR("H")};
	struct str bytes = {record, pack_record_frame(record, &descriptor)};
	expect_bytes(bytes,
	             "53544b50 00000070 00000003 20d825e2 616263 53544b42 01 03" ID
	             "0000000000000001 0000000000000002 0000000000000003 0000000000000004 0005 "
	             "0000000000000006 00 00000003 00000003 02 10 0142 00014b 0145 000148 63726321 "
	             "82507e99");
	for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
		bool is_data = bit / 8 >= pack_head_size && bit / 8 < pack_head_size + 3;
		record[bit / 8] = (char)(record[bit / 8] ^ 1 << bit % 8);
		assert_int_equal(pack_record_size(bytes, &store) &&
		                         pack_record_describe(bytes, &descriptor),
		                 is_data);
		record[bit / 8] = (char)(record[bit / 8] ^ 1 << bit % 8);
	}
}

static void a_label_keeps_its_text_and_tells_damage_from_a_later_format(void **state)
{
	(void)state;
	struct text text = {0};
	struct label label = {store, 2};
	label_encode(&label, &text);
	assert_string_equal(text.data, "stoker drive\nformat 1\nrequires none\nstore " ID
	                               "\nnumber 2\ncrc32c 5cd99114\n");
	assert_int_equal(label_decode(text_str(&text), &label), LABEL_VALID);
	text.data[strlen("stoker drive\nformat ")] = '3';
	assert_int_equal(label_decode(text_str(&text), &label), LABEL_DAMAGED);
	assert_int_equal(
		label_decode(STR("stoker drive\nformat 1\nrequires tiers\ncrc32c f288b6f8\n"),
	                     &label),
		LABEL_TOO_NEW);
	text_free(&text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(index_records_keep_their_layout_and_refuse_a_later_version),
		cmocka_unit_test(a_packed_record_keeps_its_layout_and_notices_any_flipped_bit),
		cmocka_unit_test(a_label_keeps_its_text_and_tells_damage_from_a_later_format),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
