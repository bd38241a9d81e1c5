/*
 * usage: device_with_server BUCKET DRIVE
 *
 * GPU memory through the public API, against the running server that the AWS_* variables name.
 * It damages one of its own objects in DRIVE, the server's only one.
 */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "device/rig.h"
#include "stoker.h"

#define assert_done(call)                                                                          \
	do {                                                                                       \
		if (call)                                                                          \
			fail_msg("%s: %s", #call, stoker_error());                                 \
	} while (0)

enum {
	gpu = STOKER_CUDA(0),
	size = weights_size - 4321,
};

static const char *bucket, *drive;
static struct stoker_client *client;
static struct stoker_report report = {sizeof report};

static const char *url(const char *key)
{
	static char text[256];
	snprintf(text, sizeof text, "s3://%s/%s", bucket, key);
	return text;
}

static void put(const char *key, const char *data, size_t count)
{
	assert_done(
		stoker_write(client, url(key), &(struct stoker_piece){data, count}, 1, 0, NULL));
}

static int get(const char *key, uint32_t flags, uint64_t offset, uint64_t count, void *memory,
               uint32_t place)
{
	struct stoker_object *object;
	assert_done(stoker_open(client, url(key), flags, &object));
	int code = stoker_read(object, offset, count, memory, place, &report);
	stoker_close(object);
	return code;
}

static void expect_read(const char *key, uint32_t flags, uint64_t offset, uint64_t count)
{
	struct buffer buffer = buffer_make(offset % 7, count, NULL);
	assert_done(get(key, flags, offset, count, buffer.pointer, gpu));
	buffer_expect(&buffer, weights() + offset);
	buffer_free(&buffer);
}

static void every_route_fills_gpu_memory_and_says_which_it_was(void **state)
{
	(void)state;
	expect_read("weights", STOKER_NO_LOCAL, 1001, size - 1001);
	assert_int_equal(report.paths, STOKER_PATH_S3 | STOKER_PATH_PINNED);

	expect_read("weights", STOKER_NO_VERIFY, 1001, size - 1001);
	assert_true(report.paths & STOKER_PATH_LOCAL);
	bool has_cufile = report.paths & STOKER_PATH_CUFILE;
	print_message("note: %s\n", report.reason);
	assert_true(has_cufile || !fake);
	expect_read("weights", 0, 1001, size - 1001);
	assert_int_equal(!!(report.paths & STOKER_PATH_CUFILE), has_cufile && rig_has_kernels());

	rig_use_cufile(false);
	expect_read("weights", 0, 0, size);
	assert_int_equal(report.paths, STOKER_PATH_LOCAL | STOKER_PATH_PINNED);
	assert_says(report.reason, "STOKER_CUFILE is off");

	put("packed", weights(), 5000);
	expect_read("packed", 0, 1, 4999);
	assert_true(report.paths & STOKER_PATH_PINNED);
}

static void one_batch_serves_the_host_and_every_gpu(void **state)
{
	(void)state;
	enum {
		count = 60
	};
	int gpus;
	assert_int_equal(program.cuDeviceGetCount(&gpus), 0);
	struct stoker_range ranges[count];
	struct buffer buffers[count];
	uint64_t seed = 1;
	for (uint32_t flags = 0; flags <= STOKER_NO_LOCAL; flags++) {
		for (int i = 0; i < count; i++) {
			uint64_t length = 1 + random_below(&seed, i % 5 ? 9000 : 600000);
			rig_use_gpu(i % gpus);
			buffers[i] = buffer_make(i, length, NULL);
			ranges[i] =
				(struct stoker_range){random_below(&seed, size - length), length,
			                              buffers[i].pointer, STOKER_CUDA(i % gpus)};
			if (i % 7 == 0) {
				ranges[i].memory = must_calloc(1, length);
				ranges[i].place = STOKER_HOST;
			}
		}
		struct stoker_object *object;
		assert_done(stoker_open(client, url("weights"), flags, &object));
		assert_done(stoker_read_ranges(object, ranges, count, &report));
		stoker_close(object);
		for (int i = 0; i < count; i++) {
			const char *expected = weights() + ranges[i].offset;
			buffer_expect(&buffers[i], ranges[i].place ? expected : NULL);
			buffer_free(&buffers[i]);
			if (ranges[i].place == STOKER_HOST) {
				assert_true(!memcmp(ranges[i].memory, expected, ranges[i].size));
				free(ranges[i].memory);
			}
		}
	}
}

static void a_write_from_the_gpu_stores_plain_bytes_however_they_cross_the_bus(void **state)
{
	(void)state;
	const size_t head = 11, length = 2 * MIB + 2;
	struct buffer buffer = buffer_make(0, length, weights());
	const struct stoker_piece pieces[] = {
		{weights() + MIB, head},
		{buffer.pointer, length, gpu, STOKER_BF16},
	};
	char *out = must_calloc(1, head + length);
	for (uint32_t flags = 0; flags <= STOKER_COMPRESS_ON_BUS; flags += STOKER_COMPRESS_ON_BUS) {
		uint64_t before = fake ? fake->bytes_to_host : 0;
		assert_done(stoker_write(client, url("written"), pieces, 2, flags, &report));
		assert_true(report.paths & STOKER_PATH_PINNED);
		if (fake && flags && rig_has_kernels())
			assert_in_range(fake->bytes_to_host - before, length / 2, length * 3 / 4);
		else if (fake)
			assert_int_equal(fake->bytes_to_host - before, length);
		assert_done(get("written", 0, 0, head + length, out, STOKER_HOST));
		assert_true(!memcmp(out, weights() + MIB, head) &&
		            !memcmp(out + head, weights(), length));
		assert_done(stoker_delete(client, url("written")));
	}
	free(out);
	buffer_free(&buffer);
}

static void a_tensor_goes_compressed_between_any_two_places(void **state)
{
	(void)state;
	const size_t length = 600 * KIB + 2;
	for (int route = 1; route < 4; route++) {
		bool from_gpu = route & 1, to_gpu = route & 2;
		struct buffer source = buffer_make(0, length, weights());
		struct buffer target = buffer_make(2, length, NULL);
		char *out = must_calloc(1, length);
		uint64_t before = fake ? fake->bytes_to_host + fake->bytes_to_device : 0;
		struct stoker_tensor tensor = {sizeof tensor, from_gpu,
		                               from_gpu ? source.pointer : (void *)weights(),
		                               length, STOKER_BF16};
		assert_done(stoker_put_tensor(client, url("kv"), &tensor, 0, &report));
		assert_true(report.bytes_s3 < length * 3 / 4);
		tensor = (struct stoker_tensor){sizeof tensor, to_gpu,
		                                to_gpu ? target.pointer : out, length};
		assert_done(stoker_get_tensor(client, url("kv"), &tensor, 0, &report));
		buffer_expect(&target, to_gpu ? weights() : NULL);
		assert_true(to_gpu || !memcmp(out, weights(), length));
		if (fake && rig_has_kernels())
			assert_true(fake->bytes_to_host + fake->bytes_to_device - before <
			            (from_gpu + to_gpu) * length * 3 / 4);
		free(out);
		buffer_free(&source);
		buffer_free(&target);
	}
}

static void a_write_comes_after_the_programs_queued_work(void **state)
{
	(void)state;
	struct buffer buffer = buffer_make(0, MIB, NULL);
	struct CUstream_st *stream;
	assert_int_equal(program.cuStreamCreate(&stream, NV_CU_STREAM_NON_BLOCKING), 0);
	for (int byte = 1; byte <= 100; byte++)
		assert_int_equal(
			program.cuMemsetD8Async((uintptr_t)buffer.pointer, byte, MIB, stream), 0);
	struct stoker_piece piece = {buffer.pointer, 1, gpu};
	assert_done(stoker_write(client, url("last"), &piece, 1, 0, NULL));
	char last;
	assert_done(get("last", 0, 0, 1, &last, STOKER_HOST));
	assert_int_equal(last, 100);
	assert_int_equal(program.cuStreamDestroy(stream), 0);
	buffer_free(&buffer);
}

static void the_wrong_memory_is_refused_before_a_byte_moves(void **state)
{
	(void)state;
	struct buffer buffer = buffer_make(0, 100, weights() + 1);
	char host[100];
	assert_int_equal(get("weights", 0, 0, 100, host, gpu), STOKER_INVALID);
	assert_int_equal(get("weights", 0, 0, 100, buffer.pointer, STOKER_CUDA(1)), STOKER_INVALID);
	assert_says(stoker_error(), "on GPU 0");
	assert_int_not_equal(get("weights", 0, 0, size, buffer.pointer, gpu), STOKER_OK);
	assert_says(stoker_error(), "too small");
	buffer_expect(&buffer, weights() + 1);
	buffer_free(&buffer);
}

static void damage_the_file_that_starts_with(const char *data)
{
	char pattern[PATH_MAX], start[64];
	snprintf(pattern, sizeof pattern, "%s/blobs/*/*", drive);
	glob_t found;
	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	size_t damaged = 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int file = open(found.gl_pathv[i], O_RDWR | O_CLOEXEC);
		if (file < 0)
			continue;
		char byte = (char)~data[MIB];
		if (read(file, start, sizeof start) == sizeof start &&
		    !memcmp(start, data, sizeof start))
			damaged += pwrite(file, &byte, 1, MIB) == 1 && !fsync(file);
		close(file);
	}
	globfree(&found);
	assert_int_equal(damaged, 1);
}

static void a_flipped_byte_on_the_drive_never_reads_as_data(void **state)
{
	(void)state;
	put("damaged", weights() + 100, 2 * MIB);
	damage_the_file_that_starts_with(weights() + 100);
	struct buffer buffer = buffer_make(0, 2 * MIB, NULL);
	for (int on = 0; on < 2; on++) {
		rig_use_cufile(on);
		assert_int_equal(get("damaged", 0, 0, 2 * MIB, buffer.pointer, gpu),
		                 STOKER_DAMAGED);
		assert_says(stoker_error(), "checksum");
	}
	buffer_free(&buffer);
}

static void a_gpu_that_dies_in_mid_call_is_named_and_nothing_is_stored(void **state)
{
	(void)state;
	struct buffer buffer = buffer_make(0, size, NULL);
	for (uint32_t flags = 0; flags <= STOKER_NO_LOCAL; flags++) {
		*fake = (struct stand_in){FAULT_DEAD, "cuStreamSynchronize", .held = fake->held};
		assert_int_equal(get("weights", flags, 0, size, buffer.pointer, gpu),
		                 STOKER_DEVICE);
		assert_says(stoker_error(), "CUDA_ERROR_ILLEGAL_ADDRESS");
	}
	*fake = (struct stand_in){FAULT_DEAD, "cuMemcpyDtoHAsync", 2, .held = fake->held};
	struct stoker_piece piece = {buffer.pointer, size, gpu};
	assert_int_equal(stoker_write(client, url("torn"), &piece, 1, 0, NULL), STOKER_DEVICE);
	struct stoker_object *object;
	assert_int_equal(stoker_open(client, url("torn"), 0, &object), STOKER_NOT_FOUND);
	fake->dead = false;
	buffer_free(&buffer);
}

static void the_last_client_takes_the_buffers_with_it(void **state)
{
	(void)state;
	expect_read("weights", 0, 0, MIB);
	assert_true(fake->held > 0);
	stoker_disconnect(client);
	client = NULL;
	assert_int_equal(fake->held, 0);
}

static int connect_and_fill(void **state)
{
	rig_start(state);
	assert_done(stoker_connect(NULL, &client));
	put("weights", weights(), size);
	return 0;
}

int main(int count, char **arguments)
{
	if (count != 3) {
		fprintf(stderr, "usage: %s BUCKET DRIVE\n", arguments[0]);
		return 2;
	}
	bucket = arguments[1];
	drive = arguments[2];
	const struct CMUnitTest anywhere[] = {
		device_test(every_route_fills_gpu_memory_and_says_which_it_was),
		device_test(one_batch_serves_the_host_and_every_gpu),
		device_test(a_write_from_the_gpu_stores_plain_bytes_however_they_cross_the_bus),
		device_test(a_tensor_goes_compressed_between_any_two_places),
		device_test(a_write_comes_after_the_programs_queued_work),
		device_test(the_wrong_memory_is_refused_before_a_byte_moves),
		device_test(a_flipped_byte_on_the_drive_never_reads_as_data),
	};
	const struct CMUnitTest on_the_stand_in[] = {
		device_test(a_gpu_that_dies_in_mid_call_is_named_and_nothing_is_stored),
		device_test(the_last_client_takes_the_buffers_with_it),
	};
	int failed = cmocka_run_group_tests(anywhere, connect_and_fill, NULL);
	if (fake && client)
		failed += cmocka_run_group_tests(on_the_stand_in, NULL, NULL);
	stoker_disconnect(client);
	return failed != 0;
}
