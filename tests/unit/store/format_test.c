/* The layouts of docs/format.md. Stored data must open in every later release. */
#include "store/checkpoint_rows.h"
#include "store/fixture.h"

#include "codec/encoding.h"
#include "store/chunk_rows.h"
#include "store/tier_rows.h"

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
	EXPECT_RECORD(blob, blob_record,
	              "01 0000000000000001 80 00000002 00000002 01 10 01 02 0004 0000000000000003 "
	              "00000005 00000006 63726321",
	              1, 2, CRC_32, 16, {{3, 4, FILE_PACK}, 5, 6}, STR("crc!"), STR(""), true);
	EXPECT_RECORD(blob, blob_record,
	              "01 0000000000000001 01 00010002 00000109 01 10 01 01 0004 0000000000000003 "
	              "00000000 00000006 63726331 63726332 00000100 00000109",
	              1, 0x10002, CRC_32, 16, {{3, 4, FILE_BLOB}, 0, 6}, STR("crc1crc2"),
	              STR("\0\0\1\0\0\0\1\11"));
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

#define EMPTY_OBJECT                                                                               \
	"01 0000000000000001 0000000000000000 0000000000000000 0000" ID "0002 00 0000 0000"

static void a_tier_mark_follows_its_object_and_refuses_unknown_flags(void **state)
{
	(void)state;
	struct object_record object = {1, {.etag = etag}};
	EXPECT_RECORD(object, object_record, EMPTY_OBJECT "01", 1, object.info, {.pinned = true});
	EXPECT_RECORD(object, object_record,
	              EMPTY_OBJECT "02 0000000000000002 0000000000000003 0156", 1, object.info,
	              {.clean = true, .epoch = 2, .sequence = 3, .version = STR("V")});
	object.mark = (struct tier_mark){
		.pinned = true, .clean = true, .fetched = true, .epoch = 2, .version = STR("V")};
	EXPECT_RECORD(stub, stub,
	              EMPTY_OBJECT "07 0000000000000002 0000000000000000 0156 0000000000000004", 4,
	              object);

	struct text bytes = {0};
	object_encode(&bytes, &object);
	char *flags = &bytes.data[bytes.size - (1 + 8 + 8 + 2)];
	for (unsigned value = 0; value <= UINT8_MAX; value++) {
		*flags = (char)value;
		assert_int_equal(!object_decode(text_str(&bytes), &object), value < 8 && value & 2);
		assert_int_equal(
			!object_decode(str_head(text_str(&bytes), (size_t)(flags + 1 - bytes.data)),
		                       &object),
			value == 1);
	}
	text_free(&bytes);
}

static void tier_records_keep_their_layout(void **state)
{
	(void)state;
	EXPECT_RECORD(backlog, backlog,
	              "01 0000000000000001 03 0000000000000002 0000000000000003 0000000000000004 "
	              "0000000000000005",
	              1, REWORK_KEEP_ALL, 2, 3, 4, 5);
	EXPECT_RECORD(pending, pending,
	              "01 01 0000000000000002 0000000000000003 0000000000000004 0000000000000005",
	              true, 2, 3, 4, 5);
	EXPECT_RECORD(leftover, leftover, "01 00014b 000154", STR("K"), STR("T"));
	struct text bytes = {0};
	queue_entry_encode(&bytes, STR("K"));
	expect_bytes(text_str(&bytes), "01 00014b");
	piece_encode(&bytes, &(struct piece){1, 2, 3, 4});
	expect_bytes(text_str(&bytes), "01 0000000000000001 0000000000000003 0000000000000004");
	resident_encode(&bytes, &(struct resident){true, 1, 2, STR("K"), 3, 4, 5});
	expect_bytes(
		text_str(&bytes),
		"01 0000000000000002 00014b 0000000000000003 0000000000000004 0000000000000005");
	text_free(&bytes);
	assert_true(REWORK_NONE == 0 && REWORK_DROP_CLEAN == 1 && REWORK_KEEP_WRITTEN == 2);
}

static void tier_rows_keep_their_keys(void **state)
{
	(void)state;
	expect_bytes(TIER_ROW(tier_key_of(TIER_ROW_BACKLOG, 1)), "42 0000000000000001");
	expect_bytes(TIER_ROW(tier_key_of(TIER_ROW_DROPPED, 1)), "58 0000000000000001");
	expect_bytes(TIER_ROW(key_of_resident(true, 1)), "46 fffffffffffffffe");
	expect_bytes(TIER_ROW(key_of_resident(false, 1)), "57 0000000000000001");
	expect_bytes(TIER_ROW(tier_key_of_pair(TIER_ROW_PIECE, 1, 2)),
	             "50 0000000000000001 0000000000000002");
	expect_bytes(TIER_ROW(tier_key_of_pair(TIER_ROW_QUEUE, 1, 2)),
	             "51 0000000000000001 0000000000000002");
	expect_bytes(TIER_ROW(tier_key_of_pair(TIER_ROW_LEFTOVER, 1, 2)),
	             "55 0000000000000001 0000000000000002");
	assert_int_equal(TABLE_TIER, 11);
	assert_int_equal(pending_space(&(struct bucket){.id = 10}), 12);
	assert_int_equal(stubs_space(&(struct bucket){.id = 10}), 13);
}

static void shrink_rows_keep_their_keys_and_layout(void **state)
{
	(void)state;
	EXPECT_RECORD(shrink_state, shrink_state, "01 03 02 0142 00014b", SHRINK_ALL,
	              SHRINK_COMPRESS, STR("B"), STR("K"));
	EXPECT_RECORD(shrink_entry, shrink_entry, "01 01 0000000000000002 0000000000000003",
	              SHRINK_DEDUP, 2, 3);
	struct text extents = {0}, bytes = {0};
	shrink_name_encode(&bytes, STR("K"));
	expect_bytes(text_str(&bytes), "01 00014b");
	extent_append(&extents, (struct extent){7, 8, 9});
	chunk_encode(&bytes, text_str(&extents));
	expect_bytes(text_str(&bytes), "01 0000000000000007 00000008 00000009");
	text_free(&extents);
	text_free(&bytes);

	const uint8_t hash[chunk_hash_size] = {0, 1, 2,  3,  4,  5,  6,  7,
	                                       8, 9, 10, 11, 12, 13, 14, 15};
	expect_bytes(SHRINK_HASH_ROW(SHRINK_ROW_CHUNK_IN_BLOB, hash, 1, 2),
	             "52 0000000000000001 0000000000000002" ID "0000000000000000 0000000000000000");
	const char kinds[] = {SHRINK_ROW_CHUNK,
	                      SHRINK_ROW_HOLDER,
	                      SHRINK_ROW_KEY,
	                      SHRINK_ROW_QUEUE,
	                      SHRINK_ROW_STATE,
	                      SHRINK_ROW_THINNED,
	                      0};
	assert_string_equal(kinds, "CHKQST");
	assert_int_equal(TABLE_SHRINK, 12);
}

static void recipes_and_gathered_blobs_have_their_own_flags(void **state)
{
	(void)state;
	static char trailer[trailer_size];
	for (unsigned recipe = 0; recipe < 2; recipe++) {
		struct descriptor descriptor = {.crc_kind = CRC_32C,
		                                .block_shift = 16,
		                                .recipe = recipe,
		                                .gathered = !recipe};
		trailer_frame(trailer, &descriptor);
		expect_bytes((struct str){trailer + 5, 1}, recipe ? "40" : "80");
		struct descriptor decoded = {0};
		assert_true(descriptor_decode((struct str){trailer, trailer_size}, &decoded));
		assert_true(decoded.recipe == recipe && decoded.gathered == !recipe);
	}
}

static void checkpoint_records_keep_their_layout(void **state)
{
	(void)state;
	EXPECT_RECORD(
		checkpoint, checkpoint_record,
		"01 03 04 0141 0000000000000001 0000000000000002 0000000000000003 "
		"0000000000000004 0000000000000005 0000000000000006 0000000000000007 00000008",
		CHECKPOINT_COMPLETE, MARKER_ORBAX,
		CHECKPOINT_PINNED | CHECKPOINT_KEPT | CHECKPOINT_REPLACED, 1, 2, 3, 4, 5, 6, 7, 8);
	EXPECT_RECORD(checkpoint_file, checkpoint_file, "01 01 0000000000000002", 2, true);
	EXPECT_RECORD(pending, pending,
	              "01 02 0000000000000002 0000000000000003 0000000000000004 0000000000000005",
	              false, 2, 3, 4, 5, true);
	assert_int_equal(checkpoints_space(&(struct bucket){.id = 10}), 14);
	assert_int_equal(checkpoint_files_space(&(struct bucket){.id = 10}), 15);
}

static void a_descriptor_of_a_cached_copy_has_its_own_flag(void **state)
{
	(void)state;
	static char trailer[trailer_size];
	struct descriptor descriptor = {.cached = true,
	                                .crc_kind = CRC_32C,
	                                .block_shift = 16,
	                                .bucket = STR("B"),
	                                .key = STR("K")};
	trailer_frame(trailer, &descriptor);
	expect_bytes((struct str){trailer, 6}, "53544b42 01 04");
	descriptor.cached = false;
	assert_true(descriptor_decode((struct str){trailer, trailer_size}, &descriptor));
	assert_true(descriptor.cached && !descriptor.last && !descriptor.conditional);
}

static void a_compressed_blobs_descriptor_lists_its_frames(void **state)
{
	(void)state;
	static char trailer[compressed_trailer_size];
	struct descriptor descriptor = {store,
	                                1,
	                                .size = 0x10002,
	                                .crc_kind = CRC_32C,
	                                .block_shift = 16,
	                                .bucket = STR("B"),
	                                .key = STR("K"),
	                                .block_checksums = STR("crc1crc2"),
	                                .frame_ends = STR("\0\0\1\0\0\0\1\11")};
	trailer_frame(trailer, &descriptor);
	expect_bytes((struct str){trailer, 99},
	             "53544b42 01 00" ID
	             "0000000000000001 0000000000000000 0000000000000000 0000000000000000 0000 "
	             "0000000000000000 01 00010002 00000109 02 10 0142 00014b 00 0000 "
	             "63726331 63726332 00000100 00000109");
	assert_int_equal(descriptor_file_size(&descriptor), 4096 + 12288);
	assert_true(descriptor_decode((struct str){trailer, sizeof(trailer)}, &descriptor));

	/* Out of order, an empty frame, one too large for a block, and no gain. */
	const struct str unsound[] = {STR("\0\0\1\11\0\0\1\0"), STR("\0\0\0\0\0\0\1\0"),
	                              STR("\0\1\0\11\0\1\0\12"), STR("\0\1\0\0\0\2\0\0")};
	for (size_t i = 0; i < COUNT_OF(unsound); i++) {
		struct wire in = {unsound[i]};
		frame_ends_take(&in, CODEC_TENSOR, 2 * block_size, block_shift);
		assert_true(in.failed);
	}
}

static void a_packed_record_keeps_its_layout_and_notices_any_flipped_bit(void **state)
{
	(void)state;
	static char record[2 * disk_alignment] = "................abc";
	struct descriptor descriptor = {store, 1,        2,        3,           4,        5,
	                                6,     true,     true,     false,       3,        CRC_32C,
	                                16,    STR("B"), STR("K"), STR("crc!"), STR("E"), STR("H")};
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
		cmocka_unit_test(a_tier_mark_follows_its_object_and_refuses_unknown_flags),
		cmocka_unit_test(tier_records_keep_their_layout),
		cmocka_unit_test(tier_rows_keep_their_keys),
		cmocka_unit_test(shrink_rows_keep_their_keys_and_layout),
		cmocka_unit_test(recipes_and_gathered_blobs_have_their_own_flags),
		cmocka_unit_test(checkpoint_records_keep_their_layout),
		cmocka_unit_test(a_descriptor_of_a_cached_copy_has_its_own_flag),
		cmocka_unit_test(a_compressed_blobs_descriptor_lists_its_frames),
		cmocka_unit_test(a_packed_record_keeps_its_layout_and_notices_any_flipped_bit),
		cmocka_unit_test(a_label_keeps_its_text_and_tells_damage_from_a_later_format),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
