/* Puts to a real folder that are large, broken off, or not alone. */
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "backing/folder_fixture.h"
#include "telemetry/knobs.h"

static struct str random_content(struct site *site, size_t size)
{
	uint64_t seed = size, *words = arena_allocate(&site->scratch.arena, size + 8);
	for (size_t i = 0; i <= size / 8; i++)
		words[i] = random_below(&seed, UINT64_MAX);
	return (struct str){(char *)words, size};
}

static void wait_for_three_cursors(struct memory *memory)
{
	while (memory->cursors_most < 3)
		usleep(1000);
}

static void a_large_put_has_as_many_writers_as_the_knob_allows(void **state)
{
	struct site *site = *state;
	knob_set(KNOB_UPLOAD_CONCURRENCY, 3);
	knob_set(KNOB_UPLOAD_PART_BYTES, 5 * MIB);
	struct str content = random_content(site, 25 * MIB + 17), bytes;
	for (int round = 0; round < 2; round++) {
		struct memory memory = {content, wait_for_three_cursors};
		struct backing_object object = sample_object(content.size);
		assert_ok(site_put_object(site, "k", &object, &memory, ANY));
		assert_true(memory.cursors_most == 3 && memory.cursors_opened == 6 &&
		            !memory.cursors);
	}
	assert_ok(site_get(site, "k", (struct backing_range){0, UINT64_MAX}, &bytes));
	assert_true(str_equal(bytes, content));
}

struct drain {
	struct site *site;
	const char *key;
	struct memory *memory;
	pthread_t thread;
	enum status status;
};

static void *run_drain(void *argument)
{
	struct drain *drain = argument;
	struct backing_call call = {.patient = true};
	struct backing_object object = {.size = drain->memory->bytes.size};
	struct backing_source source = memory_source(drain->memory);
	drain->status = backing_put(drain->site->backing, &call, str_from(drain->key), &object,
	                            &source, ANY);
	arena_clear(&call.arena);
	return NULL;
}

static void drains_side_by_side_share_the_knob(void **state)
{
	struct site *site = *state;
	knob_set(KNOB_UPLOAD_CONCURRENCY, 3);
	knob_set(KNOB_UPLOAD_PART_BYTES, 5 * MIB);
	struct memory memory = {random_content(site, 6 * MIB), wait_for_three_cursors};
	struct drain drains[] = {{site, "a"}, {site, "b"}, {site, "c"}, {site, "d"}, {site, "e"}};
	for (struct drain *drain = drains; drain < drains + COUNT_OF(drains); drain++) {
		drain->memory = &memory;
		assert_int_equal(pthread_create(&drain->thread, NULL, run_drain, drain), 0);
	}
	for (size_t i = 0; i < COUNT_OF(drains); i++)
		pthread_join(drains[i].thread, NULL);
	assert_int_equal(memory.cursors_most, 3);
	for (size_t i = 0; i < COUNT_OF(drains); i++) {
		assert_ok(drains[i].status);
		assert_true(str_equal(site_read(site, drains[i].key), memory.bytes));
	}
}

static bool once_reading(void *context)
{
	return ((struct memory *)context)->cursors_opened > 0;
}

static void a_put_that_is_broken_off_leaves_nothing(void **state)
{
	struct site *site = *state;
	knob_set(KNOB_UPLOAD_PART_BYTES, 5 * MIB);
	struct memory memory = {random_content(site, 11 * MIB), .damaged_from = 6 * MIB};
	struct backing_object object = sample_object(memory.bytes.size), longer = sample_object(2);
	assert_int_equal(site_put_object(site, "a/k", &object, &memory, ANY), STATUS_DAMAGED);
	assert_int_equal(site_put_object(site, "a/k", &longer, &(struct memory){STR("x")}, ANY),
	                 STATUS_INVALID);

	memory.damaged_from = 0;
	memory.cursors_opened = 0;
	site->call.cancelled = once_reading;
	site->call.context = &memory;
	assert_int_equal(site_put_object(site, "a/k", &object, &memory, ANY), STATUS_UNAVAILABLE);
	assert_int_equal(memory.cursors, 0);
	assert_false(site_has(site, "a"));
	assert_int_equal(site_count_files(site, ".stoker/drafts"), 0);
}

static void end_process(struct memory *memory)
{
	(void)memory;
	_exit(0);
}

static void crash_in_a_put(struct site *site, uint64_t node)
{
	pid_t child = fork();
	if (!child) {
		site->backing = site_open(site, node);
		struct backing_object object = sample_object(1);
		site_put_object(site, "lost", &object, &(struct memory){STR("x"), end_process},
		                ANY);
		_exit(1);
	}
	int status;
	assert_true(waitpid(child, &status, 0) == child && !status);
}

static void a_node_clears_what_its_own_crash_left(void **state)
{
	struct site *site = *state;
	crash_in_a_put(site, 1);
	crash_in_a_put(site, 2);
	assert_int_equal(site_count_files(site, ".stoker/drafts"), 2);
	assert_string_equal(site_list(site, "", ""), "");
	assert_ok(site_put(site, "k", "x"));
	assert_int_equal(site_count_files(site, ".stoker/drafts"), 1);
}

static time_t clock_lead_s;

/* Stands in for the C library's, since nothing can make a file's ctime old. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	now->tv_sec += clock_lead_s;
	return result;
}

static void any_node_clears_a_draft_after_a_day(void **state)
{
	struct site *site = *state;
	crash_in_a_put(site, 2);
	for (time_t hours = 23; hours <= 25; hours += 2) {
		clock_lead_s = hours * 3600;
		assert_ok(site_put(site, "k", "x"));
		clock_lead_s = 0;
		assert_int_equal(site_count_files(site, ".stoker/drafts"), hours < 24);
	}
}

static void put_through_another_backing(struct memory *memory)
{
	struct site *site = memory->context;
	struct backing *first = site->backing;
	memory->on_next = NULL;
	site->backing = site_open(site, 1);
	assert_ok(site_put(site, "second", "2"));
	backing_close(site->backing);
	site->backing = first;
}

static void a_second_backing_spares_the_drafts_of_the_first(void **state)
{
	struct site *site = *state;
	struct memory memory = {STR("1"), put_through_another_backing, site};
	struct backing_object object = sample_object(1);
	assert_ok(site_put_object(site, "first", &object, &memory, ANY));
	assert_string_equal(site_list(site, "", ""), "first second ");
}

struct racer {
	struct backing *backing;
	pthread_t thread;
	char key[16];
	int failures;
};

static void *put_and_delete(void *context)
{
	struct racer *racer = context;
	struct backing_call call = {0};
	struct str key = str_from(racer->key);
	for (int i = 0; i < 60; i++) {
		struct memory memory = {STR("x")};
		struct backing_source source = memory_source(&memory);
		struct backing_object object = sample_object(1);
		struct backing_listing listing = {key, .limit = 1};
		struct backing_page page;
		racer->failures += backing_put(racer->backing, &call, key, &object, &source, ANY) ||
		                   backing_list(racer->backing, &call, &listing, &page) ||
		                   !page.count || backing_delete(racer->backing, &call, key, ANY) ||
		                   backing_list(racer->backing, &call, &listing, &page) ||
		                   page.count;
	}
	arena_clear(&call.arena);
	return NULL;
}

static void puts_and_listings_outlast_the_pruning_of_their_folders(void **state)
{
	struct site *site = *state;
	struct racer racers[3] = {0};
	for (size_t i = 0; i < COUNT_OF(racers); i++) {
		racers[i].backing = site->backing;
		snprintf(racers[i].key, sizeof(racers[i].key), "a/b/c/%zu", i);
		assert_int_equal(
			pthread_create(&racers[i].thread, NULL, put_and_delete, &racers[i]), 0);
	}
	int failures = 0;
	for (size_t i = 0; i < COUNT_OF(racers); i++) {
		pthread_join(racers[i].thread, NULL);
		failures += racers[i].failures;
	}
	assert_int_equal(failures, 0);
	assert_false(site_has(site, "a"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SITE_TEST(a_large_put_has_as_many_writers_as_the_knob_allows),
		SITE_TEST(drains_side_by_side_share_the_knob),
		SITE_TEST(a_put_that_is_broken_off_leaves_nothing),
		SITE_TEST(a_node_clears_what_its_own_crash_left),
		SITE_TEST(any_node_clears_a_draft_after_a_day),
		SITE_TEST(a_second_backing_spares_the_drafts_of_the_first),
		SITE_TEST(puts_and_listings_outlast_the_pruning_of_their_folders),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
