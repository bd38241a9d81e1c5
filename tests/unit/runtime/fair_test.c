#include "unit.h"

#include "runtime/fair.h"

/* Waiters that queue again as soon as they are served. */
struct crowd {
	struct ticket ticket;
	size_t size;
	uint64_t cost;
	uint64_t served;
};

static struct fair_queue queue;
static struct fair_item items[256];

static void serve(struct crowd *crowds, size_t count, unsigned turns, uint64_t start)
{
	struct crowd *owners[COUNT_OF(items)];
	size_t used = 0;
	fair_init(&queue);
	queue.now = start;
	for (size_t i = 0; i < class_count; i++)
		queue.classes[i].now = start;
	for (struct crowd *crowd = crowds; crowd < crowds + count; crowd++) {
		for (size_t i = 0; i < crowd->size; i++) {
			owners[used] = crowd;
			fair_add(&queue, &items[used++], crowd->ticket, crowd->cost);
		}
	}
	while (turns--) {
		struct fair_item *next = fair_next(&queue, NULL, NULL);
		fair_take(&queue, next);
		owners[next - items]->served += next->cost;
		fair_add(&queue, next, next->ticket, next->cost);
	}
}

static void classes_share_128_to_8_to_1_however_many_tenants_they_have(void **state)
{
	(void)state;
	struct crowd crowds[] = {{{1, CLASS_SERVING}, 2, 1},
	                         {{2, CLASS_TRAINING, 1000}, 50, 1},
	                         {{3, CLASS_TRAINING, 1000}, 50, 1},
	                         {TICKET_BACKGROUND, 2, 1}};
	serve(crowds, COUNT_OF(crowds), 13700, 0);
	assert_in_range(crowds[0].served, 12790, 12810);
	assert_in_range(crowds[1].served, 395, 405);
	assert_in_range(crowds[2].served, 395, 405);
	assert_in_range(crowds[3].served, 98, 102);
}

static void weights_hold_against_more_and_larger_items_and_across_the_wrap(void **state)
{
	(void)state;
	struct crowd crowds[] = {{{1, CLASS_TRAINING, 3}, 2, 100}, {{2, CLASS_TRAINING}, 200, 700}};
	serve(crowds, COUNT_OF(crowds), 20000, UINT64_MAX - 1000000);
	assert_in_range(100 * crowds[0].served / crowds[1].served, 297, 303);
}

static void a_serving_item_passes_all_who_wait(void **state)
{
	(void)state;
	struct crowd crowds[] = {{{1, CLASS_TRAINING}, 100, 500}, {TICKET_BACKGROUND, 5, 500}};
	serve(crowds, COUNT_OF(crowds), 1003, 0);
	fair_add(&queue, &items[200], (struct ticket){2, CLASS_SERVING}, 500);
	assert_ptr_equal(fair_next(&queue, NULL, NULL), &items[200]);
}

static bool is_not_first_tenant(const struct fair_item *item, void *context)
{
	(void)context;
	return item->ticket.tenant != 1;
}

static void a_refused_tenant_holds_up_no_other_and_keeps_its_order(void **state)
{
	(void)state;
	fair_init(&queue);
	for (uint32_t i = 0; i < 4; i++)
		fair_add(&queue, &items[i], (struct ticket){1 + i / 3, CLASS_TRAINING}, 1);
	assert_ptr_equal(fair_next(&queue, is_not_first_tenant, NULL), &items[3]);
	fair_take(&queue, &items[3]);
	assert_null(fair_next(&queue, is_not_first_tenant, NULL));
	for (size_t i = 0; i < 3; i++) {
		assert_ptr_equal(fair_next(&queue, NULL, NULL), &items[i]);
		fair_take(&queue, &items[i]);
	}
	assert_int_equal(queue.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(classes_share_128_to_8_to_1_however_many_tenants_they_have),
		cmocka_unit_test(weights_hold_against_more_and_larger_items_and_across_the_wrap),
		cmocka_unit_test(a_serving_item_passes_all_who_wait),
		cmocka_unit_test(a_refused_tenant_holds_up_no_other_and_keeps_its_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
