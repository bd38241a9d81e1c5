/*
 * One thread takes a key through numbered versions while others read it, prefetch it and evict it.
 * No reader may get a version older than the last that was acknowledged before it began.
 */
#include "tier/race.h"

enum {
	version_count = 60,
	reader_count = 3,
	deleted_every = 5
};

static _Atomic uint64_t begun, acknowledged;
static atomic_bool over;

/* The size tells the version. Every other one takes two fills. */
static struct content content_of(uint64_t version)
{
	return version % deleted_every ? (struct content){version, version % 2 * MIB + version}
	                               : NOTHING;
}

static void pause_briefly(void)
{
	nanosleep(&(struct timespec){0, 200 * 1000}, NULL);
}

static enum status read_once(struct node *node, enum tier_intent intent)
{
	struct tier_reader *reader;
	uint64_t oldest = acknowledged;
	enum status status = node_open(node, KEY, intent, &reader);
	if (status == STATUS_NOT_FOUND)
		return (oldest + deleted_every - 1) / deleted_every * deleted_every <= begun
		               ? STATUS_OK
		               : status;
	if (status)
		return status;
	uint64_t size = tier_reader_info(reader)->size, version = size % MIB;
	tier_reader_select(reader, 0, size);
	status = version < oldest ? STATUS_INVALID : reader_compare(reader, version, 0, size);
	tier_reader_close(reader);
	/* Only a change that came after the reader began can take its version away. */
	return status == STATUS_CHANGED && begun > oldest ? STATUS_OK : status;
}

static enum status run_reader(struct task *task)
{
	enum status status = STATUS_OK;
	for (uint64_t seed = task->content.seed; !status && !over; pause_briefly())
		status = read_once(task->node,
		                   random_below(&seed, 2) ? INTENT_FROM_START : INTENT_ANY_RANGE);
	return status;
}

static enum status run_prefetcher(struct task *task)
{
	for (; !over; pause_briefly()) {
		enum status status = node_prefetch(task->node, KEY, false);
		if (status && status != STATUS_NOT_FOUND && status != STATUS_CHANGED)
			return status;
	}
	return STATUS_OK;
}

static void take_through_versions(struct node *node)
{
	struct task *tasks[reader_count + 1];
	begun = acknowledged = 0;
	over = false;
	for (size_t i = 0; i < COUNT_OF(tasks); i++)
		tasks[i] =
			task_start(node, i ? run_reader : run_prefetcher, KEY, (struct content){i});
	for (uint64_t version = 1, seed = 1; version <= version_count; version++) {
		begun = version;
		change(node, KEY, content_of(version));
		acknowledged = version;
		if (random_below(&seed, 2))
			node_flush(node);
		for (uint64_t rounds = random_below(&seed, 4); rounds--; pause_briefly())
			node_evict(node, "");
		audit_key(node, KEY);
		audit_books(node);
	}
	over = true;
	for (size_t i = 0; i < COUNT_OF(tasks); i++)
		assert_int_equal(task_finish(tasks[i]), STATUS_OK);
	expect_settled(node, content_of(version_count));
	node_expect_nothing_stored(node);
}

static void readers_never_go_back_in_write_back(void **state)
{
	take_through_versions(*state);
}

static void readers_never_go_back_in_write_through(void **state)
{
	node_set(*state, "write", "through");
	take_through_versions(*state);
}

static void readers_never_go_back_while_they_revalidate(void **state)
{
	node_set(*state, "revalidate", "0");
	take_through_versions(*state);
}

static int teardown(void **state)
{
	over = true;
	return node_teardown(state);
}

#define CROWD_TEST(name) cmocka_unit_test_setup_teardown(name, node_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CROWD_TEST(readers_never_go_back_in_write_back),
		CROWD_TEST(readers_never_go_back_in_write_through),
		CROWD_TEST(readers_never_go_back_while_they_revalidate),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
