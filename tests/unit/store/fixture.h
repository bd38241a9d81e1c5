/* A real store in a scratch folder, driven from the test's own thread. Upkeep runs only when asked.
 */
#pragma once

#include "unit.h"

#include "base/text.h"
#include "store/listing.h"
#include "store/writer.h"

enum {
	fixture_drives_max = 8
};

struct fixture {
	char root[64];
	char paths[fixture_drives_max][80];
	const char *folders[fixture_drives_max];
	struct store_options options;
	struct store *store;
	struct arena arena;
	struct bucket bucket;
};

/* An object's bytes follow from its seed. */
struct content {
	uint64_t seed, size;
};

/* In a seed, makes the bytes look like BF16 weights. */
#define WEIGHTS (UINT64_C(1) << 63)

#define TEST_TICKET ((struct ticket){1, CLASS_TRAINING})

/* Makes the folders' names and the options, and opens nothing. */
void fixture_prepare(struct fixture *fixture, size_t drives);
/* Opens the store, with a bucket. */
void fixture_open(struct fixture *fixture);
void fixture_close(struct fixture *fixture);
void fixture_reopen(struct fixture *fixture);
/* Changes the bucket's settings in the store alone, with no tier's checks. */
enum status fixture_configure(struct fixture *fixture, struct str changes);
void fixture_destroy(struct fixture *fixture);

/* For cmocka: an open store on two drives, with small blobs and packs. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

struct object_name fixture_name(struct fixture *fixture, const char *key);
void content_fill(uint64_t seed, uint64_t offset, char *out, size_t size);

/* The request needs no ticket. With STORE_SIZE_UNKNOWN it still gets all of `content`. */
enum status fixture_write(struct fixture *fixture, struct write_request request,
                          struct content content, struct condition condition,
                          struct object_info *info);
enum status fixture_put(struct fixture *fixture, const char *key, struct content content);
enum status fixture_put_part(struct fixture *fixture, const char *key, uint64_t upload_id,
                             struct content content, struct part_choice *part);
enum status fixture_delete(struct fixture *fixture, const char *key);
enum status fixture_copy(struct fixture *fixture, const char *from, const char *to, bool rename);

/* Reads a range, and fails the test if any byte that it gets is not that of `seed` from `at` on. */
enum status reader_verify(struct store_reader *reader, uint64_t offset, struct content expected,
                          uint64_t at);
/* Likewise for a whole object, whose size must be right too. */
enum status fixture_verify(struct fixture *fixture, const char *key, struct content expected);

enum status fixture_compress(struct fixture *fixture, const char *key);
/* Turns a bucket's "dedup" or "compress" on or off. */
enum status fixture_switch(struct fixture *fixture, const char *setting, bool on);
/* Does all that is queued for the bucket. */
enum status fixture_shrink(struct fixture *fixture);
void fixture_run_upkeep(struct fixture *fixture);

struct file_census {
	size_t blobs, packs;
	char last_path[256];
};

/* `last_path` is that of the newest file in `folder`, "blobs" or "packs". */
struct file_census fixture_count_files(struct fixture *fixture, const char *folder);

/* Once every key is gone: after a restart and upkeep, no row and no file but the reserves is left.
 */
void fixture_expect_nothing_stored(struct fixture *fixture);

void remove_tree(const char *path);
void flip_byte(const char *path, uint64_t offset);
