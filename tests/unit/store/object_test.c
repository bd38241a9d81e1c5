#include "store/fixture.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/internal.h"
#include "store/upkeep.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

static const uint64_t edge_sizes[] = {0,       1,     4095,    4096,      32768 - 200,
                                      65535,   65536, 65537,   960 * KIB, 960 * KIB + 1,
                                      MIB - 1, MIB,   MIB + 1, 2 * MIB,   5 * MIB + 4097};

static struct store_reader *open_reader(struct fixture *fixture, const char *key)
{
	struct store_reader *reader;
	assert_int_equal(
		store_reader_open(fixture->store, fixture_name(fixture, key), TEST_TICKET, &reader),
		0);
	return reader;
}

static enum status verify_range(struct fixture *fixture, const char *key, uint64_t offset,
                                struct content expected, uint64_t at)
{
	struct store_reader *reader = open_reader(fixture, key);
	enum status status = reader_verify(reader, offset, expected, at);
	store_reader_close(reader);
	return status;
}

static void every_size_and_range_reads_back_whether_or_not_its_size_was_known(void **state)
{
	struct fixture *fixture = *state;
	uint64_t seed = 1;
	for (size_t i = 0; i < 2 * COUNT_OF(edge_sizes); i++) {
		struct content content = {i + 1, edge_sizes[i / 2]};
		struct write_request request = {fixture_name(fixture, "key"),
		                                .size = i % 2 ? STORE_SIZE_UNKNOWN : content.size,
		                                .crc_kind = i % 3 ? CRC_32 : CRC_32C};
		struct object_info info;
		knob_set(KNOB_IO_BYTES, 64 * KIB << random_below(&seed, 5));
		assert_int_equal(
			fixture_write(fixture, request, content, (struct condition){0}, &info), 0);
		for (int round = 0; round < 20; round++) { /* later rounds mix RAM and drives */
			uint64_t offset = random_below(&seed, content.size + 1);
			uint64_t size = random_below(&seed, content.size - offset + 1) >> round % 8;
			assert_int_equal(verify_range(fixture, "key", offset,
			                              (struct content){i + 1, size}, offset),
			                 0);
		}
		assert_int_equal(fixture_verify(fixture, "key", content), STATUS_OK);
	}
	assert_int_equal(fixture_delete(fixture, "key"), STATUS_OK);
	fixture_expect_nothing_stored(fixture);
}

static enum status refuse(const struct object_info *current, const void *argument)
{
	(void)argument;
	return current ? STATUS_CONDITION_FAILED : STATUS_OK;
}

static void a_refused_or_abandoned_write_leaves_the_old_object_and_no_file(void **state)
{
	struct fixture *fixture = *state;
	struct content old = {1, 1000};
	struct write_request request = {fixture_name(fixture, "key"), TEST_TICKET, 3 * MIB};
	struct object_info info;
	struct store_writer *writer;
	assert_int_equal(fixture_put(fixture, "key", old), STATUS_OK);
	assert_int_equal(fixture_write(fixture, request, (struct content){2, 3 * MIB},
	                               (struct condition){refuse}, &info),
	                 STATUS_CONDITION_FAILED);
	assert_int_equal(store_writer_open(fixture->store, &request, &writer), STATUS_OK);
	assert_int_equal(store_writer_commit(writer, &(struct write_commit){0}, &info),
	                 STATUS_INVALID);
	store_writer_close(writer);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_count_files(fixture, "blobs").blobs, 0);
	assert_int_equal(fixture_verify(fixture, "key", old), STATUS_OK);
}

static void a_reader_outlives_the_delete_of_its_object(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {1, 3 * MIB};
	assert_int_equal(fixture_put(fixture, "key", content), STATUS_OK);
	struct store_reader *reader = open_reader(fixture, "key");
	assert_int_equal(fixture_delete(fixture, "key"), STATUS_OK);
	fixture_run_upkeep(fixture);
	assert_int_equal(reader_verify(reader, 0, content, 0), STATUS_OK);
	store_reader_close(reader);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_count_files(fixture, "blobs").blobs, 0);
}

static void a_reader_follows_its_blob_when_compaction_moves_it(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {1, 200000};
	struct store_chunk chunk;
	char last;
	assert_int_equal(fixture_put(fixture, "key", content), STATUS_OK);
	fixture_reopen(fixture); /* seals the pack, which is mostly empty */
	knob_set(KNOB_IO_BYTES, 64 * KIB);
	knob_set(KNOB_READ_DEPTH, 1);
	struct store_reader *reader = open_reader(fixture, "key");
	store_reader_select(reader, 0, content.size);
	assert_int_equal(store_reader_next(reader, &chunk), STATUS_OK);

	uint64_t compacted = telemetry_counter(COUNTER_COMPACTED_BYTES);
	fixture_run_upkeep(fixture);
	assert_true(telemetry_counter(COUNTER_COMPACTED_BYTES) - compacted > content.size);
	for (int i = 0; i < 3; i++)
		assert_int_equal(store_reader_next(reader, &chunk), STATUS_OK);
	content_fill(1, content.size - 1, &last, 1);
	assert_int_equal(chunk.size, content.size % block_size);
	assert_int_equal(((char *)chunk.pieces[0].iov_base)[chunk.size - 1], last);
	store_reader_close(reader);
}

static void completing_and_copying_move_no_data_and_keep_shared_blobs(void **state)
{
	struct fixture *fixture = *state;
	struct content source = {7, 6 * MIB}, tail = {8, 1234};
	struct upload_info upload = {.checksum_kind = CHECKSUM_CRC32C};
	struct part_choice parts[] = {{2}, {9}};
	struct object_name name = fixture_name(fixture, "joined");
	assert_int_equal(fixture_put(fixture, "source", source), STATUS_OK);
	assert_int_equal(store_upload_create(fixture->store, name, &upload), STATUS_OK);
	assert_int_equal(fixture_put_part(fixture, "joined", upload.id, tail, &parts[1]),
	                 STATUS_OK);

	uint64_t moved = telemetry_counter(COUNTER_TRAINING_BYTES);
	struct part_copy copy = {name, upload.id, 2, open_reader(fixture, "source"), 777, 5 * MIB};
	struct part_info part;
	struct object_info info;
	assert_int_equal(store_upload_copy_part(fixture->store, &copy, &part), STATUS_OK);
	store_reader_close(copy.source);
	memcpy(parts[0].etag, part.etag.bytes, etag_size);
	for (int again = 0; again < 2; again++)
		assert_int_equal(
			store_upload_complete(fixture->store,
		                              &(struct completion){name, upload.id, parts, 2,
		                                                   .ticket = TEST_TICKET},
		                              &info),
			0);
	assert_int_equal(info.size, 5 * MIB + tail.size);
	assert_int_equal(fixture_copy(fixture, "joined", "copy", false), STATUS_OK);
	assert_int_equal(telemetry_counter(COUNTER_TRAINING_BYTES) - moved,
	                 4096); /* the list of parts */

	assert_int_equal(fixture_delete(fixture, "source"), STATUS_OK);
	assert_int_equal(fixture_delete(fixture, "joined"), STATUS_OK);
	fixture_run_upkeep(fixture);
	assert_int_equal(verify_range(fixture, "copy", 0, (struct content){7, 5 * MIB}, 777),
	                 STATUS_OK);
	assert_int_equal(verify_range(fixture, "copy", 5 * MIB, tail, 0), STATUS_OK);
	assert_int_equal(fixture_delete(fixture, "copy"), STATUS_OK);
	fixture_expect_nothing_stored(fixture);
}

static void a_range_is_found_in_any_of_many_parts(void **state)
{
	enum {
		part_count = 3000
	}; /* more than one slice of garbage */
	static struct part_choice parts[part_count];
	struct fixture *fixture = *state;
	struct upload_info upload = {0};
	struct object_name name = fixture_name(fixture, "huge");
	assert_int_equal(fixture_put(fixture, "source", (struct content){1, 5 * MIB + part_count}),
	                 0);
	assert_int_equal(store_upload_create(fixture->store, name, &upload), STATUS_OK);
	struct store_reader *source = open_reader(fixture, "source");
	for (uint32_t i = 0; i < part_count; i++) {
		struct part_copy copy = {name, upload.id, 3 * i + 1, source, i, 5 * MIB};
		struct part_info part;
		assert_int_equal(store_upload_copy_part(fixture->store, &copy, &part), STATUS_OK);
		parts[i].number = part.number;
		memcpy(parts[i].etag, part.etag.bytes, etag_size);
	}
	store_reader_close(source);
	struct object_info info;
	assert_int_equal(store_upload_complete(
				 fixture->store,
				 &(struct completion){name, upload.id, parts, part_count}, &info),
	                 0);
	for (uint64_t i = 0; i < part_count; i += 1 + i / 3)
		assert_int_equal(
			verify_range(fixture, "huge", i * 5 * MIB, (struct content){1, 100}, i), 0);
	assert_int_equal(fixture_delete(fixture, "source") | fixture_delete(fixture, "huge"), 0);
	fixture_expect_nothing_stored(fixture);
}

static void a_flipped_byte_spoils_its_block_and_no_other_even_after_compaction(void **state)
{
	struct fixture *fixture = *state;
	struct content small = {1, 3 * (uint64_t)block_size}, large = {2, MIB};
	assert_int_equal(
		fixture_put(fixture, "small", small) | fixture_put(fixture, "large", large), 0);
	flip_byte(fixture_count_files(fixture, "packs").last_path, pack_head_size + block_size);
	flip_byte(fixture_count_files(fixture, "blobs").last_path, 2 * block_size - 1);
	for (int round = 0; round < 2; round++) {
		assert_int_equal(fixture_verify(fixture, "small", small), STATUS_DAMAGED);
		assert_int_equal(fixture_verify(fixture, "large", large), STATUS_DAMAGED);
		assert_int_equal(verify_range(fixture, "small", block_size + 9,
		                              (struct content){1, 1}, block_size + 9),
		                 STATUS_DAMAGED);
		assert_int_equal(
			verify_range(fixture, "small", 0, (struct content){1, block_size}, 0), 0);
		assert_int_equal(
			verify_range(fixture, "large", 0, (struct content){2, block_size}, 0), 0);
		fixture_reopen(fixture);
		fixture_run_upkeep(fixture);
	}
}

static void a_pack_whose_live_record_cannot_be_found_is_kept(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(fixture_put(fixture, "key", (struct content){1, 100}), STATUS_OK);
	flip_byte(fixture_count_files(fixture, "packs").last_path, 5);
	fixture_reopen(fixture);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_verify(fixture, "key", (struct content){1, 100}), STATUS_OK);
	assert_int_equal(fixture_delete(fixture, "key"), STATUS_OK);
	fixture_expect_nothing_stored(fixture);
}

static void the_disk_limit_holds_across_a_restart_and_yields_to_a_delete(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {1, 8 * MIB};
	char key[16];
	int stored = 0;
	fixture->options.disk_bytes = 192 * MIB;
	fixture_reopen(fixture);
	fixture_run_upkeep(fixture);
	do
		snprintf(key, sizeof(key), "%d", stored++);
	while (!fixture_put(fixture, key, content) && stored < 30);
	assert_in_range(stored, 15, 19);
	fixture_reopen(fixture);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_put(fixture, key, content), STATUS_NO_SPACE);
	assert_int_equal(fixture_delete(fixture, "0"), STATUS_OK);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_put(fixture, key, content), STATUS_OK);
}

static void files_that_were_dead_at_a_restart_are_refunded_only_once(void **state)
{
	struct fixture *fixture = *state;
	fixture->options.disk_bytes = 192 * MIB;
	fixture_reopen(fixture);
	assert_int_equal(fixture_put(fixture, "dead", (struct content){1, 70 * MIB}), STATUS_OK);
	assert_int_equal(fixture_put(fixture, "kept", (struct content){1, 70 * MIB}), STATUS_OK);
	assert_int_equal(fixture_delete(fixture, "dead"), STATUS_OK);
	upkeep_collect_garbage(&(struct upkeep){fixture->store});
	fixture_reopen(fixture);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_put(fixture, "over", (struct content){1, 70 * MIB}),
	                 STATUS_NO_SPACE);
}

/* On this one thread, any wait for a buffer would never end. */
static void stalled_readers_leave_buffers_for_others(void **state)
{
	struct fixture *fixture = *state;
	struct store_reader *stalled[48];
	struct store_chunk chunk;
	assert_int_equal(fixture_put(fixture, "key", (struct content){1, COUNT_OF(stalled) * MIB}),
	                 STATUS_OK);
	alarm(60);
	for (size_t i = 0; i < COUNT_OF(stalled); i++) {
		stalled[i] = open_reader(fixture, "key");
		store_reader_select(stalled[i], i * MIB, (COUNT_OF(stalled) - i) * MIB);
		assert_int_equal(store_reader_next(stalled[i], &chunk), STATUS_OK);
	}
	for (uint64_t size = 1; size < 4 * MIB; size *= 30)
		assert_int_equal(
			fixture_put(fixture, "other", (struct content){2, size}) |
				fixture_verify(fixture, "other", (struct content){2, size}),
			0);
	alarm(0);
	for (size_t i = 0; i < COUNT_OF(stalled); i++)
		store_reader_close(stalled[i]);
}

static void an_abandoned_file_on_a_faulty_drive_goes_once_the_drive_recovers(void **state)
{
	struct fixture *fixture = *state;
	struct write_request request = {fixture_name(fixture, "key"), TEST_TICKET, 3 * MIB};
	struct store_writer *writer;
	assert_int_equal(store_writer_open(fixture->store, &request, &writer), STATUS_OK);
	store_writer_close(writer);
	for (int faulty = 1; faulty >= 0; faulty--) {
		for (size_t i = 0; i < 2; i++)
			fixture->store->drives[i].drive->last_fault_ms =
				faulty ? clock_steady_ms() : 0;
		fixture_run_upkeep(fixture);
		assert_int_equal(fixture_count_files(fixture, "blobs").blobs, faulty);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(every_size_and_range_reads_back_whether_or_not_its_size_was_known),
		FIXTURE_TEST(a_refused_or_abandoned_write_leaves_the_old_object_and_no_file),
		FIXTURE_TEST(files_that_were_dead_at_a_restart_are_refunded_only_once),
		FIXTURE_TEST(stalled_readers_leave_buffers_for_others),
		FIXTURE_TEST(an_abandoned_file_on_a_faulty_drive_goes_once_the_drive_recovers),
		FIXTURE_TEST(a_reader_outlives_the_delete_of_its_object),
		FIXTURE_TEST(a_reader_follows_its_blob_when_compaction_moves_it),
		FIXTURE_TEST(completing_and_copying_move_no_data_and_keep_shared_blobs),
		FIXTURE_TEST(a_range_is_found_in_any_of_many_parts),
		FIXTURE_TEST(a_flipped_byte_spoils_its_block_and_no_other_even_after_compaction),
		FIXTURE_TEST(a_pack_whose_live_record_cannot_be_found_is_kept),
		FIXTURE_TEST(the_disk_limit_holds_across_a_restart_and_yields_to_a_delete),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
