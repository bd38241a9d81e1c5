/* Deduplication against what happens to keys and buckets meanwhile. */
#include "store/fixture.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "store/chunker.h"
#include "store/clone.h"
#include "store/savings.h"
#include "store/shrink.h"
#include "store/simulated_disk.h"
#include "telemetry/telemetry.h"

#define OK(call) assert_int_equal(call, STATUS_OK)

static const struct content large = {1, 900000};

static struct savings savings(struct fixture *fixture)
{
	struct savings counted, walked;
	fixture_run_upkeep(fixture);
	OK(savings_of_store(fixture->store, &counted));
	OK(savings_of_bucket(fixture->store, &fixture->bucket, &walked));
	assert_int_equal(counted.logical_bytes, walked.logical_bytes);
	assert_int_equal(counted.stored_bytes, walked.stored_bytes);
	assert_int_equal(counted.clone_bytes, walked.clone_bytes);
	assert_int_equal(counted.dedup_bytes, walked.dedup_bytes);
	return counted;
}

static bool has_work(struct fixture *fixture, uint64_t age_ms)
{
	struct shrinker *shrinker = shrinker_create(fixture->store);
	bool found = shrinker_find_work(shrinker, age_ms, &(uint64_t){0});
	shrinker_destroy(shrinker);
	return found;
}

static void an_insertion_changes_only_the_chunks_around_it(void **state)
{
	(void)state;
	enum {
		size = 6 << 20,
		shift = 1001
	};
	uint64_t *words = must_calloc(size / 8, 8);
	for (size_t i = 0; i < size / 8; i++)
		words[i] = mix_u64(i);
	struct str rests[] = {{(char *)words, size}, {(char *)words + shift, size - shift}};
	size_t shared_cuts = 0;
	struct chunker chunker;
	chunker_open(&chunker, rests[0], size);
	while (rests[0].size) {
		struct str *behind = &rests[rests[1].size > rests[0].size];
		size_t step = chunker_next(&chunker, *behind);
		assert_in_range(step, min_u64(chunk_size_min, behind->size), chunk_size_max);
		*behind = str_skip(*behind, step);
		shared_cuts += rests[0].size == rests[1].size;
	}
	assert_in_range(shared_cuts, 10, 24);
	chunker_close(&chunker);
	free(words);
}

static void unique_data_is_not_rewritten_and_done_work_is_not_read_again(void **state)
{
	struct fixture *fixture = *state;
	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_put(fixture, "a", large));
	uint64_t written = telemetry_counter(COUNTER_DRIVE_WRITTEN_BYTES);
	OK(fixture_shrink(fixture));
	assert_int_equal(telemetry_counter(COUNTER_DRIVE_WRITTEN_BYTES), written);

	OK(fixture_copy(fixture, "a", "b", false));
	OK(fixture_copy(fixture, "a", "c", true));
	fixture_reopen(fixture);
	assert_false(has_work(fixture, 0));
	OK(fixture_put(fixture, "d", large));
	assert_true(has_work(fixture, 0));
	assert_false(has_work(fixture, 3600 * 1000));
}

static int fail_when_due(void *commits_left)
{
	return (*(unsigned *)commits_left)-- ? 0 : EIO;
}

static void keys_that_a_failed_commit_left_behind_move_the_next_time(void **state)
{
	struct fixture *fixture = *state;
	const struct content small = {1, 20000};
	const char *const keys = "abcdefghijk";
	OK(fixture_switch(fixture, "dedup", true));
	for (unsigned moment = 0;; moment++) {
		OK(fixture_put(fixture, "a", small));
		OK(fixture_shrink(fixture));
		OK(fixture_put(fixture, "b", small));
		for (const char *key = keys + 2; *key; key++)
			OK(fixture_copy(fixture, "b", (char[]){*key, 0}, false));
		unsigned commits_left = moment;
		index_set_commit_hook(store_index(fixture->store), fail_when_due, &commits_left);
		fixture_shrink(fixture);
		index_set_commit_hook(store_index(fixture->store), NULL, NULL);
		bool met = commits_left > moment;
		OK(fixture_shrink(fixture));
		assert_in_range(savings(fixture).stored_bytes, small.size, small.size + KIB);
		OK(fixture_verify(fixture, "k", small));
		for (const char *key = keys; *key; key++)
			OK(fixture_delete(fixture, (char[]){*key, 0}));
		fixture_run_upkeep(fixture);
		if (!met)
			break;
	}
}

static void many_clones_that_were_there_before_move_to_one_manifest(void **state)
{
	struct fixture *fixture = *state;
	enum {
		clones = 1100
	};
	static char keys[clones][8];
	static struct clone_item items[clones];
	OK(fixture_put(fixture, "a", large));
	OK(fixture_put(fixture, "b", large));
	for (size_t i = 0; i < clones; i++) {
		snprintf(keys[i], sizeof(keys[i]), "c%zu", i);
		items[i] = (struct clone_item){fixture_name(fixture, "b"),
		                               fixture_name(fixture, keys[i])};
	}
	for (size_t i = 0; i < clones; i += 100)
		OK(store_clone(fixture->store, items + i, 100, false));
	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_shrink(fixture));
	struct savings saved = savings(fixture);
	assert_int_equal(saved.clone_bytes, clones * large.size);
	assert_in_range(saved.stored_bytes, large.size, large.size + 100);
	OK(fixture_verify(fixture, keys[clones - 1], large));
}

struct meddler {
	struct fixture *fixture;
	unsigned calls_left, deed;
};

static const struct content other = {2, 1000};

static bool meddle(void *context, uint64_t read_bytes)
{
	struct meddler *meddler = context;
	struct fixture *fixture = meddler->fixture;
	(void)read_bytes;
	if (meddler->calls_left-- != 0)
		return true;
	if (meddler->deed == 0)
		OK(fixture_put(fixture, "b", other));
	if (meddler->deed == 1)
		OK(fixture_delete(fixture, "a"));
	if (meddler->deed == 2)
		OK(fixture_copy(fixture, "b", "c", true));
	fixture_run_upkeep(fixture);
	return meddler->deed != 3;
}

static void a_change_or_a_stop_at_any_moment_of_a_run_wins(void **state)
{
	struct fixture *fixture = *state;
	const struct content start = {1, 600000};
	OK(fixture_switch(fixture, "dedup", true));
	for (unsigned deed = 0, moment = 0; deed < 4; moment++) {
		struct part_choice part = {1};
		struct upload_info upload = {0};
		OK(fixture_put(fixture, "a", start));
		OK(store_upload_create(fixture->store, fixture_name(fixture, "b"), &upload));
		OK(fixture_put_part(fixture, "b", upload.id, large, &part));
		OK(store_upload_complete(
			fixture->store,
			&(struct completion){fixture_name(fixture, "b"), upload.id, &part, 1},
			&(struct object_info){0}));

		struct meddler meddler = {fixture, moment, deed};
		struct shrinker *shrinker = shrinker_create(fixture->store);
		enum status status =
			shrinker_run(shrinker, &(struct shrink_order){fixture->bucket.id, STR(""),
		                                                      0, meddle, &meddler});
		shrinker_destroy(shrinker);
		assert_true(!status || (deed == 3 && status == STATUS_BUSY));
		bool met = meddler.calls_left > moment;
		OK(fixture_shrink(fixture));
		OK(fixture_verify(fixture, met && deed == 2 ? "c" : "b",
		                  met && !deed ? other : large));
		assert_true(savings(fixture).stored_bytes <
		            start.size + large.size - chunk_size_min);
		for (const char *key = "abc"; *key; key++)
			OK(fixture_delete(fixture, (char[]){*key, 0}));
		if (!met) {
			deed++;
			moment = 0;
		}
	}
	fixture_expect_nothing_stored(fixture);
}

struct latecomer {
	struct fixture *fixture;
	bool came;
};

static bool write_late(void *context, uint64_t read_bytes)
{
	struct latecomer *latecomer = context;
	if (!read_bytes || latecomer->came)
		return true;
	for (uint64_t began_ms = clock_wall_ms(); clock_wall_ms() == began_ms;)
		;
	OK(fixture_switch(latecomer->fixture, "dedup", false));
	OK(fixture_put(latecomer->fixture, "late", (struct content){2 | WEIGHTS, 70000}));
	return latecomer->came = true;
}

static void what_is_written_during_a_run_is_left_for_the_next(void **state)
{
	struct fixture *fixture = *state;
	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_switch(fixture, "compress", true));
	OK(fixture_put(fixture, "a", other));
	struct shrinker *shrinker = shrinker_create(fixture->store);
	OK(shrinker_run(shrinker, &(struct shrink_order){fixture->bucket.id, STR(""), 0, write_late,
	                                                 &(struct latecomer){fixture}}));
	shrinker_destroy(shrinker);
	assert_int_equal(savings(fixture).compression_bytes, 0);
	assert_true(has_work(fixture, 0));
}

struct quitter {
	struct fixture *fixture;
	const char *setting; /* to turn off; NULL to delete the object */
	uint64_t read_bytes;
};

static bool quit_early(void *context, uint64_t read_bytes)
{
	struct quitter *quitter = context;
	if (read_bytes && !quitter->read_bytes)
		OK(quitter->setting ? fixture_switch(quitter->fixture, quitter->setting, false)
		                    : fixture_delete(quitter->fixture, "a"));
	quitter->read_bytes += read_bytes;
	return true;
}

static void work_on_an_object_ends_with_its_last_key_or_its_setting(void **state)
{
	struct fixture *fixture = *state;
	struct shrinker *shrinker = shrinker_create(fixture->store);
	for (unsigned round = 0; round < 4; round++) {
		const char *setting = round < 2 ? "dedup" : "compress";
		struct quitter quitter = {fixture, round % 2 ? setting : NULL};
		OK(fixture_switch(fixture, setting, true));
		OK(fixture_put(fixture, "a", (struct content){1 | WEIGHTS, 2 * MIB}));
		OK(shrinker_run(shrinker, &(struct shrink_order){fixture->bucket.id, STR(""), 0,
		                                                 quit_early, &quitter}));
		assert_in_range(quitter.read_bytes, 1, MIB);
	}
	shrinker_destroy(shrinker);
}

static int64_t fail_reads(void *context, const struct drive *drive, const struct io *io)
{
	return io->operation == IO_READ ? -EIO : sparse_disk.execute(context, drive, io);
}

static const struct disk_seam unreadable_disk = {fail_reads};

static void an_object_that_a_drive_cannot_read_is_not_tried_for_ever(void **state)
{
	struct fixture *fixture = *state;
	for (unsigned round = 0; round < 2; round++) {
		const char *setting = round ? "compress" : "dedup";
		fixture->options.seam = &sparse_disk;
		fixture_reopen(fixture);
		OK(fixture_switch(fixture, setting, true));
		OK(fixture_put(fixture, "a", (struct content){1 | WEIGHTS, 2 * MIB}));
		fixture->options.seam = &unreadable_disk;
		fixture_reopen(fixture);
		OK(fixture_shrink(fixture));
		assert_false(has_work(fixture, 0));
		OK(fixture_switch(fixture, setting, false));
	}
}

static void what_a_clone_elsewhere_kept_is_freed_on_request_once_that_is_gone(void **state)
{
	struct fixture *fixture = *state;
	const struct content start = {1, 600000};
	struct bucket own = fixture->bucket, away;
	OK(store_bucket_create(fixture->store, STR("away")));
	OK(store_bucket_find(fixture->store, STR("away"), &fixture->arena, &away));
	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_put(fixture, "a", large));
	OK(fixture_put(fixture, "b", start));
	OK(fixture_shrink(fixture));
	OK(store_clone(fixture->store,
	               &(struct clone_item){fixture_name(fixture, "b"), {&away, STR("b")}}, 1,
	               false));
	OK(fixture_delete(fixture, "a"));
	OK(fixture_shrink(fixture));
	fixture->bucket = away;
	OK(fixture_delete(fixture, "b"));
	fixture->bucket = own;
	assert_true(savings(fixture).stored_bytes >= large.size);
	OK(fixture_shrink(fixture));
	assert_in_range(savings(fixture).stored_bytes, start.size, start.size + KIB);
	OK(fixture_verify(fixture, "b", start));
}

static void a_compressed_blob_is_not_gathered_into_a_larger_plain_one(void **state)
{
	struct fixture *fixture = *state;
	struct store_reader *reader;
	struct upload_info upload = {0};
	struct part_info part;
	const struct content whole = {1 | WEIGHTS, 900000}, most = {whole.seed, 780000};
	OK(fixture_put(fixture, "a", whole));
	OK(fixture_compress(fixture, "a"));
	OK(store_upload_create(fixture->store, fixture_name(fixture, "b"), &upload));
	OK(store_reader_open(fixture->store, fixture_name(fixture, "a"), TEST_TICKET, &reader));
	OK(store_upload_copy_part(fixture->store,
	                          &(struct part_copy){.name = fixture_name(fixture, "b"),
	                                              .upload_id = upload.id,
	                                              .part_number = 1,
	                                              .source = reader,
	                                              .size = most.size},
	                          &part));
	store_reader_close(reader);
	struct part_choice choice = {1};
	memcpy(choice.etag, part.etag.bytes, etag_size);
	OK(store_upload_complete(
		fixture->store,
		&(struct completion){fixture_name(fixture, "b"), upload.id, &choice, 1},
		&(struct object_info){0}));
	OK(fixture_delete(fixture, "a"));
	uint64_t compressed = savings(fixture).stored_bytes;

	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_shrink(fixture));
	assert_int_equal(savings(fixture).stored_bytes, compressed);
	OK(fixture_switch(fixture, "compress", true));
	OK(fixture_shrink(fixture));
	assert_true(savings(fixture).stored_bytes < compressed * 9 / 10);
	OK(fixture_verify(fixture, "b", most));
}

static void a_reader_keeps_the_bytes_that_it_began_with(void **state)
{
	struct fixture *fixture = *state;
	const struct content files = {1, 2 * MIB};
	struct store_reader *reader;
	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_put(fixture, "a", files));
	OK(fixture_put(fixture, "b", files));
	OK(store_reader_open(fixture->store, fixture_name(fixture, "b"), TEST_TICKET, &reader));
	OK(fixture_shrink(fixture));
	fixture_run_upkeep(fixture);
	OK(reader_verify(reader, 0, files, 0));
	store_reader_close(reader);
	assert_true(savings(fixture).stored_bytes < files.size + KIB);
}

static void a_deleted_bucket_takes_its_chunks_along_though_their_blobs_stay(void **state)
{
	struct fixture *fixture = *state;
	struct bucket heir;
	OK(store_bucket_create(fixture->store, STR("heir")));
	OK(store_bucket_find(fixture->store, STR("heir"), &fixture->arena, &heir));
	OK(fixture_switch(fixture, "dedup", true));
	OK(fixture_put(fixture, "a", large));
	OK(fixture_shrink(fixture));
	OK(store_clone(fixture->store,
	               &(struct clone_item){fixture_name(fixture, "a"), {&heir, STR("a")}}, 1,
	               false));
	OK(fixture_delete(fixture, "a"));
	OK(store_bucket_delete(fixture->store, fixture->bucket.name));
	assert_int_equal(fixture_shrink(fixture), STATUS_NO_BUCKET);

	struct index_txn *txn;
	OK(index_read_begin(store_index(fixture->store), &txn));
	assert_int_equal(index_count(txn, TABLE_SHRINK), 0);
	index_read_end(txn);
	fixture->bucket = heir;
	OK(fixture_verify(fixture, "a", large));
}

/* The fixture's contents are shifts of one run of noise, so any two share chunks. */
static void random_changes_keep_every_object_and_every_count(void **state)
{
	struct fixture *fixture = *state;
	const char *const keys[] = {"a", "b", "c", "d", "e"};
	struct content model[COUNT_OF(keys)] = {0};
	uint64_t seed = 7, most_saved = 0;
	OK(fixture_switch(fixture, "dedup", true));
	for (unsigned step = 0; step < 60; step++) {
		size_t key = random_below(&seed, COUNT_OF(keys)),
		       source = (key + 1) % COUNT_OF(keys);
		uint64_t verb = random_below(&seed, 8);
		if (verb == 0) {
			OK(fixture_delete(fixture, keys[key]));
			model[key].seed = 0;
		} else if (verb == 1 && model[source].seed) {
			OK(fixture_copy(fixture, keys[source], keys[key], false));
			model[key] = model[source];
		} else if (verb == 2) {
			OK(fixture_switch(fixture, "compress", step % 2));
		} else {
			model[key] = (struct content){(1 + random_below(&seed, 3)) |
			                                      (verb % 2 ? WEIGHTS : 0),
			                              random_below(&seed, 2 * MIB)};
			OK(fixture_put(fixture, keys[key], model[key]));
		}
		if (step % 3)
			continue;
		OK(fixture_shrink(fixture));
		most_saved = max_u64(most_saved, savings(fixture).dedup_bytes);
		for (size_t i = 0; i < COUNT_OF(keys); i++)
			assert_int_equal(fixture_verify(fixture, keys[i], model[i]),
			                 model[i].seed ? STATUS_OK : STATUS_NOT_FOUND);
	}
	assert_true(most_saved > MIB);
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		OK(fixture_delete(fixture, keys[i]));
	fixture_expect_nothing_stored(fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_insertion_changes_only_the_chunks_around_it),
		FIXTURE_TEST(unique_data_is_not_rewritten_and_done_work_is_not_read_again),
		FIXTURE_TEST(many_clones_that_were_there_before_move_to_one_manifest),
		FIXTURE_TEST(a_change_or_a_stop_at_any_moment_of_a_run_wins),
		FIXTURE_TEST(keys_that_a_failed_commit_left_behind_move_the_next_time),
		FIXTURE_TEST(what_is_written_during_a_run_is_left_for_the_next),
		FIXTURE_TEST(work_on_an_object_ends_with_its_last_key_or_its_setting),
		FIXTURE_TEST(an_object_that_a_drive_cannot_read_is_not_tried_for_ever),
		FIXTURE_TEST(what_a_clone_elsewhere_kept_is_freed_on_request_once_that_is_gone),
		FIXTURE_TEST(a_compressed_blob_is_not_gathered_into_a_larger_plain_one),
		FIXTURE_TEST(a_reader_keeps_the_bytes_that_it_began_with),
		FIXTURE_TEST(a_deleted_bucket_takes_its_chunks_along_though_their_blobs_stay),
		FIXTURE_TEST(random_changes_keep_every_object_and_every_count),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
