/* A limit that is lowered under a request. Old bytes at the new rate would take 17 minutes. */
#include "unit.h"

#include <unistd.h>

#include "sched/tenant.h"

enum {
	hang_s = 30
};

static void lower_from(uint32_t number, uint64_t bytes_per_second)
{
	struct tenant_terms terms = {CLASS_TRAINING, 1, bytes_per_second};
	struct tenant_visit visit;
	tenant_set_terms(number, terms);
	assert_true(tenant_begin(&visit, (struct ticket){number, CLASS_TRAINING}));
	for (int i = 0; i < 8; i++) /* into debt */
		tenant_charge(&visit, MIB);
	assert_true(tenant_step_bytes(&visit) >= MIB);

	terms.bytes_per_second = tenant_bytes_per_second_min;
	tenant_set_terms(number, terms);
	tenant_charge(&visit, MIB);
	assert_int_equal(tenant_step_bytes(&visit), tenant_bytes_per_second_min);
	tenant_end(&visit);
	tenant_forget(number);
}

static void a_request_under_way_is_slowed_and_not_stalled(void **state)
{
	(void)state;
	alarm(hang_s);
	lower_from(2, 50 * MIB);
	lower_from(3, 0);
	alarm(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_under_way_is_slowed_and_not_stalled),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
