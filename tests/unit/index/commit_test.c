#include "unit.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "index/index.h"
#include "runtime/runtime.h"
#include "telemetry/telemetry.h"

enum {
	writer_count = 40
};

static struct index *opened;
static char folder[] = "/tmp/stoker-index-XXXXXX";
static atomic_int arrived;
static int injected;

struct writer {
	char key;
	enum status status;
};

/* Every third fails after it has written, and every third before. */
static enum status change(struct index_txn *txn, void *argument)
{
	const struct writer *writer = argument;
	if (writer->key % 3 == 1)
		return STATUS_CONDITION_FAILED;
	enum status status =
		index_put(txn, TABLE_NAMES, (struct str){&writer->key, 1}, STR("value"));
	return writer->key % 3 == 2 ? STATUS_TOO_MANY : status;
}

static yields void write_one(void *argument)
{
	struct writer *writer = argument;
	arrived++;
	writer->status = index_commit(opened, change, writer);
}

/* Holds the first commit until everyone waits for the next. */
static int gather(void *context)
{
	(void)context;
	while (arrived < writer_count)
		fiber_sleep_ms(1);
	fiber_sleep_ms(20);
	return injected;
}

static void run_writers(struct writer *writers, char first_key)
{
	struct problem problem;
	arrived = 0;
	assert_true(runtime_start(&(struct runtime_options){.threads = 2}, &problem));
	for (unsigned i = 0; i < writer_count; i++) {
		writers[i].key = (char)(first_key + i);
		assert_true(fiber_spawn(i % 2, write_one, &writers[i]));
	}
	runtime_stop();
	struct index_txn *txn;
	assert_int_equal(index_read_begin(opened, &txn), STATUS_OK);
	for (unsigned i = 0; i < writer_count; i++) {
		struct str value;
		assert_int_equal(
			index_get(txn, TABLE_NAMES, (struct str){&writers[i].key, 1}, &value),
			writers[i].status ? STATUS_NOT_FOUND : STATUS_OK);
	}
	index_read_end(txn);
}

static void waiting_changes_share_a_commit_and_a_failed_one_leaves_nothing(void **state)
{
	(void)state;
	static const enum status expected[] = {STATUS_OK, STATUS_CONDITION_FAILED, STATUS_TOO_MANY};
	struct writer writers[writer_count];
	run_writers(writers, 0);
	for (unsigned i = 0; i < writer_count; i++)
		assert_int_equal(writers[i].status, expected[i % 3]);
	assert_in_range(telemetry_counter(COUNTER_COMMITS), 1, writer_count / 4);
}

static void no_change_is_acknowledged_from_a_commit_that_fails(void **state)
{
	(void)state;
	struct writer writers[writer_count];
	injected = ENOSPC;
	run_writers(writers, 60);
	for (unsigned i = 0; i < writer_count; i += 3)
		assert_int_equal(writers[i].status, STATUS_NO_SPACE);
}

static enum status write_many_rows(struct index_txn *txn, void *argument)
{
	enum status status = STATUS_OK;
	for (uint16_t row = 0; !status && row < 1000; row++)
		status = index_put(txn, TABLE_CONTENT, (struct str){(const char *)&row, 2},
		                   STR("value"));
	(void)argument;
	return status;
}

static yields void write_bulk(void *argument)
{
	arrived++;
	*(atomic_int *)argument += !index_commit(opened, write_many_rows, NULL);
}

static void bulk_changes_are_spread_over_several_commits(void **state)
{
	(void)state;
	struct problem problem;
	atomic_int done = 0;
	uint64_t before = telemetry_counter(COUNTER_COMMITS);
	arrived = injected = 0;
	assert_true(runtime_start(&(struct runtime_options){.threads = 1}, &problem));
	for (unsigned i = 0; i < writer_count; i++)
		assert_true(fiber_spawn(0, write_bulk, &done));
	runtime_stop();
	assert_int_equal(done, writer_count);
	assert_true(telemetry_counter(COUNTER_COMMITS) - before >= writer_count / 2 - 1);
}

enum {
	serving_writers = 4,
	serving_changes_max = 100
};

static atomic_int serving_changes, changes_before_background;

static yields void serve_steadily(void *argument)
{
	(void)argument;
	fiber_set_ticket((struct ticket){2, CLASS_SERVING});
	while (!changes_before_background && serving_changes++ < serving_changes_max)
		index_commit(opened, write_many_rows, NULL);
}

static yields void write_in_background(void *argument)
{
	fiber_set_ticket(TICKET_BACKGROUND);
	while (serving_changes <= serving_writers)
		fiber_sleep_ms(1);
	*(enum status *)argument = index_commit(opened, write_many_rows, NULL);
	changes_before_background = serving_changes;
}

static void large_serving_changes_starve_no_one(void **state)
{
	(void)state;
	struct problem problem;
	enum status status = STATUS_BUSY;
	arrived = writer_count;
	injected = 0;
	assert_true(runtime_start(&(struct runtime_options){.threads = 1}, &problem));
	for (unsigned i = 0; i < serving_writers; i++)
		assert_true(fiber_spawn(0, serve_steadily, NULL));
	assert_true(fiber_spawn(0, write_in_background, &status));
	runtime_stop();
	assert_int_equal(status, STATUS_OK);
	assert_in_range(changes_before_background, 1, serving_changes_max / 2);
}

static int open_index(void **state)
{
	(void)state;
	struct problem problem;
	opened = mkdtemp(folder) ? index_open(folder, true, &problem) : NULL;
	if (opened)
		index_set_commit_hook(opened, gather, NULL);
	return !opened;
}

static int remove_index(void **state)
{
	(void)state;
	struct arena arena = {0};
	index_close(opened);
	unlink(arena_printf(&arena, "%s/data.mdb", folder).data);
	unlink(arena_printf(&arena, "%s/lock.mdb", folder).data);
	arena_clear(&arena);
	return rmdir(folder);
}

static struct {
	atomic_bool held;
	atomic_uint applied;
	unsigned serving_place;
} race;

static enum status note_place(struct index_txn *txn, void *ticket)
{
	(void)txn;
	race.held = true;
	while (arrived < writer_count + 1)
		fiber_sleep_ms(1);
	if (((struct ticket *)ticket)->class == CLASS_SERVING)
		race.serving_place = race.applied;
	race.applied++;
	return STATUS_OK;
}

static yields void commit_as(void *ticket)
{
	fiber_set_ticket(*(struct ticket *)ticket);
	index_commit(opened, note_place, ticket);
}

/* Runs once all before it on its thread wait for their commits. */
static yields void arrive_last(void *unused)
{
	(void)unused;
	arrived = writer_count + 1;
}

static void a_serving_change_passes_those_that_wait(void **state)
{
	(void)state;
	struct ticket training = {2, CLASS_TRAINING}, serving = {3, CLASS_SERVING};
	struct problem problem;
	arrived = 0;
	index_set_commit_hook(opened, NULL, NULL);
	assert_true(runtime_start(&(struct runtime_options){.threads = 1}, &problem));
	assert_true(fiber_spawn(0, commit_as, &training));
	while (!race.held)
		fiber_sleep_ms(1);
	for (unsigned i = 0; i < writer_count; i++)
		assert_true(fiber_spawn(0, commit_as, &training));
	assert_true(fiber_spawn(0, commit_as, &serving));
	assert_true(fiber_spawn(0, arrive_last, NULL));
	runtime_stop();
	assert_int_equal(race.serving_place, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiting_changes_share_a_commit_and_a_failed_one_leaves_nothing),
		cmocka_unit_test(bulk_changes_are_spread_over_several_commits),
		cmocka_unit_test(large_serving_changes_starve_no_one),
		cmocka_unit_test(no_change_is_acknowledged_from_a_commit_that_fails),
		cmocka_unit_test(a_serving_change_passes_those_that_wait),
	};
	return cmocka_run_group_tests(tests, open_index, remove_index);
}
