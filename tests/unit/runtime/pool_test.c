#include "unit.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/pool.h"
#include "runtime/runtime.h"

static struct pool *pool;
static atomic_int overlaps, rounds;

static int create_pool(void **state)
{
	(void)state;
	struct problem problem;
	pool = pool_create(4 * MIB, &problem);
	return !pool;
}

static int destroy_pool(void **state)
{
	(void)state;
	pool_destroy(pool);
	return 0;
}

static void churn(void *argument)
{
	uint64_t seed = *(const uint64_t *)argument;
	char mark = (char)seed;
	for (int round = 0; round < 200; round++, rounds++) {
		size_t size = 1 + random_below(&seed, MIB >> random_below(&seed, 9));
		struct buffer held[] = {pool_take(pool, size, round % 7 == 0),
		                        pool_try_take(pool, size)};
		for (size_t i = 0; i < 2; i++)
			for (size_t at = 0; at < held[i].size; at += 4096)
				held[i].data[at] = mark;
		fiber_yield();
		overlaps += held[0].size < size || (uintptr_t)held[0].data % 4096;
		for (size_t i = 0; i < 2; i++) {
			for (size_t at = 0; at < held[i].size; at += 4096)
				overlaps += held[i].data[at] != mark;
			pool_give(pool, &held[i]);
		}
	}
}

static void many_takers_share_a_small_pool_without_overlap_or_deadlock(void **state)
{
	(void)state;
	struct problem problem;
	uint64_t seeds[64];
	assert_true(runtime_start(&(struct runtime_options){.threads = 2}, &problem));
	for (unsigned i = 0; i < COUNT_OF(seeds); i++) {
		seeds[i] = i;
		assert_true(fiber_spawn(i % 2, churn, &seeds[i]));
	}
	runtime_stop();
	assert_int_equal(rounds, 64 * 200);
	assert_int_equal(overlaps, 0);

	struct buffer whole[4];
	for (size_t i = 0; i < 4; i++)
		whole[i] = pool_take(pool, MIB, true); /* every split has been joined again */
	for (size_t i = 0; i < 4; i++)
		pool_give(pool, &whole[i]);
}

static void extra_buffers_leave_a_quarter_for_those_who_have_none(void **state)
{
	(void)state;
	struct buffer held[4];
	for (size_t i = 0; i < 4; i++)
		held[i] = pool_try_take(pool, MIB);
	assert_non_null(held[2].data);
	assert_null(held[3].data);
	for (size_t i = 0; i < 4; i++)
		pool_give(pool, &held[i]);
}

static void take_and_give(void *unused)
{
	(void)unused;
	struct buffer buffer = pool_take(pool, 128 * KIB, false);
	pool_give(pool, &buffer);
}

static void a_tenant_with_stalled_connections_leaves_buffers_to_the_others(void **state)
{
	(void)state;
	struct buffer held[32];
	size_t count = 0;
	fiber_set_ticket((struct ticket){7, CLASS_TRAINING});
	while ((held[count] = pool_try_take(pool, 128 * KIB)).data)
		count++;
	assert_int_equal(count, 24);
	held[count++] = pool_take(pool, 128 * KIB, false);
	held[count++] = pool_take(pool, 128 * KIB, false);
	struct problem problem;
	assert_true(runtime_start(&(struct runtime_options){.threads = 1}, &problem));
	assert_true(fiber_spawn(0, take_and_give, NULL));
	while (!pool_is_contended(pool))
		fiber_sleep_ms(1);

	fiber_set_ticket((struct ticket){8, CLASS_TRAINING});
	assert_false(pool_is_contended(pool));
	held[count++] = pool_try_take(pool, 128 * KIB);
	assert_non_null(held[count - 1].data);
	held[count++] = pool_take(pool, 128 * KIB, false);
	while (count)
		pool_give(pool, &held[--count]);
	runtime_stop();
}

static struct buffer tiny[200];

static void take_tiny_buffers(void *argument)
{
	for (struct buffer *buffer = argument; buffer < tiny + COUNT_OF(tiny); buffer += 4) {
		*buffer = pool_take(pool, 16 * KIB, false);
		memset(buffer->data, (int)(buffer - tiny), buffer->size);
	}
}

/* It has two shelves, so one thread overruns its shelf and one has none. */
static void tiny_buffers_do_not_overlap_and_may_come_back_from_any_thread(void **state)
{
	(void)state;
	struct problem problem;
	struct pool *small = pool;
	pool = pool_create(64 * MIB, &problem);
	for (int round = 0; round < 2; round++) {
		assert_true(runtime_start(&(struct runtime_options){.threads = 3}, &problem));
		for (unsigned i = 0; i < 4; i++)
			assert_true(fiber_spawn(i % 3, take_tiny_buffers, &tiny[i]));
		runtime_stop();
		for (size_t i = 0; i < COUNT_OF(tiny); i++) {
			assert_int_equal((uint8_t)tiny[i].data[0], i);
			assert_int_equal((uint8_t)tiny[i].data[16 * KIB - 1], i);
			pool_give(pool, &tiny[i]);
		}
	}
	pool_destroy(pool); /* which checks that nothing is missing */
	pool = small;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(many_takers_share_a_small_pool_without_overlap_or_deadlock),
		cmocka_unit_test(tiny_buffers_do_not_overlap_and_may_come_back_from_any_thread),
		cmocka_unit_test(extra_buffers_leave_a_quarter_for_those_who_have_none),
		cmocka_unit_test(a_tenant_with_stalled_connections_leaves_buffers_to_the_others),
	};
	return cmocka_run_group_tests(tests, create_pool, destroy_pool);
}
