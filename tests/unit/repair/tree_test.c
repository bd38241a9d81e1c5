#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "repair/tree.h"

enum {
	row_count = 1500, /* with these keys, a tree of four levels */
	key_size = 300,
	rounds = 150,
};

struct fixture {
	char folder[256], path[300];
	int file;
	uint64_t size;
};

struct key {
	char bytes[key_size + 1];
};

static struct str key_of(struct key *key, unsigned number)
{
	snprintf(key->bytes, sizeof(key->bytes), "%05u%0*u", number, key_size - 5, 0U);
	return (struct str){key->bytes, key_size};
}

/* Some need pages of their own. */
static struct str value_of(unsigned number)
{
	static char bytes[10000];
	size_t size = number % 100 ? number % 50 : sizeof(bytes);
	memset(bytes, (int)number, size);
	return (struct str){bytes, size};
}

static bool is_kept(unsigned number)
{
	return number % 7 != 3;
}

static enum status put_rows(struct index_txn *txn, void *argument)
{
	(void)argument;
	enum status status = STATUS_OK;
	for (unsigned i = 0; !status && i < row_count; i++)
		status = index_put(txn, TABLE_NAMES, key_of(&(struct key){0}, i), value_of(i));
	return status;
}

static enum status delete_rows(struct index_txn *txn, void *argument)
{
	(void)argument;
	enum status status = STATUS_OK;
	for (unsigned i = 0; !status && i < row_count; i++)
		if (!is_kept(i))
			status = index_delete(txn, TABLE_NAMES, key_of(&(struct key){0}, i));
	return status;
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = must_calloc(1, sizeof(*fixture));
	const char *temporary = getenv("TMPDIR");
	snprintf(fixture->folder, sizeof(fixture->folder), "%s/stoker-tree-XXXXXX",
	         temporary ? temporary : "/tmp");
	assert_non_null(mkdtemp(fixture->folder));
	struct index *index = index_open(fixture->folder, true, &(struct problem){0});
	assert_non_null(index);
	assert_int_equal(index_commit(index, put_rows, NULL), STATUS_OK);
	assert_int_equal(index_commit(index, delete_rows, NULL), STATUS_OK);
	index_close(index);
	snprintf(fixture->path, sizeof(fixture->path), "%s/lock.mdb", fixture->folder);
	unlink(fixture->path);
	snprintf(fixture->path, sizeof(fixture->path), "%s/data.mdb", fixture->folder);
	fixture->file = open(fixture->path, O_RDWR);
	fixture->size = (uint64_t)lseek(fixture->file, 0, SEEK_END);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;
	close(fixture->file);
	unlink(fixture->path);
	rmdir(fixture->folder);
	free(fixture);
	return 0;
}

/* Returns how many rows are in doubt. */
static unsigned expect_no_wrong_answer(struct tree *tree)
{
	struct text value = {0};
	unsigned doubtful = 0;
	for (unsigned i = 0; i < row_count; i++) {
		enum status status =
			tree_get(tree, TABLE_NAMES, key_of(&(struct key){0}, i), &value);
		if (status == STATUS_DAMAGED) {
			doubtful++;
			continue;
		}
		assert_int_equal(status, is_kept(i) ? STATUS_OK : STATUS_NOT_FOUND);
		assert_true(status || str_equal(text_str(&value), value_of(i)));
	}
	text_free(&value);
	return doubtful;
}

static void a_whole_file_reads_as_it_was_written(void **state)
{
	struct fixture *fixture = *state;
	struct tree *tree = tree_open(fixture->path, false, &(struct problem){0});
	assert_true(tree_is_sound(tree));
	assert_int_equal(expect_no_wrong_answer(tree), 0);
	struct tree_cursor rows;
	unsigned count = 0;
	for (tree_scan(&rows, tree, TABLE_NAMES, STR("0010")); tree_next(&rows);)
		count++;
	assert_int_equal(count, 8); /* 100 to 109, without 101 and 108 */
	tree_close(tree);
}

static void the_previous_snapshot_has_the_rows_deleted_since(void **state)
{
	struct fixture *fixture = *state;
	struct tree *tree = tree_open(fixture->path, true, &(struct problem){0});
	assert_int_equal(tree_has(tree, TABLE_NAMES, key_of(&(struct key){0}, 3)), STATUS_OK);
	tree_close(tree);
}

/* Half fall on a page's head and its list of nodes, which no checksum covers. */
static void flip_bits(const struct fixture *fixture, uint64_t seed)
{
	for (uint64_t i = 0; i < 16; i++) {
		uint64_t chance = mix_u64(seed * 16 + i + 1);
		uint64_t at = 2 * 4096 + (chance >> 16) % (fixture->size - 2 * 4096);
		if (i % 2)
			at = align_down(at, 4096) + at % 32;
		uint8_t byte;
		assert_int_equal(pread(fixture->file, &byte, 1, (off_t)at), 1);
		byte ^= 1 << chance % 8;
		assert_int_equal(pwrite(fixture->file, &byte, 1, (off_t)at), 1);
	}
}

static void damage_is_never_read_as_a_row_or_as_its_absence(void **state)
{
	struct fixture *fixture = *state;
	uint64_t doubtful = 0;
	for (uint64_t seed = 0; seed < rounds; seed++) {
		flip_bits(fixture, seed);
		struct tree *tree = tree_open(fixture->path, false, &(struct problem){0});
		unsigned count = expect_no_wrong_answer(tree);
		assert_true(!count || !tree_is_sound(tree));
		doubtful += count;
		tree_close(tree);
		flip_bits(fixture, seed);
	}
	assert_in_range(doubtful, 1, rounds * row_count / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_file_reads_as_it_was_written),
		cmocka_unit_test(the_previous_snapshot_has_the_rows_deleted_since),
		cmocka_unit_test(damage_is_never_read_as_a_row_or_as_its_absence),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
