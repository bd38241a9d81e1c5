/* Errands that end one at a time, when the test lets them. */
#include "unit.h"

#include <semaphore.h>
#include <stdlib.h>

#include "runtime/runtime.h"
#include "tier/internal.h"

enum {
	demand_threads = 48, /* for one store, with those kept for serving */
	serving_count = 200,
};

static sem_t started, may_end;
static atomic_bool training_started;

static void run(struct errand *errand)
{
	if (errand->ticket.class == CLASS_TRAINING)
		training_started = true;
	sem_post(&started);
	sem_wait(&may_end);
}

static void post(struct errand *errand, struct link *link, struct ticket ticket)
{
	fiber_set_ticket(ticket);
	*errand = (struct errand){link, LANE_DEMAND, run};
	errand_post(errand);
}

static void a_store_that_is_busy_serving_still_works_for_training(void **state)
{
	(void)state;
	static struct errand errands[serving_count + 1];
	static struct tier tier;
	static struct link link = {.tier = &tier, .references = 1};
	struct problem problem;
	sem_init(&started, 0, 0);
	sem_init(&may_end, 0, 0);
	assert_true(errands_start(&tier.errands, &problem));
	for (size_t i = 0; i < serving_count; i++) {
		post(&errands[i], &link, (struct ticket){2, CLASS_SERVING});
		if (i < demand_threads)
			sem_wait(&started);
	}
	post(&errands[serving_count], &link, (struct ticket){3, CLASS_TRAINING});

	size_t ended = 0;
	for (; !training_started && ended < serving_count - demand_threads; ended++) {
		sem_post(&may_end);
		sem_wait(&started);
	}
	for (size_t i = ended; i < COUNT_OF(errands); i++)
		sem_post(&may_end);
	errands_stop(&tier.errands);
	assert_in_range(ended, 1, 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_store_that_is_busy_serving_still_works_for_training),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
