#include "unit.h"

#include "cache/cache.h"
#include "runtime/runtime.h"

enum {
	cache_bytes = 32 << 20,
	hot_blocks = 200
};

static char bytes[cache_block_size_max];

static struct str block_of(struct cache_key key)
{
	size_t size =
		key.blob == 1 ? sizeof(bytes) : 1 + mix_u64(key.blob + key.block) % sizeof(bytes);
	memset(bytes, (int)(key.blob * 31 + key.block), size);
	return (struct str){bytes, size};
}

/* As a reader does. Returns whether it was a hit. */
static bool read_block(struct cache *cache, struct cache_key key, enum cache_offer why)
{
	struct str found;
	struct cache_hold hold;
	if (!cache_find(cache, key, &found, &hold)) {
		cache_offer(cache, key, block_of(key), why);
		return false;
	}
	assert_true(str_equal(found, block_of(key)));
	cache_release(hold);
	return true;
}

static unsigned read_hot_set(struct cache *cache, enum cache_offer why)
{
	unsigned hits = 0;
	for (uint32_t block = 0; block < hot_blocks; block++)
		hits += read_block(cache, (struct cache_key){1, block}, why);
	return hits;
}

static int create(void **state)
{
	struct problem problem;
	return !(*state = cache_create(cache_bytes, &problem));
}

static int destroy(void **state)
{
	cache_destroy(*state);
	return 0;
}

static void a_scan_of_any_kind_leaves_the_hot_blocks_alone(void **state)
{
	struct cache *cache = *state;
	assert_int_equal(read_hot_set(cache, CACHE_LARGE_READ), 0);
	for (int round = 0; round < 5; round++)
		read_hot_set(cache, CACHE_LARGE_READ);
	assert_int_equal(read_hot_set(cache, CACHE_LARGE_READ), hot_blocks);
	for (uint32_t block = 0; block < 5000; block++) { /* each kind is five times the cache */
		read_block(cache, (struct cache_key){2, block}, CACHE_LARGE_READ);
		read_block(cache, (struct cache_key){3, block}, CACHE_SMALL_READ);
		struct cache_key ahead = {4, block};
		cache_offer(cache, ahead, block_of(ahead), CACHE_READAHEAD);
		assert_true(read_block(cache, ahead, CACHE_SMALL_READ));
	}
	assert_int_equal(read_hot_set(cache, CACHE_LARGE_READ), hot_blocks);
}

static void a_held_block_keeps_its_bytes_while_all_else_turns_over(void **state)
{
	struct cache *cache = *state;
	struct cache_key key = {9, 9};
	struct str held;
	struct cache_hold hold;
	read_block(cache, key, CACHE_SMALL_READ);
	assert_true(cache_find(cache, key, &held, &hold));
	uint64_t seed = 1, hits = 0;
	for (uint32_t i = 0; i < 20000; i++) { /* a hot set that moves on */
		struct cache_key other = {2, i / 5 + (uint32_t)random_below(&seed, 300)};
		hits += read_block(cache, other, (enum cache_offer)random_below(&seed, 3));
	}
	assert_true(hits > 10000);
	assert_true(str_equal(held, block_of(key)));
	cache_release(hold);
}

static void read_twice_as(struct cache *cache, enum sched_class class, uint64_t blob)
{
	fiber_set_ticket((struct ticket){2, class});
	for (uint32_t turn = 0; turn < 20000; turn++)
		read_block(cache, (struct cache_key){blob, turn / 2}, CACHE_LARGE_READ);
}

static void only_serving_pushes_out_the_blocks_that_serving_uses(void **state)
{
	struct cache *cache = *state;
	fiber_set_ticket((struct ticket){1, CLASS_SERVING});
	for (int round = 0; round < 6; round++)
		read_hot_set(cache, CACHE_LARGE_READ);
	read_twice_as(cache, CLASS_TRAINING, 2);
	assert_int_equal(read_hot_set(cache, CACHE_LARGE_READ), hot_blocks);
	read_twice_as(cache, CLASS_SERVING, 3);
	assert_int_equal(read_hot_set(cache, CACHE_LARGE_READ), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_scan_of_any_kind_leaves_the_hot_blocks_alone,
	                                        create, destroy),
		cmocka_unit_test_setup_teardown(
			a_held_block_keeps_its_bytes_while_all_else_turns_over, create, destroy),
		cmocka_unit_test_setup_teardown(
			only_serving_pushes_out_the_blocks_that_serving_uses, create, destroy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
