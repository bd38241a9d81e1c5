#include "http/pace.h"
#include "unit.h"

#define SECOND_NS UINT64_C(1000000000)

/* The seconds until a client that moves so much in each runs out, or 0 if it lasts an hour. */
static unsigned seconds_survived(struct pace pace, uint64_t bytes_per_second)
{
	for (unsigned second = 1; second <= 3600; second++) {
		pace_record(&pace, SECOND_NS, bytes_per_second);
		if (!pace_patience_ms(&pace))
			return second;
	}
	return 0;
}

static void only_a_client_below_the_least_rate_runs_out(void **state)
{
	(void)state;
	struct pace pace = pace_begin(60 * 1000);
	assert_int_equal(seconds_survived(pace, 0), 60);
	assert_int_equal(seconds_survived(pace, 1), 61);
	assert_int_equal(seconds_survived(pace, http_bytes_per_second_min / 2), 120);
	assert_int_equal(seconds_survived(pace, http_bytes_per_second_min), 0);
}

static void a_burst_earns_back_the_stall_timeout_and_no_more(void **state)
{
	(void)state;
	struct pace pace = pace_begin(60 * 1000);
	pace_record(&pace, 59 * SECOND_NS, GIB);
	assert_int_equal(seconds_survived(pace, 0), 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_client_below_the_least_rate_runs_out),
		cmocka_unit_test(a_burst_earns_back_the_stall_timeout_and_no_more),
	};
	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
