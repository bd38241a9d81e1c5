#include "store/fixture.h"

#include "store/compress.h"
#include "store/stream.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

static const struct content large = {WEIGHTS | 1, 3 * MIB + 70001}, small = {WEIGHTS | 2, 300001};

static void put_compressed(struct fixture *fixture, const char *key, struct content content)
{
	assert_int_equal(fixture_put(fixture, key, content), STATUS_OK);
	assert_int_equal(fixture_compress(fixture, key), STATUS_OK);
	fixture_run_upkeep(fixture);
}

static struct store_reader *open_reader(struct fixture *fixture, const char *key)
{
	struct store_reader *reader;
	assert_int_equal(
		store_reader_open(fixture->store, fixture_name(fixture, key), TEST_TICKET, &reader),
		0);
	return reader;
}

static enum status verify_range(struct fixture *fixture, const char *key, uint64_t seed,
                                uint64_t offset, uint64_t size)
{
	struct store_reader *reader = open_reader(fixture, key);
	enum status status = reader_verify(reader, offset, (struct content){seed, size}, offset);
	store_reader_close(reader);
	return status;
}

static uint64_t drive_reads(void)
{
	return telemetry_counter(COUNTER_DRIVE_READ_BYTES);
}

static void weights_shrink_and_every_range_reads_the_same(void **state)
{
	struct fixture *fixture = *state;
	put_compressed(fixture, "large", large);
	assert_in_range(store_compression_saved_bytes(fixture->store), large.size * 3 / 10,
	                large.size / 2);
	assert_int_equal(fixture_count_files(fixture, "blobs").blobs, 4);
	assert_int_equal(fixture_copy(fixture, "large", "copy", false), STATUS_OK);
	put_compressed(fixture, "small", small);
	assert_true(store_compression_saved_bytes(fixture->store) > (large.size + small.size) / 3);
	fixture_reopen(fixture);

	uint64_t before = drive_reads(), seed = 1;
	assert_int_equal(verify_range(fixture, "large", large.seed, MIB + 200000, 4096), STATUS_OK);
	assert_in_range(drive_reads() - before, 1, block_size);
	for (int i = 0; i < 40; i++) {
		struct content content = i % 2 ? large : small;
		uint64_t offset = random_below(&seed, content.size);
		uint64_t size = random_below(&seed, (content.size - offset) >> i % 8);
		assert_int_equal(
			verify_range(fixture, i % 2 ? "copy" : "small", content.seed, offset, size),
			0);
	}
	assert_int_equal(fixture_verify(fixture, "large", large), STATUS_OK);
	assert_int_equal(fixture_delete(fixture, "large") | fixture_delete(fixture, "copy") |
	                         fixture_delete(fixture, "small"),
	                 STATUS_OK);
	fixture_expect_nothing_stored(fixture);
}

/* Frames larger than their blocks, and nearly empty ones, are the limits of decoding in place. */
static void blocks_that_shrink_unevenly_decode_within_one_buffer(void **state)
{
	struct fixture *fixture = *state;
	static char bytes[4 * MIB - 1];
	knob_set(KNOB_STRIPE_BYTES, 4 * MIB);
	content_fill(1, 0, bytes, sizeof(bytes));
	memset(bytes + MIB + MIB / 4, 0, MIB);
	content_fill(WEIGHTS, 0, bytes + 3 * MIB, MIB / 2);
	struct store_writer *writer;
	struct write_request request = {fixture_name(fixture, "mixed"), .ticket = TEST_TICKET,
	                                .size = sizeof(bytes)};
	assert_int_equal(store_writer_open(fixture->store, &request, &writer), STATUS_OK);
	for (size_t done = 0, room; done < sizeof(bytes); done += room) {
		void *space;
		assert_int_equal(store_writer_space(writer, &space, &room), STATUS_OK);
		memcpy(space, bytes + done, room);
		store_writer_advance(writer, room);
	}
	struct object_info info;
	assert_int_equal(store_writer_commit(writer, &(struct write_commit){0}, &info), STATUS_OK);
	store_writer_close(writer);
	assert_int_equal(fixture_compress(fixture, "mixed"), STATUS_OK);
	assert_true(store_compression_saved_bytes(fixture->store) > MIB / 2);

	for (size_t offset = 0; offset < sizeof(bytes); offset += 9 * block_size + 1) {
		fixture_reopen(fixture);
		struct store_reader *reader = open_reader(fixture, "mixed");
		store_reader_select(reader, offset, sizeof(bytes) - offset);
		size_t at = offset;
		for (struct store_chunk chunk; !store_reader_next(reader, &chunk) && chunk.size;
		     at += chunk.size)
			assert_true(chunk.count == 1 &&
			            !memcmp(chunk.pieces[0].iov_base, bytes + at, chunk.size));
		assert_int_equal(at, sizeof(bytes));
		store_reader_close(reader);
	}
}

static void noise_costs_a_sample_and_is_not_read_again(void **state)
{
	struct fixture *fixture = *state;
	struct content noise = {1, 8 * MIB};
	knob_set(KNOB_STRIPE_BYTES, 4 * MIB);
	assert_int_equal(fixture_put(fixture, "noise", noise), STATUS_OK);
	uint64_t read = drive_reads(), written = telemetry_counter(COUNTER_DRIVE_WRITTEN_BYTES);
	assert_int_equal(fixture_compress(fixture, "noise"), STATUS_OK);
	assert_in_range(drive_reads() - read, 1, noise.size / 12);
	assert_int_equal(telemetry_counter(COUNTER_DRIVE_WRITTEN_BYTES), written);
	assert_int_equal(store_compression_saved_bytes(fixture->store), 0);

	put_compressed(fixture, "weights", small);
	put_compressed(fixture, "tiny noise", (struct content){2, 20000});
	fixture_reopen(fixture);
	read = drive_reads();
	assert_int_equal(fixture_compress(fixture, "noise") | fixture_compress(fixture, "weights") |
	                         fixture_compress(fixture, "tiny noise"),
	                 STATUS_OK);
	assert_int_equal(drive_reads(), read);
	assert_int_equal(fixture_compress(fixture, "missing"), STATUS_NOT_FOUND);
}

static void a_reader_follows_its_blob_when_that_is_compressed(void **state)
{
	struct fixture *fixture = *state;
	knob_set(KNOB_IO_BYTES, 128 * KIB);
	assert_int_equal(fixture_put(fixture, "key", large), STATUS_OK);
	struct store_reader *reader = open_reader(fixture, "key");
	store_reader_select(reader, 0, large.size);
	static char wanted[128 * KIB];
	uint64_t at = 0;
	for (struct store_chunk chunk; !store_reader_next(reader, &chunk) && chunk.size;
	     at += chunk.size) {
		content_fill(large.seed, at, wanted, chunk.size);
		assert_memory_equal(chunk.pieces[0].iov_base, wanted, chunk.size);
		if (!at)
			assert_int_equal(fixture_compress(fixture, "key"), STATUS_OK);
		fixture_run_upkeep(fixture);
	}
	assert_int_equal(at, large.size);
	store_reader_close(reader);
}

static void a_flipped_byte_in_a_frame_is_an_error_for_that_block_alone(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {WEIGHTS, MIB};
	put_compressed(fixture, "key", content);
	struct file_census census = fixture_count_files(fixture, "blobs");
	size_t noticed = 0, flips = 0;
	for (uint64_t at = 0; at < 30000; at += at < 16 ? 1 : at / 4, flips++) {
		flip_byte(census.last_path, at);
		noticed += verify_range(fixture, "key", content.seed, 0, 100000) == STATUS_DAMAGED;
		assert_int_equal(verify_range(fixture, "key", content.seed, block_size, 100),
		                 STATUS_OK);
		flip_byte(census.last_path, at);
		fixture_reopen(fixture);
	}
	assert_true(noticed > flips * 9 / 10); /* reader_verify has compared the rest */
}

static void a_damaged_blob_stays_as_it_is_and_its_neighbours_shrink(void **state)
{
	struct fixture *fixture = *state;
	struct content content = {WEIGHTS, 2 * MIB};
	assert_int_equal(fixture_put(fixture, "key", content), STATUS_OK);
	struct file_census census = fixture_count_files(fixture, "blobs");
	flip_byte(census.last_path, MIB - 1);
	assert_int_equal(fixture_compress(fixture, "key"), STATUS_DAMAGED);
	assert_in_range(store_compression_saved_bytes(fixture->store), MIB / 4, MIB / 2);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_count_files(fixture, "blobs").blobs, 2);
	flip_byte(census.last_path, MIB - 1);
	assert_int_equal(fixture_verify(fixture, "key", content), STATUS_OK);
}

struct meddler {
	struct fixture *fixture;
	unsigned steps, at;
	bool (*meddle)(struct fixture *fixture);
};

static bool proceed(void *context, uint64_t read_bytes)
{
	struct meddler *meddler = context;
	assert_true(read_bytes <= MIB + block_size);
	return meddler->steps++ != meddler->at || meddler->meddle(meddler->fixture);
}

/* Calls `meddle` before step number `at`. */
static enum status compress_with(struct fixture *fixture, const char *key, unsigned at,
                                 bool (*meddle)(struct fixture *fixture))
{
	uint64_t saved_bytes = 0;
	struct meddler meddler = {fixture, 0, at, meddle};
	struct compressor *compressor = compressor_create(fixture->store, proceed, &meddler);
	enum status status = compressor_run(compressor, fixture_name(fixture, key), &saved_bytes);
	compressor_destroy(compressor);
	assert_true(meddler.steps > at);
	return status;
}

static bool stop(struct fixture *fixture)
{
	(void)fixture;
	return false;
}

static bool delete_key(struct fixture *fixture)
{
	assert_int_equal(fixture_delete(fixture, "key"), STATUS_OK);
	fixture_run_upkeep(fixture);
	return true;
}

static bool compress_first(struct fixture *fixture)
{
	assert_int_equal(fixture_compress(fixture, "key"), STATUS_OK);
	fixture_run_upkeep(fixture);
	return true;
}

static void a_stop_a_rival_or_a_delete_in_mid_blob_leaves_nothing_behind(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(fixture_put(fixture, "key", large), STATUS_OK);
	assert_int_equal(compress_with(fixture, "key", 2, stop), STATUS_BUSY);
	assert_int_equal(store_compression_saved_bytes(fixture->store), 0);
	assert_int_equal(compress_with(fixture, "key", 2, compress_first), STATUS_OK);
	fixture_run_upkeep(fixture);
	assert_int_equal(fixture_count_files(fixture, "blobs").blobs, 4);
	assert_int_equal(fixture_verify(fixture, "key", large), STATUS_OK);

	assert_int_equal(fixture_put(fixture, "key", large), STATUS_OK);
	assert_int_equal(compress_with(fixture, "key", 2, delete_key), STATUS_NOT_FOUND);
	fixture_expect_nothing_stored(fixture);
}

static bool compact(struct fixture *fixture)
{
	uint64_t before = telemetry_counter(COUNTER_COMPACTED_BYTES);
	fixture_run_upkeep(fixture);
	assert_true(telemetry_counter(COUNTER_COMPACTED_BYTES) > before);
	return true;
}

static void a_packed_blob_may_move_before_during_and_after_its_compression(void **state)
{
	struct fixture *fixture = *state;
	for (unsigned at = 0; at < 3; at++) {
		assert_int_equal(fixture_put(fixture, "key", small), STATUS_OK);
		fixture_reopen(fixture); /* seals a pack that is mostly empty */
		assert_int_equal(compress_with(fixture, "key", at, compact), STATUS_OK);
		fixture_reopen(fixture);
		compact(fixture);
		assert_in_range(store_compression_saved_bytes(fixture->store), small.size / 4,
		                small.size / 2);
		assert_int_equal(fixture_verify(fixture, "key", small), STATUS_OK);
	}
	delete_key(fixture);
	fixture_expect_nothing_stored(fixture);
}

static void compression_leaves_the_last_space_to_writers_and_gives_back_what_it_saves(void **state)
{
	struct fixture *fixture = *state;
	struct disk_budget *budget = &fixture->store->budget;
	assert_int_equal(fixture_put(fixture, "key", (struct content){WEIGHTS, 2 * MIB}),
	                 STATUS_OK);
	fixture_run_upkeep(fixture);
	uint64_t used = budget->used_bytes;
	budget->limit_bytes = used + 3 * MIB / 2;
	assert_int_equal(fixture_compress(fixture, "key"), STATUS_NO_SPACE);
	assert_int_equal(budget->used_bytes, used);
	budget->limit_bytes = used + 3 * MIB;
	assert_int_equal(fixture_compress(fixture, "key"), STATUS_OK);
	fixture_run_upkeep(fixture);
	uint64_t saved = store_compression_saved_bytes(fixture->store);
	assert_in_range(used - budget->used_bytes, saved - 16 * KIB, saved);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(weights_shrink_and_every_range_reads_the_same),
		FIXTURE_TEST(blocks_that_shrink_unevenly_decode_within_one_buffer),
		FIXTURE_TEST(noise_costs_a_sample_and_is_not_read_again),
		FIXTURE_TEST(a_reader_follows_its_blob_when_that_is_compressed),
		FIXTURE_TEST(a_flipped_byte_in_a_frame_is_an_error_for_that_block_alone),
		FIXTURE_TEST(a_damaged_blob_stays_as_it_is_and_its_neighbours_shrink),
		FIXTURE_TEST(a_stop_a_rival_or_a_delete_in_mid_blob_leaves_nothing_behind),
		FIXTURE_TEST(a_packed_blob_may_move_before_during_and_after_its_compression),
		FIXTURE_TEST(
			compression_leaves_the_last_space_to_writers_and_gives_back_what_it_saves),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
