/*
 * Runs one mixed workload again and again, with a fault at its first step, then its second, and so
 * on. Each run ends in a power cut. What was acknowledged must then be there, and nothing else; and
 * once that is deleted, no space may stay in use. The short run takes a seeded sample of the steps.
 * With STOKER_SOAK_SEEDS it takes them all, and adds that many random workloads.
 */
#include "store/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "index/index.h"
#include "store/clone.h"
#include "store/simulated_disk.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	key_count = 8,
	random_steps = 24,
	sampled_stride_max = 7,
	packed_size_max = 300 * 1024
};

static const char *const keys[key_count] = {"a", "b", "c", "d", "e", "f", "g", "h"};

enum verb {
	PUT,
	DELETE,
	COPY,
	RENAME,
	CLONE,
	UPLOAD,
	READ,
	UPKEEP,
	COMPRESS,
	TWIN, /* starts as the next key does */
	SHRINK,
	verb_count
};

struct action {
	enum verb verb;
	unsigned key;
	uint64_t argument; /* a size, or the source's key */
};

/* Fills and seals a pack on each drive, and then makes both sparse. */
static const struct action fixed_workload[] = {
	{UPKEEP},
	{PUT, 0, 100},
	{PUT, 1, 5000},
	{PUT, 2, 290000},
	{PUT, 3, 290000},
	{PUT, 2, 290000},
	{PUT, 3, 290000},
	{PUT, 2, 290000},
	{PUT, 3, 290000},
	{PUT, 2, 290000},
	{PUT, 3, 290000},
	{PUT, 2, 40000},
	{PUT, 4, 3 * MIB + 77},
	{COPY, 5, 4},
	{DELETE, 4},
	{UPLOAD, 6, 400000},
	{RENAME, 7, 1},
	{CLONE, 1, 5},
	{PUT, 3, 0},
	{UPKEEP},
	{READ, 0},
	{READ, 6},
	{DELETE, 5},
	{UPKEEP},
};

/* Odd keys hold weights: in a pack, and in files of their own that a copy shares. */
static const struct action compressing_workload[] = {
	{PUT, 1, 70000}, {PUT, 2, 20000}, {PUT, 3, packed_size_max + 1},
	{COPY, 5, 3},    {COMPRESS, 1},   {COMPRESS, 2},
	{COMPRESS, 3},   {DELETE, 3},     {UPKEEP},
	{READ, 5},
};

/* Shares a small object, and the start of an upload, whose rest is gathered after a delete. */
static const struct action shrinking_setup[] = {
	{PUT, 6, 3000}, {TWIN, 5, 3000}, {UPLOAD, 3, 320000}, {TWIN, 2, 180000}, {COPY, 1, 2},
};
static const struct action shrinking_workload[] = {{SHRINK}, {DELETE, 3}, {SHRINK}, {UPKEEP}};

struct run {
	struct fixture fixture;
	struct content model[key_count]; /* a seed of 0 is an empty key */
	uint64_t seeds;
	uint64_t steps, struck_step; /* of the last run */
};

/* The first version of the part is replaced, and a second part is left out. */
static enum status upload(struct run *run, const char *key, struct content content)
{
	struct fixture *fixture = &run->fixture;
	struct upload_info started = {0};
	struct part_choice part = {3}, spare = {5};
	struct object_info info;
	enum status status =
		store_upload_create(fixture->store, fixture_name(fixture, key), &started);
	if (status ||
	    (status = fixture_put_part(fixture, key, started.id, (struct content){1, 99}, &part)) ||
	    (status =
	             fixture_put_part(fixture, key, started.id, (struct content){2, 99}, &spare)) ||
	    (status = fixture_put_part(fixture, key, started.id, content, &part)))
		return status;
	struct completion completion = {fixture_name(fixture, key), started.id, &part, 1};
	return store_upload_complete(fixture->store, &completion, &info);
}

/* Two keys onto two others, in one commit. */
static void clone_pair(struct run *run, unsigned from, unsigned to)
{
	struct clone_item items[2];
	for (unsigned i = 0; i < COUNT_OF(items); i++)
		items[i] = (struct clone_item){
			fixture_name(&run->fixture, keys[(from + i) % key_count]),
			fixture_name(&run->fixture, keys[(to + i) % key_count])};
	if (store_clone(run->fixture.store, items, COUNT_OF(items), true))
		return;
	for (unsigned i = 0; i < COUNT_OF(items); i++) {
		struct content source = run->model[(from + i) % key_count];
		assert_int_equal(items[i].status == STATUS_NO_SOURCE, !source.seed);
		if (source.seed)
			run->model[(to + i) % key_count] = source;
	}
}

static void act(struct run *run, struct action action)
{
	struct fixture *fixture = &run->fixture;
	const char *key = keys[action.key];
	struct content *held = &run->model[action.key], fresh = {++run->seeds, action.argument};
	struct content *source = &run->model[action.argument % key_count];
	fresh.seed |= action.key % 2 ? WEIGHTS : 0;
	if (action.verb == COMPRESS)
		fixture_compress(fixture, key);
	if (action.verb == SHRINK && !fixture_switch(fixture, "dedup", true))
		fixture_shrink(fixture);
	if (action.verb == TWIN && run->model[(action.key + 1) % key_count].seed)
		fresh.seed = run->model[(action.key + 1) % key_count].seed;
	if ((action.verb == PUT || action.verb == TWIN) && !fixture_put(fixture, key, fresh))
		*held = fresh;
	if (action.verb == UPLOAD && !upload(run, key, fresh))
		*held = fresh;
	if (action.verb == DELETE && !fixture_delete(fixture, key))
		*held = (struct content){0};
	if ((action.verb == COPY || action.verb == RENAME) &&
	    !fixture_copy(fixture, keys[action.argument % key_count], key, action.verb == RENAME)) {
		struct content moved = *source;
		assert_int_not_equal(moved.seed, 0);
		if (action.verb == RENAME)
			*source = (struct content){0};
		*held = moved;
	}
	if (action.verb == CLONE)
		clone_pair(run, action.argument % key_count, action.key);
	if (action.verb == READ) /* it may fail, but not be wrong about what is there */
		assert_int_equal(fixture_verify(fixture, key, *held) == STATUS_NOT_FOUND,
		                 !held->seed);
	if (action.verb == UPKEEP)
		fixture_run_upkeep(fixture);
}

static void run_workload(struct run *run, uint64_t workload)
{
	for (size_t i = 0; !workload && i < COUNT_OF(fixed_workload); i++)
		act(run, fixed_workload[i]);
	for (size_t i = 0; workload == 1 && i < COUNT_OF(compressing_workload); i++)
		act(run, compressing_workload[i]);
	for (size_t i = 0; workload == 2 && i < COUNT_OF(shrinking_workload); i++)
		act(run, shrinking_workload[i]);
	for (uint64_t i = 0, seed = workload; workload > 2 && i < random_steps; i++) {
		struct action action = {(enum verb)random_below(&seed, verb_count + 4),
		                        (unsigned)random_below(&seed, key_count),
		                        random_below(&seed, 3 * MIB >> 2 * random_below(&seed, 4))};
		action.verb = action.verb < verb_count ? action.verb : PUT;
		act(run, action);
	}
}

static void note_upload(const struct list_entry *entry, void *context)
{
	struct text *found = context;
	memcpy(text_extend(found, 8), &entry->upload->id, 8);
	text_append(found, entry->key);
	text_append_char(found, 0);
}

static void check_and_empty(struct run *run)
{
	struct fixture *fixture = &run->fixture;
	fixture_run_upkeep(fixture); /* recovery must take nothing that is wanted */
	for (size_t i = 0; i < key_count; i++) {
		assert_int_equal(fixture_verify(fixture, keys[i], run->model[i]),
		                 run->model[i].seed ? STATUS_OK : STATUS_NOT_FOUND);
		assert_int_equal(fixture_delete(fixture, keys[i]), STATUS_OK);
	}
	struct text uploads = {0};
	bool truncated;
	struct list_request request = {&fixture->bucket, .limit = 1000};
	assert_int_equal(
		store_list_uploads(fixture->store, &request, note_upload, &uploads, &truncated), 0);
	for (size_t at = 0; at < uploads.size; at += 10) {
		uint64_t id;
		memcpy(&id, uploads.data + at, 8);
		assert_int_equal(store_upload_abort(fixture->store,
		                                    fixture_name(fixture, uploads.data + at + 8),
		                                    id),
		                 0);
	}
	text_free(&uploads);
	assert_int_equal(fixture_switch(fixture, "dedup", false), STATUS_OK);
	fixture_expect_nothing_stored(fixture);
}

/* Returns whether the workload got as far as the fault. */
static bool run_with_fault(struct run *run, uint64_t workload, enum fault fault, uint64_t step)
{
	struct fixture *fixture = &run->fixture;
	struct simulated_disk *disk = simulated_disk_create(fault, step, workload << 32 | step);
	memset(run->model, 0, sizeof(run->model));
	if (workload == 2)
		run->seeds = 13; /* gives the upload a cut within its twin */
	for (size_t i = 0; workload == 2 && i < COUNT_OF(shrinking_setup); i++)
		act(run, shrinking_setup[i]);
	fixture->options.seam = &disk->seam;
	fixture_reopen(fixture);
	index_set_commit_hook(store_index(fixture->store), simulated_disk_commit, disk);
	run_workload(run, workload);
	fixture_close(fixture);
	simulated_disk_cut_power(disk);
	bool rewrote = disk->rewrote_synced_bytes;
	run->steps = disk->steps;
	run->struck_step = disk->struck_step;
	free(disk);
	assert_false(rewrote);

	fixture->options.seam = &sparse_disk;
	fixture_open(fixture);
	check_and_empty(run);
	return run->struck_step != UINT64_MAX;
}

static void sweep(enum fault fault)
{
	static struct run run;
	uint64_t workloads = 0, runs = 0, compacted = telemetry_counter(COUNTER_COMPACTED_BYTES);
	uint64_t encoded = telemetry_counter(COUNTER_ENCODED_BYTES);
	uint64_t gathered = telemetry_counter(COUNTER_GATHERED_BYTES);
	bool is_whole = str_to_u64(str_from(getenv("STOKER_SOAK_SEEDS")), &workloads);
	uint64_t stride_max = is_whole ? 1 : sampled_stride_max, seed = fault;
	fixture_prepare(&run.fixture, 2);
	knob_set(KNOB_PACKED_BLOB_BYTES, packed_size_max);
	for (uint64_t workload = 0; workload <= workloads + 2; workload++) {
		/* A fault that began at a step which it cannot change would repeat the next run. */
		for (uint64_t step = 0; run_with_fault(&run, workload, fault, step); runs++)
			step = run.struck_step + 1 + random_below(&seed, stride_max);
		assert_true(workload || run.steps > 150);
	}
	fixture_destroy(&run.fixture);
	printf("%llu runs\n", (unsigned long long)runs);
	assert_true(runs >
	            (fault == FAULT_POWER_CUT || fault == FAULT_EIO ? 300 : 50) / (stride_max + 1));
	assert_true(telemetry_counter(COUNTER_COMPACTED_BYTES) > compacted);
	assert_true(telemetry_counter(COUNTER_ENCODED_BYTES) > encoded);
	assert_true(telemetry_counter(COUNTER_GATHERED_BYTES) > gathered);
}

static void a_power_cut_at_any_step_loses_nothing_acknowledged(void **state)
{
	(void)state;
	sweep(FAULT_POWER_CUT);
}

static void an_io_error_at_any_step_loses_nothing_acknowledged(void **state)
{
	(void)state;
	sweep(FAULT_EIO);
}

static void a_drive_that_fills_at_any_step_loses_nothing_acknowledged(void **state)
{
	(void)state;
	sweep(FAULT_ENOSPC);
}

static void a_short_transfer_at_any_step_is_carried_through(void **state)
{
	(void)state;
	sweep(FAULT_SHORT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_power_cut_at_any_step_loses_nothing_acknowledged),
		cmocka_unit_test(an_io_error_at_any_step_loses_nothing_acknowledged),
		cmocka_unit_test(a_drive_that_fills_at_any_step_loses_nothing_acknowledged),
		cmocka_unit_test(a_short_transfer_at_any_step_is_carried_through),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
