#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "monitor/diagnosis.h"

#define MS UINT64_C(1000000)

static struct sample sample;

static struct usage *tenant(const char *name, enum sched_class class, uint64_t requests)
{
	struct tenant_load *one = &sample.tenants[sample.tenant_count++];
	one->tenant = (struct tally_tenant){(uint32_t)sample.tenant_count, class};
	snprintf(one->tenant.name, sizeof(one->tenant.name), "%s", name);
	one->load.usage.counts[USAGE_REQUESTS] = requests;
	one->load.usage.spent_ns[WAIT_CPU] = requests * 20 * 1000;
	return &one->load.usage;
}

static void read_from_drives(struct usage *usage, uint64_t bytes, uint64_t duration_ms)
{
	usage->counts[USAGE_READS] = usage->counts[USAGE_DRIVE_IOS] = usage->counts[USAGE_REQUESTS];
	usage->counts[USAGE_SENT_BYTES] = usage->counts[USAGE_DRIVE_READ_BYTES] = bytes;
	usage->counts[USAGE_DRIVE_US] = duration_ms * 1000;
	usage->spent_ns[WAIT_DRIVE] = duration_ms * MS;
}

/* Diagnoses the sample, `busy` times over and then idle, and clears it. */
static void expect_over(unsigned busy, unsigned idle, const char *ranking, const char *words)
{
	struct span *span = must_calloc(1, sizeof(*span));
	sample.duration_ms = 1000;
	for (unsigned i = 0; i < busy + idle; i++) {
		sample.tenant_count *= i < busy;
		span_add(span, &sample);
	}
	json_t *answer = diagnose(
		span, &(struct viewer){true, .threads = 2, .folders = {"/fast", "/slow\xff"}});
	json_t *findings = json_object_get(answer, "findings");
	char found[256] = "", *all = json_dumps(answer, 0);
	for (size_t i = 0; i < json_array_size(findings); i++) {
		const char *name, *cause;
		assert_false(json_unpack(json_array_get(findings, i), "{ss ss}", "tenant", &name,
		                         "cause", &cause));
		snprintf(found + strlen(found), sizeof(found) - strlen(found), "%s%s:%s",
		         i ? " " : "", name, cause);
	}
	assert_string_equal(found, ranking);
	assert_true(all && strstr(all, words));
	free(all);
	json_decref(answer);
	free(span);
	sample = (struct sample){0};
}

static void expect(const char *ranking, const char *words)
{
	expect_over(5, 0, ranking, words);
}

static void each_wait_is_named_with_its_own_advice(void **state)
{
	(void)state;
	static const struct {
		const char *ranking, *words;
	} cases[wait_count] = {
		[WAIT_CLIENT] = {"a:network", "faster link"},
		[WAIT_THREAD] = {"a:cpu", "waited 90 ms for a thread"},
		[WAIT_LIMIT] = {"a:limit", "its limits"},
		[WAIT_WEIGHT] = {"a:weight", "raise its weight"},
		[WAIT_MEMORY] = {"a:memory", "--memory"},
		[WAIT_DRIVE_QUEUE] = {"a:drive", "add drives"},
		[WAIT_LOCK] = {"a:lock", "more keys"},
		[WAIT_CPU] = {"a:cpu", "0.9 of 2 threads"},
		[WAIT_DRIVE] = {"a:drive", "add drives"},
		[WAIT_COMMIT] = {"a:commit", "syncs slowly"},
		[WAIT_BACKING] = {"a:backing", "stoker prefetch"},
		[WAIT_ROOM] = {"a:room", "--disk"},
	};
	for (size_t wait = 0; wait < wait_count; wait++) {
		tenant("a", CLASS_TRAINING, 10)->spent_ns[wait] = 900 * MS;
		expect(cases[wait].ranking, cases[wait].words);
	}
}

static void a_busy_server_on_sound_drives_is_healthy(void **state)
{
	(void)state;
	read_from_drives(tenant("loader", CLASS_TRAINING, 20000), 2 * GIB, 4000);
	read_from_drives(tenant("model", CLASS_SERVING, 500), 32 * MIB, 150);
	expect("", "healthy");
}

static void one_slow_request_is_no_finding_but_a_burst_in_a_quiet_hour_is(void **state)
{
	(void)state;
	tenant("a", CLASS_TRAINING, 1)->spent_ns[WAIT_BACKING] = 600 * MS;
	expect_over(1, 3599, "", "healthy");
	tenant("a", CLASS_TRAINING, 16)->spent_ns[WAIT_ROOM] = 16000 * MS;
	expect_over(10, 3590, "a:room", "waiting");
}

static void findings_are_ranked_by_class_and_then_by_excess(void **state)
{
	(void)state;
	struct usage *trainer = tenant("trainer", CLASS_TRAINING, 100);
	trainer->spent_ns[WAIT_CLIENT] = 3000 * MS;
	trainer->spent_ns[WAIT_BACKING] = 6000 * MS;
	trainer->counts[USAGE_ERRORS] = 10;
	tenant("model", CLASS_SERVING, 10)->spent_ns[WAIT_BACKING] = 150 * MS;
	expect("model:backing trainer:backing trainer:network trainer:errors",
	       "10% of the requests");
}

static void the_one_slow_drive_is_named(void **state)
{
	(void)state;
	read_from_drives(tenant("a", CLASS_TRAINING, 200), 200 * MIB, 5100);
	sample.drives[0] = (struct drive_work){100, 100 * MIB, 100 * MS};
	sample.drives[1] = (struct drive_work){100, 100 * MIB, 5000 * MS};
	expect("a:drive", "Drive 1 at /slow? stands out: 50 ms");
}

static void a_neighbour_must_keep_the_resource_busy(void **state)
{
	(void)state;
	read_from_drives(tenant("victim", CLASS_TRAINING, 10), MIB, 900);
	read_from_drives(tenant("brief", CLASS_TRAINING, 50), 50 * MIB, 40);
	expect("victim:drive", "waiting");

	read_from_drives(tenant("victim", CLASS_BACKGROUND, 10), MIB, 900);
	read_from_drives(tenant("hog", CLASS_SERVING, 2000), 2 * GIB, 30000);
	expect("victim:neighbour hog:drive", "behind hog");

	tenant("victim", CLASS_TRAINING, 100)->spent_ns[WAIT_THREAD] = 900 * MS;
	tenant("hog", CLASS_TRAINING, 45000);
	expect("victim:neighbour", "which takes most of the server's CPU");
}

static void one_that_reads_from_ram_and_waits_to_write_gets_advice_on_writes(void **state)
{
	(void)state;
	for (int backed = 0; backed < 2; backed++) {
		struct usage *usage = tenant("a", CLASS_TRAINING, 100);
		usage->counts[USAGE_SENT_BYTES] = GIB;
		usage->counts[USAGE_RECEIVED_BYTES] = usage->counts[USAGE_DRIVE_WRITTEN_BYTES] =
			MIB;
		usage->spent_ns[backed ? WAIT_BACKING : WAIT_DRIVE] = 900 * MS;
		expect(backed ? "a:backing" : "a:drive", backed ? "write=back" : "striped");
	}
}

/* What tenant `number` is told of the sample, as JSON, and clears it. */
static char *told_to(uint32_t number)
{
	struct span *span = must_calloc(1, sizeof(*span));
	sample.duration_ms = 1000;
	span_add(span, &sample);
	json_t *answer = diagnose(span, &(struct viewer){false, number});
	char *all = json_dumps(answer, 0);
	json_decref(answer);
	free(span);
	sample = (struct sample){0};
	return all;
}

static void a_tenant_learns_neither_name_nor_figures_of_its_neighbour(void **state)
{
	(void)state;
	static const enum wait waits[] = {WAIT_THREAD, WAIT_DRIVE, WAIT_COMMIT, WAIT_MEMORY};
	for (size_t i = 0; i < COUNT_OF(waits); i++) {
		char *told[2];
		/* The totals, which any key may see, are the same both times. */
		for (uint64_t turn = 0; turn < 2; turn++) {
			tenant("victim", CLASS_TRAINING, 10)->spent_ns[waits[i]] = 900 * MS;
			uint64_t more = 1000 * turn;
			read_from_drives(tenant("hog", CLASS_TRAINING, 45000 + more),
			                 (2000 + more) * MIB, 30000 + more);
			tenant("third", CLASS_TRAINING, 2000 - more);
			told[turn] = told_to(1);
		}
		assert_true(strstr(told[0], "behind another key") && !strstr(told[0], "hog"));
		assert_string_equal(told[0], told[1]);
		free(told[0]);
		free(told[1]);
	}
}

static void a_key_among_the_others_is_not_told_that_no_request_came(void **state)
{
	(void)state;
	tenant(TALLY_OTHERS, CLASS_TRAINING, 10);
	sample.tenants[0].tenant.number = TALLY_OTHERS_NUMBER;
	char *told = told_to(7);
	assert_non_null(strstr(told, "not among the busiest"));
	free(told);
}

static void a_long_span_has_each_second_once_and_reaches_the_present(void **state)
{
	(void)state;
	static const uint64_t spans[] = {1, 600, 601, 1800, 21600, UINT64_MAX};
	for (uint64_t newest = 0; newest < 30000; newest += 7) {
		for (size_t i = 0; i < COUNT_OF(spans); i++) {
			struct sample_run runs[resolution_count];
			monitor_cover(newest, spans[i], runs);
			struct sample_run fine = runs[RESOLUTION_FINE],
					  coarse = runs[RESOLUTION_COARSE];
			uint64_t wanted = min_u64(spans[i], newest);
			assert_true(fine.last == newest && newest - fine.after <= 600);
			assert_true(!coarse.last || coarse.last * 30 == fine.after);
			assert_in_range(newest - fine.after + (coarse.last - coarse.after) * 30,
			                wanted, wanted + 29);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_wait_is_named_with_its_own_advice),
		cmocka_unit_test(a_busy_server_on_sound_drives_is_healthy),
		cmocka_unit_test(one_slow_request_is_no_finding_but_a_burst_in_a_quiet_hour_is),
		cmocka_unit_test(findings_are_ranked_by_class_and_then_by_excess),
		cmocka_unit_test(the_one_slow_drive_is_named),
		cmocka_unit_test(a_neighbour_must_keep_the_resource_busy),
		cmocka_unit_test(one_that_reads_from_ram_and_waits_to_write_gets_advice_on_writes),
		cmocka_unit_test(a_tenant_learns_neither_name_nor_figures_of_its_neighbour),
		cmocka_unit_test(a_key_among_the_others_is_not_told_that_no_request_came),
		cmocka_unit_test(a_long_span_has_each_second_once_and_reaches_the_present),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
