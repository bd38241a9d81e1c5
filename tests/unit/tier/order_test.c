#include "unit.h"

#include <stdio.h>

#include "tier/order.h"

static uint64_t seed;

static uint64_t below(uint64_t limit)
{
	return mix_u64(++seed) % limit;
}

static bool note(struct order *order, uint64_t reader, uint64_t number)
{
	char key[32];
	snprintf(key, sizeof(key), "data/%08u", (unsigned)number);
	return order_note(order, reader, str_from(key)).data;
}

static void shuffled_epochs_are_not_taken_for_order(void **state)
{
	(void)state;
	static const unsigned counts[] = {3, 20, 40, 64, 130, 1000, 20000};
	static unsigned numbers[20000];
	for (size_t i = 0; i < COUNT_OF(counts); i++) {
		struct order *order = order_create();
		unsigned count = counts[i], ordered = 0;
		for (unsigned j = 0; j < count; j++)
			numbers[j] = j;
		for (unsigned turn = 0; turn < 20000; turn++) {
			unsigned at = turn % count, other = at + (unsigned)below(count - at);
			unsigned number = numbers[other];
			numbers[other] = numbers[at];
			numbers[at] = number;
			ordered += note(order, 1, number);
		}
		assert_int_equal(ordered, 0);
		order_destroy(order);
	}
}

static void jobs_with_several_streams_are_found_over_epochs(void **state)
{
	(void)state;
	enum {
		job_count = 3,
		stream_count = 8,
		sample_count = 1500,
		turns = 4 * job_count * sample_count
	};
	struct order *order = order_create();
	unsigned held[job_count][stream_count], next[job_count], ordered = 0;
	for (size_t job = 0; job < job_count; job++)
		for (next[job] = 0; next[job] < stream_count; next[job]++)
			held[job][next[job]] = next[job];
	for (unsigned turn = 0; turn < turns; turn++) {
		size_t job = below(job_count);
		unsigned *sample = &held[job][below(stream_count)];
		ordered += note(order, 1, job * sample_count + *sample % sample_count);
		*sample = next[job]++;
	}
	assert_in_range(ordered, turns / 2, turns);
	order_destroy(order);
}

static void readers_do_not_continue_each_others_chains(void **state)
{
	(void)state;
	struct order *order = order_create();
	for (unsigned number = 0; number <= order_chain_min; number++)
		assert_int_equal(note(order, 16, number), number == order_chain_min);
	assert_false(note(order, 32, order_chain_min + 1));
	assert_false(note(order, 16, order_chain_min));
	assert_true(note(order, 16, order_chain_min + 1));
	order_destroy(order);
}

static void the_folder_widens_as_the_reader_leaves_it(void **state)
{
	(void)state;
	struct order *order = order_create();
	char key[] = "set/a/A";
	for (; key[6] < 'A' + order_chain_min; key[6]++)
		order_note(order, 1, str_from(key));
	assert_true(str_equal(order_note(order, 1, str_from(key)), STR("set/a/")));
	assert_true(str_equal(order_note(order, 1, STR("set/b/A")), STR("set/")));
	assert_true(str_equal(order_note(order, 1, STR("set/b/B")), STR("set/")));
	struct str whole = order_note(order, 1, STR("test"));
	assert_true(whole.data && !whole.size);
	order_destroy(order);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shuffled_epochs_are_not_taken_for_order),
		cmocka_unit_test(jobs_with_several_streams_are_found_over_epochs),
		cmocka_unit_test(readers_do_not_continue_each_others_chains),
		cmocka_unit_test(the_folder_widens_as_the_reader_leaves_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
