#include "store/fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/pairs.h"
#include "index/index.h"
#include "store/compress.h"
#include "store/content.h"
#include "store/internal.h"
#include "store/shrink.h"
#include "store/upkeep.h"
#include "telemetry/knobs.h"

/* Thousands of stores are made, and their syncs would be most of the time. */
static const char *scratch_folder(void)
{
	struct statvfs about;
	return !access("/dev/shm", W_OK) && !statvfs("/dev/shm", &about) &&
	                       (uint64_t)about.f_bavail * about.f_frsize > GIB
	               ? "/dev/shm"
	               : "/tmp";
}

void fixture_prepare(struct fixture *fixture, size_t drives)
{
	char root[sizeof(fixture->root)];
	snprintf(root, sizeof(root), "%s/stoker-store-XXXXXX", scratch_folder());
	assert_non_null(mkdtemp(root));
	*fixture = (struct fixture){.options = {fixture->folders, drives, STORE_MEMORY_MIN}};
	memcpy(fixture->root, root, sizeof(root));
	for (unsigned i = 0; i < fixture_drives_max; i++) {
		snprintf(fixture->paths[i], sizeof(fixture->paths[i]), "%s/%u", root, i);
		fixture->folders[i] = fixture->paths[i];
	}
	knobs_reset();
	knob_set(KNOB_BLOB_BYTES, MIB);
	knob_set(KNOB_STRIPE_BYTES, MIB);
	knob_set(KNOB_PACK_BYTES, MIB);
}

void fixture_open(struct fixture *fixture)
{
	struct problem problem = {""};
	fixture->store = store_open(&fixture->options, &problem);
	assert_string_equal(problem.text, "");
	if (store_is_new(fixture->store))
		assert_int_equal(store_bucket_create(fixture->store, STR("bucket")), STATUS_OK);
	assert_int_equal(
		store_bucket_find(fixture->store, STR("bucket"), &fixture->arena, &fixture->bucket),
		STATUS_OK);
}

void fixture_close(struct fixture *fixture)
{
	if (fixture->store)
		store_close(fixture->store);
	fixture->store = NULL;
}

void fixture_reopen(struct fixture *fixture)
{
	fixture_close(fixture);
	fixture_open(fixture);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where)
{
	(void)about, (void)kind, (void)where;
	return remove(path);
}

void remove_tree(const char *path)
{
	assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

void fixture_destroy(struct fixture *fixture)
{
	fixture_close(fixture);
	arena_clear(&fixture->arena);
	remove_tree(fixture->root);
}

int fixture_setup(void **state)
{
	struct fixture *fixture = *state = must_calloc(1, sizeof(*fixture));
	fixture_prepare(fixture, 2);
	fixture_open(fixture);
	return 0;
}

int fixture_teardown(void **state)
{
	fixture_destroy(*state);
	free(*state);
	return 0;
}

struct object_name fixture_name(struct fixture *fixture, const char *key)
{
	return (struct object_name){&fixture->bucket, str_from(key)};
}

/* A prime length, so that no misplaced block can look right. */
enum {
	noise_size = 1000003
};

void content_fill(uint64_t seed, uint64_t offset, char *out, size_t size)
{
	static uint64_t noise[noise_size / 8 + 1], weights[2 * noise_size / 8 + 1];
	for (size_t i = COUNT_OF(noise); !noise[0] && i-- > 0;)
		noise[i] = mix_u64(i + 1);
	for (size_t i = COUNT_OF(weights); seed & WEIGHTS && !weights[0] && i-- > 0;)
		weights[i] = (mix_u64(i + 1) & 0x81ff81ff81ff81ff) | 0x3c003c003c003c00;
	const char *source = (const char *)(seed & WEIGHTS ? weights : noise);
	size_t width = seed & WEIGHTS ? 2 : 1, period = width * noise_size;
	for (size_t done = 0, step; done < size; done += step) {
		size_t at = (mix_u64(seed) % noise_size * width + offset + done) % period;
		step = min_u64(size - done, period - at);
		memcpy(out + done, source + at, step);
	}
}

enum status fixture_write(struct fixture *fixture, struct write_request request,
                          struct content content, struct condition condition,
                          struct object_info *info)
{
	struct store_writer *writer;
	request.ticket = TEST_TICKET;
	enum status status = store_writer_open(fixture->store, &request, &writer);
	uint64_t crc = 0, pieces = content.seed;
	/* A client of unknown length is asked for more once too often. */
	for (uint64_t done = 0, step = 1; !status && step && done < request.size; done += step) {
		void *space;
		size_t room;
		if ((status = store_writer_space(writer, &space, &room)))
			break;
		step = min_u64(min_u64(room, content.size - done),
		               1 + random_below(&pieces, 300000));
		content_fill(content.seed, done, space, step);
		crc = crc_update(request.crc_kind ? request.crc_kind : CRC_32C, crc, space, step);
		store_writer_advance(writer, step);
	}
	if (!status) {
		assert_int_equal(store_writer_crc(writer), crc);
		struct write_commit commit = {
			.checksum = checksum_from_crc(
				request.crc_kind == CRC_32 ? CHECKSUM_CRC32 : CHECKSUM_CRC32C, crc),
			.condition = condition};
		status = store_writer_commit(writer, &commit, info);
	}
	store_writer_close(writer);
	return status;
}

enum status fixture_put(struct fixture *fixture, const char *key, struct content content)
{
	struct write_request request = {fixture_name(fixture, key), .size = content.size};
	struct object_info info;
	return fixture_write(fixture, request, content, (struct condition){0}, &info);
}

enum status fixture_put_part(struct fixture *fixture, const char *key, uint64_t upload_id,
                             struct content content, struct part_choice *part)
{
	struct write_request request = {fixture_name(fixture, key), .size = content.size,
	                                .upload_id = upload_id, .part_number = part->number};
	struct object_info info;
	enum status status = fixture_write(fixture, request, content, (struct condition){0}, &info);
	if (!status)
		memcpy(part->etag, info.etag.bytes, etag_size);
	return status;
}

enum status fixture_delete(struct fixture *fixture, const char *key)
{
	struct deletion deletion = {str_from(key)};
	enum status status = store_delete(fixture->store, &fixture->bucket, &deletion, 1);
	return status ? status : deletion.status;
}

enum status fixture_copy(struct fixture *fixture, const char *from, const char *to, bool rename)
{
	struct copy_request request = {fixture_name(fixture, from), fixture_name(fixture, to),
	                               .remove_source = rename};
	struct object_info info;
	return store_copy(fixture->store, &request, &info);
}

enum status reader_verify(struct store_reader *reader, uint64_t offset, struct content expected,
                          uint64_t at)
{
	static char wanted[MIB];
	struct store_chunk chunk;
	enum status status;
	uint64_t done = 0;
	store_reader_select(reader, offset, expected.size);
	while (!(status = store_reader_next(reader, &chunk)) && chunk.size) {
		for (size_t i = 0; i < chunk.count; i++) {
			content_fill(expected.seed, at + done, wanted, chunk.pieces[i].iov_len);
			assert_true(
				!memcmp(chunk.pieces[i].iov_base, wanted, chunk.pieces[i].iov_len));
			done += chunk.pieces[i].iov_len;
		}
	}
	if (!status)
		assert_int_equal(done, expected.size);
	return status;
}

enum status fixture_verify(struct fixture *fixture, const char *key, struct content expected)
{
	struct store_reader *reader;
	enum status status =
		store_reader_open(fixture->store, fixture_name(fixture, key), TEST_TICKET, &reader);
	if (!status) {
		assert_int_equal(store_reader_info(reader)->size, expected.size);
		status = reader_verify(reader, 0, expected, 0);
	}
	store_reader_close(reader);
	return status;
}

static bool always(void *context, uint64_t read_bytes)
{
	(void)context, (void)read_bytes;
	return true;
}

enum status fixture_compress(struct fixture *fixture, const char *key)
{
	uint64_t saved_bytes = 0, before = store_compression_saved_bytes(fixture->store);
	struct compressor *compressor = compressor_create(fixture->store, always, NULL);
	enum status status = compressor_run(compressor, fixture_name(fixture, key), &saved_bytes);
	compressor_destroy(compressor);
	assert_int_equal(store_compression_saved_bytes(fixture->store), before + saved_bytes);
	return status;
}

struct settings_change {
	const struct bucket *bucket;
	struct str changes;
};

static enum status change_settings(struct index_txn *txn, void *argument)
{
	const struct settings_change *change = argument;
	return store_change_settings(txn, change->bucket, change->changes);
}

enum status fixture_configure(struct fixture *fixture, struct str changes)
{
	return index_commit(store_index(fixture->store), change_settings,
	                    &(struct settings_change){&fixture->bucket, changes});
}

enum status fixture_switch(struct fixture *fixture, const char *setting, bool on)
{
	struct text changes = {0};
	pairs_append(&changes, str_from(setting), on ? STR("on") : STR(""));
	enum status status = fixture_configure(fixture, text_str(&changes));
	text_free(&changes);
	return status;
}

enum status fixture_shrink(struct fixture *fixture)
{
	struct shrinker *shrinker = shrinker_create(fixture->store);
	enum status status =
		shrinker_run(shrinker, &(struct shrink_order){fixture->bucket.id, STR(""),
	                                                      .proceed = always, .thorough = true});
	shrinker_destroy(shrinker);
	return status;
}

void fixture_run_upkeep(struct fixture *fixture)
{
	struct upkeep upkeep = {fixture->store};
	do {
		while (upkeep_collect_garbage(&upkeep))
			;
		while (upkeep_remove_files(&upkeep))
			;
		upkeep_restock(&upkeep);
	} while (upkeep_compact(&upkeep));
}

static size_t count_matches(const char *root, const char *pattern, struct file_census *newest)
{
	char path[128];
	glob_t found;
	snprintf(path, sizeof(path), "%s/*/%s", root, pattern);
	size_t count = glob(path, 0, NULL, &found) ? 0 : found.gl_pathc;
	for (size_t i = 0; newest && i < count; i++)
		if (!i ||
		    strcmp(strrchr(found.gl_pathv[i], '/'), strrchr(newest->last_path, '/')) > 0)
			snprintf(newest->last_path, sizeof(newest->last_path), "%s",
			         found.gl_pathv[i]);
	globfree(&found);
	return count;
}

struct file_census fixture_count_files(struct fixture *fixture, const char *folder)
{
	struct file_census census = {0};
	bool blobs = !strcmp(folder, "blobs");
	census.blobs = count_matches(fixture->root, "blobs/*/*", blobs ? &census : NULL);
	census.packs = count_matches(fixture->root, "packs/*", blobs ? NULL : &census);
	return census;
}

void fixture_expect_nothing_stored(struct fixture *fixture)
{
	static const enum index_table tables[] = {TABLE_NAMES, TABLE_CONTENT, TABLE_PACKS,
	                                          TABLE_GARBAGE, TABLE_DEAD_FILES};
	fixture_reopen(fixture);
	fixture_run_upkeep(fixture);
	struct file_census census = fixture_count_files(fixture, "packs");
	assert_int_equal(census.blobs, 0);
	assert_int_equal(census.packs, fixture->options.folder_count);

	struct bucket_usage usage;
	assert_int_equal(store_bucket_usage(fixture->store, &fixture->bucket, &usage), STATUS_OK);
	assert_int_equal(usage.objects + usage.bytes, 0);
	assert_int_equal(store_compression_saved_bytes(fixture->store), 0);
	struct index_txn *txn;
	assert_int_equal(index_read_begin(store_index(fixture->store), &txn), STATUS_OK);
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		assert_int_equal(index_count(txn, tables[i]), 0);
	assert_int_equal(index_count(txn, TABLE_SHRINK),
	                 shrink_rows_exist(txn, SHRINK_KIND(SHRINK_ROW_STATE)));
	assert_int_equal(content_saved(txn, META_CLONED_BYTES), 0);
	assert_int_equal(content_saved(txn, META_SHARED_BYTES), 0);
	index_read_end(txn);
}

void flip_byte(const char *path, uint64_t offset)
{
	char byte;
	int file = open(path, O_RDWR);
	assert_int_equal(pread(file, &byte, 1, (off_t)offset), 1);
	byte ^= 0x10;
	assert_int_equal(pwrite(file, &byte, 1, (off_t)offset), 1);
	close(file);
}
