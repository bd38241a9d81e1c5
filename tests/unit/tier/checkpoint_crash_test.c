/* Saves, overwrites and pruning, with a fault at each step in turn. */
#include <stdio.h>
#include <stdlib.h>

#include "base/pairs.h"
#include "store/fixture.h"
#include "store/simulated_disk.h"
#include "tier/checkpoints.h"

static const char *const files[] = {"__0_0.distcp", "__1_0.distcp", ".metadata"};

/* A save's version is its place here, from 1. */
static const char *const saves[] = {"run/a/", "run/b/", "run/b/", "run/c/"};

struct run {
	struct fixture fixture;
	struct tier *tier;
	uint64_t acknowledged; /* the last version whose marker was */
};

static const char *key_of(struct run *run, const char *folder, const char *name)
{
	return arena_printf(&run->fixture.arena, "%s%s", folder, name).data;
}

/* Its size tells a file's version, and its bytes are checked against that. */
static struct content content_of(uint64_t version, size_t file)
{
	return (struct content){version * COUNT_OF(files) + file, 1000 + version};
}

static void start(struct run *run)
{
	struct problem problem;
	run->tier = tier_start(run->fixture.store, &(struct tier_options){0}, &problem);
	assert_non_null(run->tier);
}

static void stop(struct run *run)
{
	tier_wind_down(run->tier, 0);
	tier_stop(run->tier);
}

static void tend(struct run *run)
{
	static atomic_bool stopping;
	tier_find_checkpoints(run->tier, &run->fixture.bucket);
	tier_tend_checkpoints(run->tier, &run->fixture.bucket, true, &stopping);
}

static void set_keep(struct fixture *fixture, const char *keep)
{
	struct text changes = {0};
	pairs_append(&changes, STR("keep-checkpoints"), str_from(keep));
	pairs_append(&changes, STR("checkpoint-grace"), STR("0"));
	assert_int_equal(fixture_configure(fixture, text_str(&changes)), 0);
	text_free(&changes);
}

static bool save(struct run *run, const char *folder, uint64_t version)
{
	struct fixture *fixture = &run->fixture;
	const char *draft = key_of(run, folder, ".metadata.tmp");
	for (size_t i = 0; i < COUNT_OF(files); i++)
		if (fixture_put(fixture,
		                i + 1 < COUNT_OF(files) ? key_of(run, folder, files[i]) : draft,
		                content_of(version, i)))
			return false;
	return !fixture_copy(fixture, draft, key_of(run, folder, ".metadata"), true);
}

/* 0 if the folder has no marker. With one, all its files must be of that version. */
static uint64_t load(struct run *run, const char *folder)
{
	struct fixture *fixture = &run->fixture;
	struct object_info marker;
	enum status status =
		store_stat(fixture->store, fixture_name(fixture, key_of(run, folder, ".metadata")),
	                   &fixture->arena, &marker);
	if (status == STATUS_NOT_FOUND)
		return 0;
	assert_int_equal(status, STATUS_OK);
	uint64_t version = marker.size - content_of(0, 0).size;
	for (size_t i = 0; i < COUNT_OF(files); i++)
		assert_int_equal(fixture_verify(fixture, key_of(run, folder, files[i]),
		                                content_of(version, i)),
		                 STATUS_OK);
	return version;
}

static void check_and_empty(struct run *run)
{
	struct fixture *fixture = &run->fixture;
	for (size_t i = 0; i < COUNT_OF(saves); i++)
		load(run, saves[i]);
	tend(run);
	struct checkpoint_list list = {STR("run/")};
	assert_int_equal(tier_list_checkpoints(run->tier, &fixture->bucket, &fixture->arena, &list),
	                 0);
	assert_int_equal(list.count, run->acknowledged ? 1 : 0);
	if (list.count)
		assert_int_equal(load(run, list.items[0].folder.data), run->acknowledged);

	/* Only that one and the torn save may be left: pruning has been taken up again. */
	const char *left[] = {list.count ? list.items[0].folder.data : "",
	                      run->acknowledged < COUNT_OF(saves) ? saves[run->acknowledged] : ""};
	for (size_t i = 0; i < COUNT_OF(left); i++) {
		for (size_t file = 0; file < COUNT_OF(files); file++)
			assert_int_equal(fixture_delete(fixture, key_of(run, left[i], files[file])),
			                 0);
		assert_int_equal(fixture_delete(fixture, key_of(run, left[i], ".metadata.tmp")), 0);
	}
	set_keep(fixture, "");
}

/* Returns whether the workload got as far as the fault. */
static bool run_with_fault(struct run *run, enum fault fault, uint64_t step)
{
	struct fixture *fixture = &run->fixture;
	struct simulated_disk *disk = simulated_disk_create(fault, step, step);
	set_keep(fixture, "1");
	fixture->options.seam = &disk->seam;
	fixture_reopen(fixture);
	index_set_commit_hook(store_index(fixture->store), simulated_disk_commit, disk);
	start(run);
	for (run->acknowledged = 0; run->acknowledged < COUNT_OF(saves) &&
	                            save(run, saves[run->acknowledged], run->acknowledged + 1);
	     run->acknowledged++)
		tend(run);
	stop(run);
	fixture_close(fixture);
	simulated_disk_cut_power(disk);
	bool reached = disk->steps > step;
	free(disk);

	fixture->options.seam = &sparse_disk;
	fixture_open(fixture);
	start(run);
	check_and_empty(run);
	stop(run);
	fixture_expect_nothing_stored(fixture);
	return reached;
}

static void sweep(enum fault fault)
{
	static struct run run;
	uint64_t step = 0;
	fixture_prepare(&run.fixture, 1);
	run.fixture.options.seam = &sparse_disk;
	fixture_open(&run.fixture);
	while (run_with_fault(&run, fault, step))
		step++;
	assert_int_equal(run.acknowledged, COUNT_OF(saves));
	fixture_destroy(&run.fixture);
	printf("%llu runs\n", (unsigned long long)step);
	assert_true(step > 40);
}

static void a_power_cut_at_any_step_leaves_the_last_checkpoint_whole(void **state)
{
	(void)state;
	sweep(FAULT_POWER_CUT);
}

static void an_io_error_at_any_step_leaves_the_last_checkpoint_whole(void **state)
{
	(void)state;
	sweep(FAULT_EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_power_cut_at_any_step_leaves_the_last_checkpoint_whole),
		cmocka_unit_test(an_io_error_at_any_step_leaves_the_last_checkpoint_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
