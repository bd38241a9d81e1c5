/* Power cuts around a stop and a start, on the store's simulated disk. */
#include <pthread.h>
#include <stdlib.h>

#include "kv/rig.h"
#include "store/simulated_disk.h"

enum {
	seed_count = 12
};

static const char *const keys[] = {"kept", "overwritten", "deleted"};

/* The simulated disk expects one thread, and a stop has several. */
struct guarded_disk {
	struct disk_seam seam;
	struct simulated_disk *disk;
};

static int64_t execute(void *context, const struct drive *drive, const struct io *io)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct simulated_disk *disk = ((struct guarded_disk *)context)->disk;
	pthread_mutex_lock(&lock);
	int64_t result = disk->seam.execute(disk, drive, io);
	pthread_mutex_unlock(&lock);
	return result;
}

static struct rig *start_filled(struct guarded_disk *guarded, uint64_t seed)
{
	*guarded = (struct guarded_disk){{execute, guarded},
	                                 simulated_disk_create(FAULT_POWER_CUT, UINT64_MAX, seed)};
	struct rig *rig = rig_create((struct kv_limits){GIB}, &guarded->seam);
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		assert_int_equal(rig_put(rig, (struct put){keys[i], {i, 100 * KIB}}), STATUS_OK);
	return rig;
}

/* Whatever still runs gets no further call through. */
static void cut_power_and_start(struct guarded_disk *guarded, struct rig *rig)
{
	guarded->disk->fault_step = min_u64(guarded->disk->fault_step, guarded->disk->steps);
	rig_stop(rig);
	fixture_close(&rig->fixture);
	simulated_disk_cut_power(guarded->disk);
	free(guarded->disk);
	rig->fixture.options.seam = &sparse_disk;
	fixture_open(&rig->fixture);
	assert_true(rig_start(rig));
}

static void what_a_stop_kept_survives_a_power_cut(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < seed_count; seed++) {
		struct guarded_disk guarded;
		struct rig *rig = start_filled(&guarded, seed);
		rig_stop(rig);
		cut_power_and_start(&guarded, rig);
		for (size_t i = 0; i < COUNT_OF(keys); i++)
			assert_int_equal(rig_get(rig, keys[i], NULL), STATUS_OK);
		rig_destroy(rig);
	}
}

static void expect_nothing_stale(struct rig *rig)
{
	struct content found = {0};
	if (rig_get(rig, "overwritten", &found) != STATUS_NOT_FOUND)
		assert_int_equal(found.seed, 9);
	assert_int_equal(rig_get(rig, "deleted", NULL), STATUS_NOT_FOUND);
	assert_int_not_equal(rig_get(rig, "kept", NULL), STATUS_DAMAGED);
}

static void restart_and_change(struct rig *rig)
{
	rig_stop(rig);
	assert_true(rig_start(rig));
	assert_int_equal(rig_report(rig).values, COUNT_OF(keys));
	assert_int_equal(rig_put(rig, (struct put){"overwritten", {9, 100 * KIB}}), STATUS_OK);
	assert_int_equal(rig_delete(rig, "deleted"), STATUS_OK);
}

static void a_power_cut_after_a_clean_restart_leaves_the_bucket_empty(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < seed_count; seed++) {
		struct guarded_disk guarded;
		struct rig *rig = start_filled(&guarded, seed);
		restart_and_change(rig);
		cut_power_and_start(&guarded, rig);
		assert_int_equal(rig_report(rig).values, 0);
		rig_destroy(rig);
	}
}

static void no_stale_value_returns_wherever_a_stop_is_cut_off(void **state)
{
	(void)state;
	for (uint64_t step = 0, finished = false; !finished; step++) {
		struct guarded_disk guarded;
		struct rig *rig = start_filled(&guarded, step);
		restart_and_change(rig);
		guarded.disk->fault_step = guarded.disk->steps + step;
		rig_stop(rig);
		finished = guarded.disk->steps <= guarded.disk->fault_step;
		cut_power_and_start(&guarded, rig);
		expect_nothing_stale(rig);
		assert_true(!finished || rig_report(rig).values == 2);
		rig_destroy(rig);
	}
}

static void a_start_that_cannot_disown_the_last_stop_is_refused(void **state)
{
	(void)state;
	struct guarded_disk guarded;
	struct rig *rig = start_filled(&guarded, 0);
	rig_stop(rig);
	guarded.disk->fault_step = guarded.disk->steps;
	assert_false(rig_start(rig));
	rig_destroy(rig);
	free(guarded.disk);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_a_stop_kept_survives_a_power_cut),
		cmocka_unit_test(a_power_cut_after_a_clean_restart_leaves_the_bucket_empty),
		cmocka_unit_test(no_stale_value_returns_wherever_a_stop_is_cut_off),
		cmocka_unit_test(a_start_that_cannot_disown_the_last_stop_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
