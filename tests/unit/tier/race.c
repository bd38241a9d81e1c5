#include "tier/race.h"

const struct content small_old = {11, 3000}, large_old = {12, 5 * MIB + 77};

struct content successor_of(struct content content)
{
	return (struct content){content.seed + 100, content.size};
}

void let_others_run(void)
{
	nanosleep(&(struct timespec){0, 50 * 1000 * 1000}, NULL);
}

void hold_one(struct node *node, unsigned calls, enum gate_place place)
{
	fake_close_gate(node->fake, (struct gate){calls, place, .once = true});
}

void await_held(struct node *node)
{
	AWAIT(fake_held_calls(node->fake));
}

void change(struct node *node, const char *key, struct content content)
{
	assert_int_equal(content.seed ? node_put(node, key, content) : node_delete(node, key),
	                 STATUS_OK);
}

void hurry_drain(struct node *node)
{
	struct tier_flush flush = {STR("")};
	assert_int_equal(tier_flush(node->tier, &node->fixture.bucket, &flush, 0), STATUS_OK);
}

void expect_settled(struct node *node, struct content content)
{
	expect_read(node, KEY, content);
	node_flush(node);
	assert_true(fake_holds(node->fake, KEY, content));
	expect_read(node, KEY, content);
	node_restart(node);
	expect_read(node, KEY, content);
	audit_books(node);
}

void start_afresh(struct node *node)
{
	change(node, KEY, NOTHING);
	node_flush(node);
}

enum status run_stat(struct task *task)
{
	struct arena arena = {0};
	struct object_info info;
	enum status status = tier_stat(
		task->node->tier, fixture_name(&task->node->fixture, task->key), &arena, &info);
	arena_clear(&arena);
	return status;
}
