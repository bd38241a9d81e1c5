/* Races with a drain, a listing or a conditional write that is held in the backing store. */
#include "tier/race.h"

#include "base/pairs.h"

static enum status run_put(struct task *task)
{
	return node_put(task->node, task->key, task->content);
}

static enum status run_create(struct task *task)
{
	struct write_request request = {fixture_name(&task->node->fixture, task->key),
	                                .size = task->content.size};
	struct object_info info;
	return node_write(task->node, request, task->content, 0,
	                  (struct write_commit){.condition = if_absent}, &info);
}

static void race_a_drain(struct node *node, struct content drained, struct content next)
{
	for (enum gate_place place = GATE_BEFORE; place <= GATE_AFTER; place++) {
		change(node, KEY, (struct content){99, 10});
		node_flush(node);
		hold_one(node, CALL_PUT | CALL_DELETE, place);
		change(node, KEY, drained);
		hurry_drain(node);
		await_held(node);

		change(node, KEY, next);
		hurry_drain(node);
		expect_read(node, KEY, next);
		assert_int_equal(node_evict(node, "").objects, 0);
		assert_int_equal(audit_key(node, KEY), next.seed ? KEY_DIRTY : KEY_TOMBSTONE);
		fake_open_gate(node->fake);
		expect_settled(node, next);
	}
	start_afresh(node);
	node_expect_nothing_stored(node);
}

static void an_overwrite_during_a_drain_is_drained_too(void **state)
{
	race_a_drain(*state, large_old, successor_of(large_old));
}

static void a_delete_during_a_drain_outlasts_it(void **state)
{
	race_a_drain(*state, large_old, NOTHING);
}

static void a_put_during_the_drain_of_a_delete_outlasts_it(void **state)
{
	race_a_drain(*state, NOTHING, small_old);
}

/* Or the backing store would for a while have the checkpoint under neither name. */
static void a_rename_deletes_its_source_only_after_its_target_is_drained(void **state)
{
	struct node *node = *state;
	change(node, "draft", small_old);
	node_flush(node);
	hold_one(node, CALL_PUT, GATE_BEFORE);
	struct copy_request rename = {fixture_name(&node->fixture, "draft"),
	                              fixture_name(&node->fixture, KEY), .remove_source = true};
	struct object_info info;
	assert_int_equal(tier_copy(node->tier, &rename, TEST_TICKET, &info), STATUS_OK);
	hurry_drain(node);
	await_held(node);
	let_others_run();
	assert_true(fake_holds(node->fake, "draft", small_old));
	fake_open_gate(node->fake);
	expect_settled(node, small_old);
	assert_true(fake_holds(node->fake, "draft", NOTHING));
}

static void a_refused_key_is_reported_and_holds_up_no_other(void **state)
{
	struct node *node = *state;
	fake_set_habits(node->fake, (struct fake_habits){.refused_prefix = KEY});
	change(node, KEY, small_old);
	change(node, "other", small_old);
	struct tier_flush flush = node_try_flush(node, "");
	assert_true(flush.stuck);
	assert_int_equal(flush.keys, 1);
	assert_true(fake_holds(node->fake, "other", small_old));
	struct tier_report report = node_report(node);
	assert_int_equal(report.dirty_bytes, small_old.size);
	assert_int_equal(report.stuck_count, 1);
	assert_string_equal(report.stuck[0].key.data, KEY);
	assert_string_equal(report.stuck[0].reason.data, "over quota");
	assert_int_equal(node_configure(node, "backing", "", false), STATUS_NOT_EMPTY);

	fake_set_habits(node->fake, (struct fake_habits){0});
	node_flush(node);
	assert_int_equal(node_report(node).stuck_count, 0);
	expect_settled(node, small_old);
}

static void tags_set_during_a_drain_reach_the_backing_store(void **state)
{
	struct node *node = *state;
	struct text tags = {0};
	pairs_append(&tags, STR("step"), STR("7"));
	struct str kept = arena_copy(&node->fixture.arena, text_str(&tags));
	text_free(&tags);
	hold_one(node, CALL_PUT, GATE_AFTER);
	change(node, KEY, small_old);
	hurry_drain(node);
	await_held(node);
	assert_int_equal(
		tier_set_tags(node->tier, fixture_name(&node->fixture, KEY), kept, TEST_TICKET),
		STATUS_OK);
	fake_open_gate(node->fake);
	expect_settled(node, small_old);

	struct backing_object object;
	assert_true(fake_stat(node->fake, KEY, &node->fixture.arena, &object));
	assert_true(str_equal(object.tags, kept));
}

static void a_drain_that_a_stop_cuts_off_is_done_again_and_tidied(void **state)
{
	struct node *node = *state;
	hold_one(node, CALL_PUT, GATE_BEFORE);
	change(node, KEY, large_old);
	hurry_drain(node);
	await_held(node);
	assert_int_equal(fake_census(node->fake).leftovers, 1);
	node_restart(node);
	expect_settled(node, large_old);
	start_afresh(node);
	node_expect_nothing_stored(node);
}

static void note_key(const struct list_entry *entry, void *context)
{
	text_printf(context, "%.*s ", STR_ARG(entry->key));
}

static enum status run_list(struct task *task)
{
	struct text keys = {0};
	bool truncated;
	struct list_request request = {&task->node->fixture.bucket, .limit = 1000};
	enum status status =
		tier_list_objects(task->node->tier, &request, note_key, &keys, &truncated);
	if (!status && !str_equal(text_str(&keys), str_from(task->key)))
		status = STATUS_INVALID;
	text_free(&keys);
	return status;
}

/* The backing store's page is older than the drain, and the index by then knows of neither key. */
static void a_listing_sees_changes_that_settle_while_it_waits(void **state)
{
	struct node *node = *state;
	fake_put(node->fake, "deleted", small_old);
	fake_put(node->fake, "kept", small_old);
	fake_set_habits(node->fake, (struct fake_habits){.refused_prefix = ""});
	change(node, "deleted", NOTHING);
	change(node, "written", small_old);
	hold_one(node, CALL_LIST, GATE_AFTER);
	struct task *task = task_start(node, run_list, "kept written ", NOTHING);
	await_held(node);

	fake_set_habits(node->fake, (struct fake_habits){0});
	node_flush(node);
	assert_int_equal(node_evict(node, "").objects, 1);
	fake_open_gate(node->fake);
	assert_int_equal(task_finish(task), STATUS_OK);
}

static void create_in_a_crowd(struct node *node)
{
	struct task *writers[crowd];
	struct content winner = NOTHING;
	fake_close_gate(node->fake, (struct gate){CALL_HEAD, GATE_AFTER});
	for (size_t i = 0; i < crowd; i++)
		writers[i] = task_start(node, run_create, KEY, (struct content){i + 1, 5000});
	await_held(node);
	let_others_run();
	fake_open_gate(node->fake);
	for (size_t i = 0; i < crowd; i++) {
		enum status status = task_finish(writers[i]);
		assert_int_equal(status,
		                 status || winner.seed ? STATUS_CONDITION_FAILED : STATUS_OK);
		if (!status)
			winner = writers[i]->content;
	}
	assert_int_not_equal(winner.seed, 0);
	expect_settled(node, winner);
	assert_int_equal(fake_census(node->fake).puts, 1);
}

static void one_of_sixteen_creators_wins_in_write_back(void **state)
{
	create_in_a_crowd(*state);
}

static void one_of_sixteen_creators_wins_in_write_through(void **state)
{
	node_set(*state, "write", "through");
	create_in_a_crowd(*state);
}

/* The index looks the same before and after the put, which was drained and evicted. */
static void a_creator_does_not_trust_a_lookup_that_a_put_overtook(void **state)
{
	struct node *node = *state;
	hold_one(node, CALL_HEAD, GATE_AFTER);
	struct task *lookup = task_start(node, run_stat, KEY, NOTHING);
	await_held(node);
	change(node, KEY, small_old);
	node_flush(node);
	node_evict(node, "");
	struct task *creator = task_start(node, run_create, KEY, successor_of(small_old));
	let_others_run();
	fake_open_gate(node->fake);
	assert_int_equal(task_finish(creator), STATUS_CONDITION_FAILED);
	assert_int_equal(task_finish(lookup), STATUS_NOT_FOUND);
	expect_settled(node, small_old);
}

static void a_creator_loses_to_another_node_where_conditions_are_honoured(void **state)
{
	struct node *node = *state;
	node_set(node, "write", "through");
	fake_set_habits(node->fake, (struct fake_habits){.honours_conditions = true});
	hold_one(node, CALL_PUT, GATE_BEFORE);
	struct task *creator = task_start(node, run_create, KEY, successor_of(small_old));
	await_held(node);
	fake_put(node->fake, KEY, small_old);
	fake_open_gate(node->fake);
	assert_int_equal(task_finish(creator), STATUS_CONDITION_FAILED);
	expect_settled(node, small_old);
}

static void a_write_through_waits_for_the_drain_of_its_key(void **state)
{
	struct node *node = *state;
	hold_one(node, CALL_PUT, GATE_BEFORE);
	change(node, KEY, small_old);
	hurry_drain(node);
	await_held(node);
	node_set(node, "write", "through");
	struct task *writer = task_start(node, run_put, KEY, successor_of(small_old));
	let_others_run();
	fake_open_gate(node->fake);
	assert_int_equal(task_finish(writer), STATUS_OK);
	assert_true(fake_holds(node->fake, KEY, successor_of(small_old)));
	expect_settled(node, successor_of(small_old));
}

/* Or this node would show the old object for ever, and all others the new one. */
static void a_write_through_whose_answer_was_lost_leaves_no_stale_copy(void **state)
{
	struct node *node = *state;
	node_set(node, "write", "through");
	change(node, KEY, small_old);
	fake_set_habits(node->fake, (struct fake_habits){.lost_answers = 1});
	assert_int_equal(node_put(node, KEY, successor_of(small_old)), STATUS_UNAVAILABLE);
	node_end_outage(node);
	expect_settled(node, successor_of(small_old));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NODE_TEST(an_overwrite_during_a_drain_is_drained_too),
		NODE_TEST(a_delete_during_a_drain_outlasts_it),
		NODE_TEST(a_put_during_the_drain_of_a_delete_outlasts_it),
		NODE_TEST(a_rename_deletes_its_source_only_after_its_target_is_drained),
		NODE_TEST(a_refused_key_is_reported_and_holds_up_no_other),
		NODE_TEST(tags_set_during_a_drain_reach_the_backing_store),
		NODE_TEST(a_drain_that_a_stop_cuts_off_is_done_again_and_tidied),
		NODE_TEST(a_listing_sees_changes_that_settle_while_it_waits),
		NODE_TEST(one_of_sixteen_creators_wins_in_write_back),
		NODE_TEST(one_of_sixteen_creators_wins_in_write_through),
		NODE_TEST(a_creator_does_not_trust_a_lookup_that_a_put_overtook),
		NODE_TEST(a_creator_loses_to_another_node_where_conditions_are_honoured),
		NODE_TEST(a_write_through_waits_for_the_drain_of_its_key),
		NODE_TEST(a_write_through_whose_answer_was_lost_leaves_no_stale_copy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
