#include "unit.h"

#include "runtime/runtime.h"
#include "sched/sched.h"
#include "telemetry/knobs.h"

enum {
	turns = 1000,
	io_bytes = 64 * 1024
};

static struct sched_queue *queue;
static unsigned served[class_count], total, in_flight, in_flight_peak;

static void use_the_drive(void *argument)
{
	struct ticket ticket = *(const struct ticket *)argument;
	while (total < turns) {
		sched_enter(queue, ticket, SCHED_WRITE, io_bytes);
		served[ticket.class] += total++ < turns;
		in_flight_peak = (unsigned)max_u64(in_flight_peak, ++in_flight);
		fiber_yield();
		in_flight--;
		sched_leave(queue, SCHED_WRITE, io_bytes);
	}
}

static void busy_classes_share_the_budget_by_weight_and_none_starves(void **state)
{
	(void)state;
	static struct ticket tickets[] = {
		{1, CLASS_SERVING}, {2, CLASS_TRAINING}, {0, CLASS_BACKGROUND}};
	struct problem problem;
	knob_set(KNOB_DRIVE_WRITE_BYTES, UINT64_C(2) * io_bytes);
	queue = sched_queue_create();
	assert_true(runtime_start(&(struct runtime_options){.threads = 1}, &problem));
	sched_enter(queue, tickets[0], SCHED_WRITE, GIB); /* holds everyone at the start line */
	for (size_t i = 0; i < 24; i++)
		assert_true(fiber_spawn(0, use_the_drive, &tickets[i % 3]));
	fiber_sleep_ms(100);
	sched_leave(queue, SCHED_WRITE, GIB);
	runtime_stop();
	sched_queue_destroy(queue);

	assert_int_equal(in_flight_peak, 2);
	assert_in_range(served[CLASS_SERVING], 740, 820);  /* 32 of 41 */
	assert_in_range(served[CLASS_TRAINING], 170, 220); /* 8 of 41 */
	assert_in_range(served[CLASS_BACKGROUND], 15, 35); /* 1 of 41 */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(busy_classes_share_the_budget_by_weight_and_none_starves),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
