/* What gives way when leases, RAM or drives run out. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "kv/internal.h"
#include "kv/rig.h"
#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

#define AWAIT(condition)                                                                           \
	for (uint64_t began_ms = clock_steady_ms(); !(condition); fiber_sleep_ms(1))               \
	assert_true(clock_was_within(began_ms, 60000))

struct key {
	char text[16];
};

static struct key key_of(unsigned number)
{
	struct key key;
	snprintf(key.text, sizeof(key.text), "%u", number);
	return key;
}

static void fill(struct rig *rig, unsigned count, uint64_t size)
{
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(rig_put(rig, (struct put){key_of(i).text, {i, size}}), STATUS_OK);
}

static unsigned count_hits(struct rig *rig, unsigned count)
{
	unsigned hits = 0;
	for (unsigned i = 0; i < count; i++) {
		enum status status = rig_get(rig, key_of(i).text, NULL);
		assert_true(!status || status == STATUS_NOT_FOUND);
		hits += !status;
	}
	return hits;
}

struct waiting_put {
	struct rig *rig;
	atomic_bool was_judged, done;
	enum status status;
};

static enum status note_judgement(const struct object_info *current, const void *argument)
{
	(void)current;
	((struct waiting_put *)argument)->was_judged = true;
	return STATUS_OK;
}

static void *put_one(void *argument)
{
	struct waiting_put *put = argument;
	put->status = rig_put(put->rig,
	                      (struct put){"new", {1, MIB}, .condition = {note_judgement, put}});
	put->done = true;
	return NULL;
}

static void a_writer_waits_for_a_lease_to_end_but_not_for_ever(void **state)
{
	(void)state;
	for (unsigned renews = 0; renews < 2; renews++) {
		struct rig *rig = rig_create((struct kv_limits){MIB}, NULL);
		fill(rig, 1, MIB);
		assert_int_equal(rig_stat(rig, "0"), STATUS_OK);
		struct waiting_put put = {rig};
		pthread_t thread;
		assert_int_equal(pthread_create(&thread, NULL, put_one, &put), 0);
		AWAIT(put.was_judged);
		for (unsigned second = 0; second <= (renews ? kv_patience_ms / 1000 : 5);
		     second++) {
			assert_true(second >= 5 || !put.done);
			assert_true(!renews || !rig_stat(rig, "0"));
			rig->now_ms += 1000;
		}
		pthread_join(thread, NULL);
		assert_int_equal(put.status, renews ? STATUS_BUSY : STATUS_OK);
		assert_int_equal(count_hits(rig, 1), renews);
		rig_destroy(rig);
	}
}

static enum status must_be_present(const struct object_info *current, const void *unused)
{
	(void)unused;
	return current ? STATUS_OK : STATUS_CONDITION_FAILED;
}

/* As Redis's DEL asks, to count what it deleted. */
static void a_delete_that_finds_a_key_expired_ends_its_lease(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){MIB, 1000}, NULL);
	fill(rig, 1, KIB);
	assert_int_equal(rig_stat(rig, "0"), STATUS_OK);
	rig->now_ms += 1000;
	assert_int_equal(count_hits(rig, 1), 1);
	struct deletion deletion = {STR("0"), {must_be_present}};
	assert_int_equal(kv_delete(rig->kv, &rig->fixture.bucket, &deletion, 1), STATUS_OK);
	assert_int_equal(deletion.status, STATUS_CONDITION_FAILED);
	assert_int_equal(count_hits(rig, 1), 0);
	rig_destroy(rig);
}

static atomic_int write_error, read_error;

static int64_t fail_transfers(void *context, const struct drive *drive, const struct io *io)
{
	(void)context, (void)drive;
	int error = io->operation == IO_WRITE  ? write_error
	            : io->operation == IO_READ ? read_error
	                                       : 0;
	return error ? -error : io_execute(io);
}

static const struct disk_seam failing_disk = {fail_transfers};

static void drives_that_take_no_writes_mean_eviction(void **state)
{
	(void)state;
	static const int errors[] = {EIO, ENOSPC};
	for (size_t i = 0; i < COUNT_OF(errors); i++) {
		struct rig *rig = rig_create((struct kv_limits){GIB}, &failing_disk);
		write_error = errors[i];
		fill(rig, 40, MIB);
		assert_in_range(count_hits(rig, 40), 1, 12);
		write_error = 0;
		rig_destroy(rig);
	}
}

static void a_value_that_cannot_be_read_becomes_a_miss(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){GIB}, &failing_disk);
	fill(rig, 20, MIB);
	read_error = EIO;
	assert_int_equal(rig_get(rig, "0", NULL), STATUS_CHANGED);
	read_error = 0;
	assert_int_equal(rig_stat(rig, "0"), STATUS_NOT_FOUND);
	assert_int_equal(count_hits(rig, 20), 19);
	rig_destroy(rig);
}

static void a_miss_and_a_value_in_ram_touch_no_drive(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){GIB}, &failing_disk);
	uint64_t commits = telemetry_counter(COUNTER_COMMITS);
	read_error = EIO;
	fill(rig, 4, MIB);
	assert_int_equal(count_hits(rig, 8), 4);
	read_error = 0;
	assert_int_equal(kv_drive_bytes(rig->kv), 0);
	assert_int_equal(telemetry_counter(COUNTER_COMMITS), commits);
	rig_destroy(rig);
}

static void a_scan_leaves_ram_alone_and_a_hot_value_enters_it(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){GIB}, NULL);
	fill(rig, 32, MIB);
	uint64_t spilled = telemetry_counter(COUNTER_SPILLED_BYTES);
	for (unsigned pass = 0; pass < 5; pass++)
		assert_int_equal(count_hits(rig, 32), 32);
	assert_true(telemetry_counter(COUNTER_SPILLED_BYTES) <= spilled + 12 * MIB);
	for (unsigned pass = 0; pass < 8; pass++)
		assert_int_equal(count_hits(rig, 1), 1);
	uint64_t reads = telemetry_counter(COUNTER_DRIVE_READS);
	assert_int_equal(count_hits(rig, 1), 1);
	assert_int_equal(telemetry_counter(COUNTER_DRIVE_READS), reads);
	rig_destroy(rig);
}

static void files_shrink_to_what_is_left_and_lose_none_of_it(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){GIB}, NULL);
	fill(rig, 140, MIB);
	assert_true(kv_drive_bytes(rig->kv) >= 128 * MIB);
	rig_configure(rig, (struct kv_limits){16 * MIB});
	AWAIT(kv_drive_bytes(rig->kv) <= 96 * MIB);
	assert_int_equal(count_hits(rig, 140), 16);
	rig_destroy(rig);
}

static struct rig *rig_with_full_drives(unsigned count, uint64_t size)
{
	struct rig *rig = rig_create((struct kv_limits){GIB}, NULL);
	for (unsigned i = 0; i < count; i++) {
		assert_int_equal(rig_put(rig, (struct put){key_of(i).text, {i, size}}), STATUS_OK);
		rig->drives_are_full = kv_drive_bytes(rig->kv) >= 64 * MIB;
	}
	assert_true(rig_report(rig).evictions);
	return rig;
}

static void leases_run_out_only_for_a_write_that_waits(void **state)
{
	(void)state;
	struct rig *rig = rig_with_full_drives(120, MIB);
	for (unsigned i = 0; i < 120; i++)
		rig_stat(rig, key_of(i).text);
	kv_shrink(rig->kv, 32 * MIB, false);
	assert_int_equal(rig_stat(rig, "90"), STATUS_OK);
	kv_shrink(rig->kv, 32 * MIB, true);
	assert_int_equal(rig_stat(rig, "90"), STATUS_NOT_FOUND);
	assert_int_equal(rig_get(rig, "90", NULL), STATUS_OK);
	rig->now_ms += knob(KNOB_CACHE_LEASE_MS);
	assert_int_equal(rig_stat(rig, "90"), STATUS_OK);
	AWAIT(kv_shrink(rig->kv, 32 * MIB, true));
	rig_destroy(rig);
}

static void large_values_evict_about_their_size_of_small_ones(void **state)
{
	(void)state;
	enum {
		count = 1500
	};
	struct rig *rig = rig_with_full_drives(count, 64 * KIB);
	uint64_t seed = 1;
	for (unsigned i = 0; i < 3 * count; i++) {
		struct kv_reader *reader = NULL;
		rig_open(rig, key_of((unsigned)random_below(&seed, count)).text, &reader);
		if (reader && i % 4 == 0)
			assert_int_equal(rig_read(reader, 0, 64 * KIB), STATUS_OK);
		kv_reader_close(reader);
	}
	uint64_t before = rig_report(rig).evictions;
	for (unsigned i = count; i < count + 8; i++)
		assert_int_equal(rig_put(rig, (struct put){key_of(i).text, {i, 2 * MIB}}),
		                 STATUS_OK);
	assert_in_range((rig_report(rig).evictions - before) * 64 * KIB, 1, 28 * MIB);
	assert_true(count_hits(rig, count + 8) > count / 3);
	rig_destroy(rig);
}

static void entries_are_held_to_their_share_of_memory(void **state)
{
	(void)state;
	struct rig *rig = rig_create((struct kv_limits){GIB}, NULL);
	fill(rig, 30000, 0);
	assert_in_range(rig_report(rig).values * sizeof(struct entry), MIB, 6 * MIB);
	assert_int_equal(rig_stat(rig, "29999"), STATUS_OK);
	rig_destroy(rig);
}

static void the_block_cache_gets_its_share_back_when_it_is_used(void **state)
{
	(void)state;
	static const char block[60 * KIB];
	struct rig *rig = rig_create((struct kv_limits){GIB}, NULL);
	struct cache *cache = rig->fixture.store->cache;
	knob_set(KNOB_CACHE_BUCKET_PERCENT, 40);
	fill(rig, 20, MIB);
	assert_true(rig_report(rig).ram_bytes >= 6 * MIB);
	telemetry_add(COUNTER_CACHE_MISSES, 1);
	uint64_t began_ms = clock_steady_ms();
	for (uint32_t i = 0; cache_filled_bytes(cache) < 7 * MIB; i++, fiber_sleep_ms(1)) {
		assert_true(clock_was_within(began_ms, 60000));
		for (unsigned use = 0; use < 2; use++)
			cache_offer(cache, (struct cache_key){1, i},
			            (struct str){block, sizeof(block)}, CACHE_LARGE_READ);
	}
	assert_true(rig_report(rig).ram_bytes <= 6 * MIB);
	assert_int_equal(count_hits(rig, 20), 20);
	rig_destroy(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_writer_waits_for_a_lease_to_end_but_not_for_ever),
		cmocka_unit_test(a_delete_that_finds_a_key_expired_ends_its_lease),
		cmocka_unit_test(drives_that_take_no_writes_mean_eviction),
		cmocka_unit_test(a_value_that_cannot_be_read_becomes_a_miss),
		cmocka_unit_test(a_miss_and_a_value_in_ram_touch_no_drive),
		cmocka_unit_test(a_scan_leaves_ram_alone_and_a_hot_value_enters_it),
		cmocka_unit_test(files_shrink_to_what_is_left_and_lose_none_of_it),
		cmocka_unit_test(leases_run_out_only_for_a_write_that_waits),
		cmocka_unit_test(large_values_evict_about_their_size_of_small_ones),
		cmocka_unit_test(entries_are_held_to_their_share_of_memory),
		cmocka_unit_test(the_block_cache_gets_its_share_back_when_it_is_used),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
