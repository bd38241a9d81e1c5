/* Races with a lookup or a fill that is held in the backing store. */
#include "tier/race.h"

#include "base/pairs.h"

static enum status run_read(struct task *task)
{
	return node_read(task->node, task->key, task->content);
}

static enum status run_prefetch(struct task *task)
{
	return node_prefetch(task->node, task->key, false);
}

/* How far a change has got by the time that the held call returns. */
enum progress {
	ACKNOWLEDGED,
	DRAINED,
	EVICTED,
	progress_count
};

/* The held call has chosen `old`. Its client may get that, or what followed, but no mixture. */
static void race_a_call(struct node *node, enum status (*run)(struct task *task), struct gate gate,
                        struct content old, struct content next)
{
	for (enum progress progress = 0; progress < progress_count; progress++) {
		start_afresh(node);
		fake_put(node->fake, KEY, old);
		hold_one(node, gate.calls, gate.place);
		struct task *task = task_start(node, run, KEY, old);
		await_held(node);

		change(node, KEY, next);
		if (progress >= DRAINED)
			node_flush(node);
		if (progress >= EVICTED)
			node_evict(node, "");
		fake_open_gate(node->fake);
		enum status status = task_finish(task);
		audit_await_quiet(node, false);
		assert_true(status == STATUS_OK || status == STATUS_CHANGED ||
		            (status == STATUS_NOT_FOUND && !next.seed));
		expect_settled(node, next);
	}
}

static void race_every_change(struct node *node, enum status (*run)(struct task *task),
                              struct gate gate, struct content old)
{
	race_a_call(node, run, gate, old, successor_of(old));
	race_a_call(node, run, gate, old, NOTHING);
	node_expect_nothing_stored(node);
}

/* A read that began before the change may end with either version. */
static enum status run_read_of_either(struct task *task)
{
	struct tier_reader *reader;
	enum status status = node_open(task->node, task->key, INTENT_FROM_START, &reader);
	if (status)
		return status;
	struct content content = task->content;
	if (tier_reader_info(reader)->checksum.kind) /* what another node put there has none */
		content = successor_of(content);
	tier_reader_select(reader, 0, content.size);
	status = reader_compare(reader, content.seed, 0, content.size);
	tier_reader_close(reader);
	return status;
}

static void a_lookup_that_a_change_overtakes_leaves_no_trace(void **state)
{
	race_every_change(*state, run_stat, (struct gate){CALL_HEAD | CALL_GET, GATE_AFTER},
	                  small_old);
}

static void a_small_fill_that_a_change_overtakes_is_not_installed(void **state)
{
	race_every_change(*state, run_read_of_either, (struct gate){CALL_GET, GATE_AFTER},
	                  small_old);
}

/* Leaves a fill behind. A reader that stayed would hold up the drain of its key. */
static enum status run_glance(struct task *task)
{
	struct tier_reader *reader;
	enum status status = node_open(task->node, task->key, INTENT_FROM_START, &reader);
	if (!status)
		tier_reader_close(reader);
	return status;
}

static void a_large_fill_that_a_change_overtakes_is_not_installed(void **state)
{
	race_every_change(*state, run_glance, (struct gate){CALL_GET, GATE_MIDWAY}, large_old);
}

static void a_prefetch_that_a_change_overtakes_is_not_installed(void **state)
{
	race_every_change(*state, run_prefetch, (struct gate){CALL_GET, GATE_MIDWAY}, large_old);
}

static void a_revalidation_that_a_put_overtakes_does_not_drop_the_put(void **state)
{
	struct node *node = *state;
	fake_put(node->fake, KEY, small_old);
	expect_read(node, KEY, small_old);
	node_set(node, "revalidate", "0");
	fake_delete(node->fake, KEY);
	hold_one(node, CALL_HEAD | CALL_GET, GATE_AFTER);
	struct task *task = task_start(node, run_stat, KEY, NOTHING);
	await_held(node);
	change(node, KEY, successor_of(small_old));
	fake_open_gate(node->fake);
	enum status status = task_finish(task);
	assert_true(status == STATUS_OK || status == STATUS_NOT_FOUND);
	expect_settled(node, successor_of(small_old));
}

/* Sharing the held fetch would give this reader bytes that were replaced before it began. */
static void a_reader_does_not_join_a_fill_older_than_the_last_write(void **state)
{
	struct node *node = *state;
	struct content next = successor_of(small_old);
	fake_put(node->fake, KEY, small_old);
	hold_one(node, CALL_GET, GATE_AFTER);
	struct task *early = task_start(node, run_read_of_either, KEY, small_old);
	await_held(node);
	change(node, KEY, next);
	node_flush(node);
	node_evict(node, "");
	struct task *late = task_start(node, run_read, KEY, next);
	let_others_run();
	fake_open_gate(node->fake);
	assert_int_equal(task_finish(late), STATUS_OK);
	assert_int_equal(task_finish(early), STATUS_OK);
	expect_settled(node, next);
}

static enum status run_move(struct task *task)
{
	struct problem problem;
	struct text changes = {0};
	pairs_append(&changes, STR("backing"), str_from(fake_url(fake_at(1))));
	enum status status = tier_configure(task->node->tier, &task->node->fixture.bucket,
	                                    text_str(&changes), false, &problem);
	text_free(&changes);
	return status;
}

static void a_fill_from_the_last_backing_store_is_not_installed(void **state)
{
	struct node *node = *state;
	struct fake *first = node->fake;
	fake_put(first, KEY, small_old);
	fake_put(fake_at(1), KEY, successor_of(small_old));
	hold_one(node, CALL_GET, GATE_AFTER);
	struct task *task = task_start(node, run_prefetch, KEY, NOTHING);
	await_held(node);
	struct task *move = task_start(node, run_move, NULL, NOTHING);
	let_others_run();
	fake_open_gate(first);
	assert_int_equal(task_finish(move), STATUS_OK);
	assert_int_not_equal(task_finish(task), STATUS_INVALID);
	node->fake = fake_at(1);
	node_set(node, "revalidate", "never");
	expect_settled(node, successor_of(small_old));
}

static struct tier_reader *open_whole(struct node *node, struct content content)
{
	struct tier_reader *reader;
	assert_int_equal(node_open(node, KEY, INTENT_ANY_RANGE, &reader), STATUS_OK);
	tier_reader_select(reader, 0, content.size);
	return reader;
}

static void a_reader_outlives_the_overwrite_of_its_uncached_object(void **state)
{
	struct node *node = *state;
	fake_put(node->fake, KEY, large_old);
	struct tier_reader *reader = open_whole(node, large_old);
	change(node, KEY, successor_of(large_old));
	hurry_drain(node);
	let_others_run();
	enum status status = reader_compare(reader, large_old.seed, 0, large_old.size);
	tier_reader_close(reader);
	assert_int_equal(status, STATUS_OK);
	expect_settled(node, successor_of(large_old));
	start_afresh(node);
	node_expect_nothing_stored(node);
}

static void a_reader_whose_version_has_left_the_backing_store_fails(void **state)
{
	struct node *node = *state;
	fake_put(node->fake, KEY, large_old);
	struct tier_reader *reader;
	assert_int_equal(node_open(node, KEY, INTENT_ANY_RANGE, &reader), STATUS_OK);
	fake_put(node->fake, KEY, successor_of(large_old));
	tier_reader_select(reader, 0, large_old.size);
	enum status status = reader_compare(reader, large_old.seed, 0, large_old.size);
	tier_reader_close(reader);
	assert_int_equal(status, STATUS_CHANGED);
	expect_settled(node,
	               successor_of(large_old)); /* a retry works, whatever `revalidate` says */
}

static void a_reader_outlives_the_eviction_of_its_object(void **state)
{
	struct node *node = *state;
	change(node, KEY, large_old);
	node_flush(node);
	struct tier_reader *reader = open_whole(node, large_old);
	uint64_t evicted_bytes = node_evict(node, "").bytes;
	fake_set_down(node->fake, true);
	enum status status = reader_compare(reader, large_old.seed, 0, large_old.size);
	tier_reader_close(reader);
	assert_int_equal(status, STATUS_OK);
	assert_int_equal(evicted_bytes, large_old.size);
}

static void read_in_a_crowd(struct node *node, struct content content)
{
	struct task *readers[crowd];
	fake_put(node->fake, KEY, content);
	fake_close_gate(node->fake, (struct gate){CALL_GET, GATE_MIDWAY});
	for (size_t i = 0; i < crowd; i++)
		readers[i] = task_start(node, run_read, KEY, content);
	await_held(node);
	let_others_run();
	fake_open_gate(node->fake);
	for (size_t i = 0; i < crowd; i++)
		assert_int_equal(task_finish(readers[i]), STATUS_OK);
	assert_int_equal(fake_census(node->fake).sent_bytes, content.size);
	audit_books(node);
}

static void sixteen_readers_of_a_small_object_make_one_fetch(void **state)
{
	struct node *node = *state;
	read_in_a_crowd(node, small_old);
	assert_int_equal(fake_census(node->fake).gets, 1);
}

static void sixteen_readers_of_a_large_object_fetch_each_byte_once(void **state)
{
	read_in_a_crowd(*state, (struct content){13, 20 * MIB + 5});
}

static void a_fetch_that_breaks_off_fails_its_readers_and_leaves_nothing(void **state)
{
	struct node *node = *state;
	struct task *readers[crowd];
	fake_put(node->fake, KEY, large_old);
	fake_close_gate(node->fake, (struct gate){CALL_GET, GATE_MIDWAY});
	for (size_t i = 0; i < crowd; i++)
		readers[i] = task_start(node, run_read, KEY, large_old);
	await_held(node);
	fake_set_down(node->fake, true);
	fake_open_gate(node->fake);
	for (size_t i = 0; i < crowd; i++)
		assert_int_equal(task_finish(readers[i]), STATUS_UNAVAILABLE);
	assert_int_equal(node_report(node).cached_bytes, 0);
	node_end_outage(node);
	expect_settled(node, large_old);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NODE_TEST(a_lookup_that_a_change_overtakes_leaves_no_trace),
		NODE_TEST(a_small_fill_that_a_change_overtakes_is_not_installed),
		NODE_TEST(a_large_fill_that_a_change_overtakes_is_not_installed),
		NODE_TEST(a_prefetch_that_a_change_overtakes_is_not_installed),
		NODE_TEST(a_revalidation_that_a_put_overtakes_does_not_drop_the_put),
		NODE_TEST(a_reader_does_not_join_a_fill_older_than_the_last_write),
		NODE_TEST(a_fill_from_the_last_backing_store_is_not_installed),
		NODE_TEST(a_reader_outlives_the_overwrite_of_its_uncached_object),
		NODE_TEST(a_reader_whose_version_has_left_the_backing_store_fails),
		NODE_TEST(a_reader_outlives_the_eviction_of_its_object),
		NODE_TEST(sixteen_readers_of_a_small_object_make_one_fetch),
		NODE_TEST(sixteen_readers_of_a_large_object_fetch_each_byte_once),
		NODE_TEST(a_fetch_that_breaks_off_fails_its_readers_and_leaves_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
