/* libstoker's public calls, with host memory and with a GPU's. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "client/served.h"
#include "s3client/objects.h"

#define WEIGHTS "s3://test/weights"
#define UNEVEN "s3://test/uneven"

enum {
	ranges_max = 300,
	guard_byte = 0x5a,
};

static char contents[11 * MIB];

/* Its second file starts at an odd offset, and its end lies in a pack. */
static void put_uneven(void)
{
	static const size_t starts[] = {0, 5 * MIB + 333, 10 * MIB + 777, 10 * MIB + 9000};
	struct worker *worker = worker_take(served_client);
	struct s3client *s3 = worker_s3(worker);
	struct s3client_upload upload = {{STR("test"), STR("uneven")}};
	struct s3client_part parts[3];
	assert_true(s3client_upload_begin(s3, &upload));
	for (unsigned i = 0; i < COUNT_OF(parts); i++) {
		size_t size = starts[i + 1] - starts[i];
		struct s3client_body body = {size, contents + starts[i]};
		assert_true(s3client_upload_part(s3, &upload, i + 1, &body, &parts[i]));
	}
	assert_true(s3client_upload_complete(s3, &upload, parts, COUNT_OF(parts), NULL));
	free(upload.id);
	worker_give(worker);
}

static int start(void **state)
{
	served_start(state);
	rig_start(state);
	uint64_t seed = 1;
	for (size_t i = 0; i < sizeof(contents); i += sizeof(seed)) {
		uint64_t word = random_below(&seed, UINT64_MAX);
		memcpy(contents + i, &word, sizeof(word));
	}
	put_uneven();
	served_put(WEIGHTS, weights(), weights_size);
	return 0;
}

static struct stoker_range random_range(struct stoker_object *object, uint64_t *seed, uint64_t most)
{
	static const uint64_t edges[] = {0, 4 * MIB, 5 * MIB + 333, 10 * MIB + 777,
	                                 10 * MIB + 9000};
	uint64_t size = stoker_size(object), offset = random_below(seed, size);
	if (!random_below(seed, 3)) {
		uint64_t edge = edges[random_below(seed, COUNT_OF(edges))];
		offset = edge - min_u64(edge, random_below(seed, 3) * random_below(seed, most));
	}
	return (struct stoker_range){offset, min_u64(random_below(seed, most), size - offset)};
}

/* Half of the buffers line up. Returns what is wrong, or NULL. */
static const char *read_at_random(struct stoker_object *object, uint64_t seed)
{
	struct stoker_range ranges[ranges_max];
	char *allocations[ranges_max];
	size_t count = 1 + random_below(&seed, seed % 2 ? 4 : ranges_max);
	for (size_t i = 0; i < count; i++) {
		struct stoker_range *range = &ranges[i];
		*range = random_range(object, &seed, 6 * MIB / count);
		size_t skew =
			i % 2 ? random_below(&seed, 4096) : stoker_alignment(object, range->offset);
		allocations[i] =
			must_allocate_aligned(4096, align_up(range->size, 4096) + 3 * 4096);
		char *memory = range->memory = allocations[i] + 4096 + skew;
		memory[-1] = memory[range->size] = guard_byte;
	}
	const char *fault =
		stoker_read_ranges(object, ranges, count, NULL) ? "a read failed" : NULL;
	for (size_t i = 0; i < count; i++) {
		const char *memory = ranges[i].memory;
		if (!fault && (memcmp(memory, contents + ranges[i].offset, ranges[i].size) ||
		               memory[-1] != guard_byte || memory[ranges[i].size] != guard_byte))
			fault = "the bytes are wrong";
		free(allocations[i]);
	}
	return fault;
}

static void any_ranges_read_right_by_every_path(void **state)
{
	(void)state;
	static const uint32_t flags[] = {0, STOKER_NO_VERIFY, STOKER_NO_LOCAL};
	for (uint64_t seed = 0; seed < 30; seed++) {
		struct stoker_object *object = served_open(UNEVEN, flags[seed % COUNT_OF(flags)]);
		const char *fault = read_at_random(object, seed);
		if (fault)
			fail_msg("seed %" PRIu64 ": %s: %s", seed, fault, stoker_error());
		stoker_close(object);
	}
}

static void *read_on_thread(void *object)
{
	static atomic_uint seed;
	return (void *)read_at_random(object, seed++);
}

static void threads_share_an_object_and_fewer_workers(void **state)
{
	(void)state;
	struct stoker_options options = served_options;
	options.threads = 3;
	struct stoker_client *client;
	struct stoker_object *object;
	assert_done(stoker_connect(&options, &client));
	assert_done(stoker_open(client, UNEVEN, 0, &object));
	stoker_disconnect(client);
	pthread_t threads[8];
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, read_on_thread, object), 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		void *fault;
		pthread_join(threads[i], &fault);
		assert_null(fault);
	}
	stoker_close(object);
}

struct visit {
	atomic_bool began, ended;
};

static bool linger_in_libcurl(void *context, uint64_t offset, const void *data, size_t size)
{
	(void)offset, (void)data, (void)size;
	struct visit *visit = context;
	visit->began = true;
	usleep(100 * 1000);
	visit->ended = true;
	return true;
}

static void *get_slowly(void *visit)
{
	struct worker *worker = worker_take(served_client);
	s3client_get(worker_s3(worker), (struct s3client_name){STR("test"), STR("weights")},
	             (struct s3client_range){0, 1},
	             (struct s3client_sink){linger_in_libcurl, visit});
	worker_give(worker);
	((struct visit *)visit)->began = true;
	return NULL;
}

static void a_fork_waits_until_no_thread_is_within_libcurl(void **state)
{
	(void)state;
	struct visit visit = {0};
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, get_slowly, &visit), 0);
	while (!visit.began)
		usleep(1000);
	pid_t child = fork();
	if (!child)
		_exit(!visit.ended || stoker_delete(served_client, "s3://test/absent"));
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	pthread_join(thread, NULL);
	assert_int_equal(status, 0);
}

static void only_the_ends_are_copied_where_memory_lines_up(void **state)
{
	(void)state;
	uint64_t offset = 5 * MIB + 333 + 100;
	struct stoker_object *object = served_open(UNEVEN, 0);
	assert_int_equal(stoker_alignment(object, offset), 100);
	char *memory = must_allocate_aligned(4096, 2 * MIB);
	struct stoker_report report = {sizeof(report)};
	assert_done(stoker_read(object, offset, MIB, memory + 100, STOKER_HOST, &report));
	assert_int_equal(report.bytes_copied, 4096);
	assert_int_equal(report.bytes_local, MIB + 64 * KIB);
	assert_done(stoker_read(object, offset, MIB, memory, STOKER_HOST, &report));
	assert_int_equal(report.bytes_copied, MIB);
	free(memory);
	stoker_close(object);
}

static void a_gpu_gets_ranges_and_columns_by_every_path(void **state)
{
	(void)state;
	enum {
		rows = 2000,
		width = 300,
		stride = 4000,
		size = 6 << 20
	};
	static struct stoker_range ranges[rows];
	static char expected[rows * width];
	for (uint32_t flags = 0; flags <= STOKER_NO_LOCAL; flags++) {
		struct stoker_object *object = served_open(UNEVEN, flags);
		struct stoker_report report = {sizeof(report)};
		struct buffer whole = buffer_make(3, size, NULL),
			      slice = buffer_make(0, sizeof(expected), NULL);
		uint64_t offset = stoker_size(object) - size;
		assert_done(
			stoker_read(object, offset, size, whole.pointer, STOKER_CUDA(0), &report));
		buffer_expect(&whole, contents + offset);
		assert_int_equal(report.paths & STOKER_PATH_LOCAL, flags ? 0 : STOKER_PATH_LOCAL);
		assert_true(report.paths & STOKER_PATH_PINNED);
		for (size_t i = 0; i < rows; i++) {
			ranges[i] = (struct stoker_range){7 + i * stride, width,
			                                  (char *)slice.pointer + i * width,
			                                  STOKER_CUDA(0)};
			memcpy(expected + i * width, contents + ranges[i].offset, width);
		}
		assert_done(stoker_read_ranges(object, ranges, rows, NULL));
		buffer_expect(&slice, expected);
		assert_fails(stoker_read(object, 0, 1, whole.pointer, STOKER_CUDA(1), NULL),
		             STOKER_INVALID, "not on GPU 1");
		assert_int_equal(stoker_read(object, 0, 1, expected, STOKER_CUDA(0), NULL),
		                 STOKER_INVALID);
		buffer_free(&whole);
		buffer_free(&slice);
		stoker_close(object);
	}
}

static void a_failed_read_leaves_a_gpu_no_plausible_bytes(void **state)
{
	(void)state;
	static const char url[] = "s3://test/gone", zeros[1000];
	served_put(url, contents, sizeof(zeros));
	struct stoker_object *object = served_open(url, STOKER_NO_LOCAL);
	assert_done(stoker_delete(served_client, url));
	struct buffer buffer = buffer_make(0, sizeof(zeros), contents);
	assert_fails(stoker_read(object, 0, sizeof(zeros), buffer.pointer, STOKER_CUDA(0), NULL),
	             STOKER_CHANGED, "deleted");
	buffer_expect(&buffer, zeros);
	buffer_free(&buffer);
	stoker_close(object);
}

static void a_failure_of_earlier_work_on_the_gpu_fails_the_read(void **state)
{
	(void)state;
	struct stoker_object *object = served_open(WEIGHTS, 0);
	struct buffer buffer = buffer_make(0, 1000, contents);
	fake->fault = FAULT_ERROR;
	fake->fault_call = "cuCtxSynchronize";
	assert_fails(stoker_read(object, 0, 1000, buffer.pointer, STOKER_CUDA(0), NULL),
	             STOKER_DEVICE, "earlier work");
	buffer_free(&buffer);
	stoker_close(object);
}

static void expect_object(const char *url, const char *expected, size_t size)
{
	struct stoker_object *object = served_open(url, 0);
	char *memory = must_calloc(1, size + 1);
	assert_int_equal(stoker_size(object), size);
	assert_done(stoker_read(object, 0, size, memory, STOKER_HOST, NULL));
	assert_true(!memcmp(memory, expected, size));
	free(memory);
	stoker_close(object);
}

static void pieces_from_host_and_gpu_make_one_object(void **state)
{
	(void)state;
	size_t head = 1001, size = weights_size - head - 10;
	struct buffer buffer = buffer_make(0, size, weights() + head);
	struct stoker_piece pieces[] = {{weights(), head},
	                                {NULL, 0},
	                                {buffer.pointer, size, STOKER_CUDA(0), STOKER_BF16},
	                                {weights() + head + size, 10}};
	for (int compressed = 0; compressed < 2; compressed++) {
		uint32_t flags = compressed ? STOKER_COMPRESS_ON_BUS : 0;
		assert_done(stoker_write(served_client, "s3://test/w", pieces, 4, flags, NULL));
		expect_object("s3://test/w", weights(), weights_size);
	}
	buffer_free(&buffer);
	assert_done(stoker_write(served_client, "s3://test/w", NULL, 0, 0, NULL));
	expect_object("s3://test/w", "", 0);
}

static void a_tensor_is_stored_smaller_and_comes_back_to_either_place(void **state)
{
	(void)state;
	static const char url[] = "s3://test/tensor";
	size_t size = 2 * MIB + 1002;
	struct buffer source = buffer_make(0, size, weights()), target = buffer_make(0, size, NULL);
	struct stoker_tensor tensor = {sizeof(tensor), STOKER_CUDA(0), source.pointer,
	                               size,           STOKER_BF16,    " [2, 3]%\t"};
	struct stoker_report report = {sizeof(report)};
	assert_done(stoker_put_tensor(served_client, url, &tensor, 0, &report));
	assert_in_range(report.bytes_s3, 1, size * 8 / 10);

	struct stoker_tensor got = {sizeof(got)};
	assert_fails(stoker_get_tensor(served_client, url, &got, 0, NULL), STOKER_TOO_SMALL,
	             "2098154");
	assert_true(got.size == size && got.type == STOKER_BF16);
	assert_string_equal(got.label, tensor.label);
	got.memory = must_calloc(1, size);
	assert_done(stoker_get_tensor(served_client, url, &got, 0, NULL));
	assert_true(!memcmp(got.memory, weights(), size));
	assert_done(stoker_put_tensor(served_client, url, &got, 0, NULL));
	tensor.memory = target.pointer;
	assert_done(stoker_get_tensor(served_client, url, &tensor, 0, NULL));
	buffer_expect(&target, weights());

	assert_fails(stoker_get_tensor(served_client, WEIGHTS, &got, 0, NULL), STOKER_DAMAGED,
	             "container");
	struct stoker_item stored = {url};
	assert_done(stoker_read_objects(served_client, &stored, 1, NULL));
	served_put(url, stored.memory, stored.size - 1);
	assert_int_equal(stoker_get_tensor(served_client, url, &got, 0, NULL), STOKER_DAMAGED);
	((char *)stored.memory)[stored.size - 100] ^= 1;
	served_put(url, stored.memory, stored.size);
	assert_int_equal(stoker_get_tensor(served_client, url, &got, 0, NULL), STOKER_DAMAGED);
	stoker_free(stored.memory);
	free(got.memory);
	got = (struct stoker_tensor){sizeof(got)};
	for (size_t tiny = 0; tiny < 2; tiny++) {
		served_put(url, contents, tiny);
		assert_fails(stoker_get_tensor(served_client, url, &got, 0, NULL), STOKER_DAMAGED,
		             "container");
	}
	assert_done(stoker_put_tensor(served_client, url, &got, 0, NULL));
	assert_done(stoker_get_tensor(served_client, url, &got, 0, NULL));
	buffer_free(&source);
	buffer_free(&target);
}

static void each_item_of_a_batch_has_its_own_result(void **state)
{
	(void)state;
	char long_url[1000], room[600];
	snprintf(long_url, sizeof(long_url), "s3://test/%0900d", 1);
	const char *urls[] = {"s3://test/__missing__/x", "s3://test/ <é&>\r", long_url,
	                      "s3://test/\x01", "s3://test/large"};
	size_t sizes[] = {0, 512, 513, 1, 700 * KIB};
	struct stoker_item items[64];
	for (size_t i = 0; i < COUNT_OF(urls); i++)
		served_put(urls[i], contents + i, sizes[i]);
	for (size_t i = 0; i < COUNT_OF(items); i++)
		items[i] = (struct stoker_item){urls[i % COUNT_OF(urls)]};
	items[9] = (struct stoker_item){urls[4], room, sizeof(room)};
	items[12] = (struct stoker_item){urls[2], room, sizeof(room)};
	items[20].url = "s3://test/x";
	items[30].url = "s3://absent/x";
	items[40].url = "test/x";
	assert_fails(stoker_read_objects(served_client, items, COUNT_OF(items), NULL),
	             STOKER_TOO_SMALL, "716800 bytes");
	for (size_t i = 0; i < COUNT_OF(items); i++) {
		size_t which = i % COUNT_OF(urls);
		assert_int_equal(items[i].code, i == 9               ? STOKER_TOO_SMALL
		                                : i == 20 || i == 30 ? STOKER_NOT_FOUND
		                                : i == 40            ? STOKER_INVALID
		                                                     : STOKER_OK);
		if (items[i].code)
			continue;
		assert_int_equal(items[i].size, sizes[which]);
		assert_true(items[i].capacity >= items[i].size);
		assert_true(!memcmp(items[i].memory, contents + which, sizes[which]));
		if (items[i].memory != room)
			stoker_free(items[i].memory);
	}
}

static void *put_listed(void *argument)
{
	for (atomic_int *next = argument;;) {
		int number = (*next)++;
		char url[64];
		snprintf(url, sizeof(url), "s3://test/list/%04d%s", number,
		         number % 2 ? "/in" : "");
		if (number > 1000 || stoker_write(served_client, url, NULL, 0, 0, NULL))
			return NULL;
	}
}

static void a_listing_runs_over_pages_in_order(void **state)
{
	(void)state;
	atomic_int next = 0;
	pthread_t threads[16];
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, put_listed, &next), 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	struct stoker_listing *listing;
	const struct stoker_entry *entry;
	assert_done(stoker_list(served_client, "s3://test/list/", 0, &listing));
	for (int number = 0; number <= 1000; number++) {
		char url[64];
		snprintf(url, sizeof(url), "s3://test/list/%04d%s", number, number % 2 ? "/" : "");
		assert_done(stoker_list_next(listing, &entry));
		assert_string_equal(entry ? entry->url : "", url);
		assert_int_equal(entry && !entry->etag, number % 2);
	}
	assert_done(stoker_list_next(listing, &entry));
	assert_null(entry);
	stoker_list_close(listing);
}

static void bad_arguments_are_named(void **state)
{
	(void)state;
	struct stoker_client *client = served_client, *other;
	struct stoker_object *object;
	const char *urls[] = {NULL,      "",          "test/a",     "s3://",
	                      "s3:///a", "s3://test", "s3://test/", "s3://test/\xff"};
	for (size_t i = 0; i < COUNT_OF(urls); i++) {
		assert_int_equal(stoker_open(client, urls[i], 0, &object), STOKER_INVALID);
		assert_int_equal(stoker_delete(client, urls[i]), STOKER_INVALID);
		assert_int_equal(stoker_prefetch(client, &urls[i], 1), STOKER_INVALID);
	}
	assert_fails(stoker_open(NULL, WEIGHTS, 0, &object), STOKER_INVALID, "NULL");
	assert_fails(stoker_open(client, WEIGHTS, STOKER_RECURSIVE, &object), STOKER_INVALID,
	             "flags");
	assert_fails(stoker_open(client, "s3://test/no\n", 0, &object), STOKER_NOT_FOUND,
	             "s3://test/no ");
	assert_int_equal(stoker_open(client, "s3://absent/a", 0, &object), STOKER_NOT_FOUND);
	assert_fails(stoker_connect(&(struct stoker_options){0}, &other), STOKER_INVALID,
	             "struct_size");

	char byte;
	object = served_open(WEIGHTS, 0);
	assert_done(stoker_read(object, weights_size, 0, NULL, STOKER_HOST, NULL));
	assert_fails(stoker_read(object, weights_size, 1, &byte, STOKER_HOST, NULL),
	             STOKER_OUT_OF_RANGE, "past its end");
	assert_int_equal(stoker_read(object, 2, UINT64_MAX, &byte, STOKER_HOST, NULL),
	                 STOKER_OUT_OF_RANGE);
	assert_fails(stoker_read(object, 0, 1, NULL, STOKER_HOST, NULL), STOKER_INVALID, "NULL");
	struct {
		struct stoker_report known;
		uint64_t later;
	} report = {{sizeof(report)}};
	assert_done(stoker_read(object, 0, 1, &byte, STOKER_HOST, &report.known));
	assert_int_equal(report.known.bytes_asked, 1);
	stoker_close(object);
	assert_fails(stoker_write(client, WEIGHTS, &(struct stoker_piece){&byte, UINT64_MAX}, 1, 0,
	                          NULL),
	             STOKER_INVALID, "5 TiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_ranges_read_right_by_every_path),
		cmocka_unit_test(threads_share_an_object_and_fewer_workers),
		cmocka_unit_test(a_fork_waits_until_no_thread_is_within_libcurl),
		cmocka_unit_test(only_the_ends_are_copied_where_memory_lines_up),
		device_test(a_gpu_gets_ranges_and_columns_by_every_path),
		device_test(a_failed_read_leaves_a_gpu_no_plausible_bytes),
		device_test(a_failure_of_earlier_work_on_the_gpu_fails_the_read),
		device_test(pieces_from_host_and_gpu_make_one_object),
		device_test(a_tensor_is_stored_smaller_and_comes_back_to_either_place),
		cmocka_unit_test(each_item_of_a_batch_has_its_own_result),
		cmocka_unit_test(a_listing_runs_over_pages_in_order),
		cmocka_unit_test(bad_arguments_are_named),
	};
	return cmocka_run_group_tests(tests, start, served_stop);
}
