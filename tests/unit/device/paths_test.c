/* What must hold on any GPU. `make gpu-check` runs this on a real one. */
#include <pthread.h>
#include <unistd.h>

#include "codec/tensor_container.h"
#include "device/context.h"
#include "device/rig.h"

static struct problem problem;
static struct device_route route;

static enum status read_range(const struct device_file *file, uint64_t offset, size_t size,
                              size_t skew)
{
	struct buffer buffer = buffer_make(skew, size, NULL);
	struct device_file part = *file;
	if (part.checksums) {
		part.first_block = offset >> part.block_shift;
		part.checksums += part.first_block;
	}
	enum status status =
		device_read_file(buffer_memory(&buffer), &part, offset, &route, &problem);
	buffer_expect(&buffer, status ? NULL : weights() + offset);
	buffer_free(&buffer);
	return status;
}

/* A real host may have no cuFile, or none for this file system. Then it says why. */
static void need_cufile(void)
{
	struct device_file file = blob_make(MIB, CRC_32C, true), unverified = file;
	unverified.checksums = NULL;
	assert_ok(read_range(&unverified, 0, MIB, 0), problem);
	blob_free(&file);
	if (!fake && route.path != DEVICE_PATH_CUFILE) {
		print_message("note: %s\n", route.reason);
		skip();
	}
}

static void read_every_shape(enum device_path path, bool verified, bool direct)
{
	const uint64_t size = weights_size - 12345, least = 256 * KIB;
	struct device_file file = blob_make(size, CRC_32C, direct), used = file;
	used.checksums = verified ? file.checksums : NULL;
	const uint64_t shapes[][3] = {
		{0, least, 0},
		{1, least, 0},
		{65535, least + 2, 7},
		{4096, least + 1, 1},
		{size - least, least, 3},
		{777, size - 777, 8},
	};
	for (size_t i = 0; i < COUNT_OF(shapes); i++) {
		assert_ok(read_range(&used, shapes[i][0], shapes[i][1], shapes[i][2]), problem);
		if (route.path != path)
			fail_msg("the other path was taken: %s", route.reason);
	}
	blob_free(&file);
}

static void any_range_reads_through_pinned_memory(void **state)
{
	(void)state;
	setenv("STOKER_CUFILE", " Off\r\n", true);
	read_every_shape(DEVICE_PATH_PINNED, true, true);
	assert_says(route.reason, "STOKER_CUFILE is off");
	read_every_shape(DEVICE_PATH_PINNED, false, false);
}

static void any_range_reads_by_cufile_and_is_verified_on_the_device(void **state)
{
	(void)state;
	rig_need_kernels();
	need_cufile();
	read_every_shape(DEVICE_PATH_CUFILE, true, true);
	assert_says(route.reason, "through host memory");
	if (fake)
		assert_true(fake->launches >= 6 && fake->bytes_to_device < 4 * KIB);
}

static void without_kernels_cufile_serves_only_unverified_reads(void **state)
{
	(void)state;
	need_cufile();
	setenv("STOKER_KERNELS", "off", true);
	read_every_shape(DEVICE_PATH_CUFILE, false, true);
	struct device_file file = blob_make(MIB, CRC_32C, true);
	assert_ok(read_range(&file, 0, MIB, 0), problem);
	assert_int_equal(route.path, DEVICE_PATH_PINNED);
	assert_says(route.reason, "no kernels");
	blob_free(&file);
}

static void small_reads_and_buffered_files_say_why_they_are_pinned(void **state)
{
	(void)state;
	struct device_file file = blob_make(MIB + 1, CRC_32, false);
	assert_ok(read_range(&file, MIB, 1, 5), problem);
	assert_says(route.reason, "under 256 KiB");
	assert_ok(read_range(&file, 0, MIB, 0), problem);
	assert_int_equal(route.path, DEVICE_PATH_PINNED);
	if (fake)
		assert_says(route.reason, "O_DIRECT");
	blob_free(&file);
}

static void damage_anywhere_in_a_block_is_caught_on_either_path(void **state)
{
	(void)state;
	const uint64_t size = 400 * KIB + 3, places[] = {0, 200 * KIB, size - 1};
	for (size_t i = 0; i < 2 * COUNT_OF(places); i++) {
		rig_use_cufile(i % 2);
		struct device_file file = blob_make(size, i < 3 ? CRC_32 : CRC_32C, true);
		assert_ok(read_range(&file, 100, size - 200, 0), problem);
		enum device_path path = route.path;
		blob_flip(&file, places[i / 2]);
		assert_int_equal(read_range(&file, 100, size - 200, 0), STATUS_DAMAGED);
		assert_says(problem.text, "fails its checksum");
		if (path == DEVICE_PATH_CUFILE)
			assert_says(route.reason, "failed their checksum");
		assert_int_equal(ftruncate(file.descriptor, 300 * KIB + 1), 0);
		assert_int_equal(read_range(&file, 64 * KIB, 300 * KIB, 0), STATUS_DAMAGED);
		assert_says(problem.text, "ends early");
		blob_free(&file);
	}
}

static void a_stage_takes_and_gives_pieces_in_any_order(void **state)
{
	(void)state;
	const size_t size = 7 * MIB + 5;
	char *out = must_calloc(1, size);
	for (uint64_t seed = 0; seed < 2; seed++) {
		if (fake)
			fake->eager = seed;
		struct buffer buffer = buffer_make(3, size, NULL);
		for (int reading = 0; reading < 2; reading++) {
			struct device_stage *stage;
			uint64_t dice = seed;
			assert_ok(device_stage_open(&stage, buffer_memory(&buffer), &problem),
			          problem);
			for (size_t at = 0, count; at < size; at += count) {
				if (!random_below(&dice, 16)) /* as when a request is retried */
					at -= random_below(&dice, min_u64(at, 3 * MIB) + 1);
				count = min_u64(size - at, 1 + random_below(&dice, MIB));
				assert_true(reading ? device_stage_read(stage, at, out + at, count)
				                    : device_stage_write(stage, at, weights() + at,
				                                         count));
				assert_true(!reading || !memcmp(out + at, weights() + at, count));
			}
			assert_ok(device_stage_close(stage, &problem), problem);
			buffer_expect(&buffer, weights());
		}
		buffer_free(&buffer);
	}
	free(out);
}

static void a_compressed_stage_gives_plain_bytes(void **state)
{
	(void)state;
	rig_need_kernels();
	/* It starts within an element, and its end is too short to encode. */
	const size_t size = 2 * MIB - 60 * KIB;
	struct buffer buffer = buffer_make(1, size, weights() + 1);
	struct device_stage *stage;
	char *out = must_calloc(1, size);
	assert_ok(device_stage_open(&stage, buffer_memory(&buffer), &problem), problem);
	device_stage_compress(stage, TENSOR_BF16);
	for (size_t at = 0; at < size; at += 100000)
		assert_true(device_stage_read(stage, at, out + at, min_u64(100000, size - at)));
	assert_ok(device_stage_close(stage, &problem), problem);
	assert_true(!memcmp(out, weights() + 1, size));
	if (fake)
		assert_in_range(fake->bytes_to_host, size / 2, size * 3 / 4);
	free(out);
	buffer_free(&buffer);
}

/* The device writes the very bytes that the CPU does, and reads them. */
static void code_both_ways(enum tensor_kind kind, const char *data, size_t size, size_t skew)
{
	char *expected = must_realloc(NULL, tensor_container_size_max(size));
	size_t expected_size = tensor_container_encode(kind, data, size, expected), made_size;
	struct buffer source = buffer_make(skew, size, data), copy = buffer_make(skew, size, NULL);
	void *made;
	assert_ok(device_encode(buffer_memory(&source), kind, &made, &made_size, &problem),
	          problem);
	assert_int_equal(made_size, expected_size);
	assert_true(!memcmp(made, expected, made_size));
	assert_ok(device_decode(buffer_memory(&copy), made, made_size, &problem), problem);
	buffer_expect(&source, data);
	buffer_expect(&copy, data);
	buffer_free(&source);
	buffer_free(&copy);
	free(made);
	free(expected);
}

static void the_kernels_agree_with_the_cpu_codec(void **state)
{
	(void)state;
	rig_need_kernels();
	/* Or else the host's codec would stand in for them, and pass. */
	struct buffer buffer = buffer_make(0, 1, NULL);
	if (!context_has_kernels(buffer_memory(&buffer).device, &route))
		fail_msg("%s", route.reason);
	buffer_free(&buffer);

	enum {
		noise_size = 140001
	};
	char *noise = must_calloc(2, noise_size), *zeros = noise + noise_size;
	for (size_t i = 0; i < noise_size; i++)
		noise[i] = (char)mix_u64(i);
	const size_t sizes[] = {1, 63, 4097, 64 * KIB, noise_size};
	for (enum tensor_kind kind = TENSOR_RAW; kind <= TENSOR_FP32; kind++) {
		for (size_t i = 0; i < COUNT_OF(sizes); i++)
			code_both_ways(kind, weights(), sizes[i], i);
		code_both_ways(kind, noise, noise_size, 0);
		code_both_ways(kind, zeros, noise_size, 0);
		/* Many warps at once can show a race that the stand-in's single thread cannot. */
		for (size_t round = 0; !fake && round < 20; round++)
			code_both_ways(kind, weights() + 4 * round, weights_size - 101 * round,
			               round);
	}
	free(noise);
	if (fake)
		assert_int_equal(fake->launches, 4 * 7 * 4);
}

static void without_kernels_the_host_codes_containers(void **state)
{
	(void)state;
	setenv("STOKER_KERNELS", "0", true);
	code_both_ways(TENSOR_BF16, weights(), 5 * MIB + 2, 2);
	if (fake)
		assert_int_equal(fake->launches, 0);
}

static void a_damaged_container_is_refused_by_either_decoder(void **state)
{
	(void)state;
	const size_t size = 130 * KIB;
	char *container = must_realloc(NULL, tensor_container_size_max(size));
	size_t stored = tensor_container_encode(TENSOR_BF16, weights(), size, container);
	struct buffer buffer = buffer_make(0, size, NULL);
	struct device_memory memory = buffer_memory(&buffer);
	const size_t places[] = {0,  15,         tensor_container_head_size + 2,
	                         70, stored / 2, stored - 900};
	for (int on = 0; on < 2; on++) {
		setenv("STOKER_KERNELS", on ? "on" : "off", true);
		for (size_t i = 0; i < COUNT_OF(places); i++) {
			container[places[i]] ^= 0x10;
			assert_int_equal(device_decode(memory, container, stored, &problem),
			                 STATUS_DAMAGED);
			container[places[i]] ^= 0x10;
		}
		assert_int_equal(device_decode(memory, container, stored - 1, &problem),
		                 STATUS_DAMAGED);
		assert_int_equal(device_decode(device_memory_part(memory, 0, size - 2), container,
		                               stored, &problem),
		                 STATUS_DAMAGED);
		buffer_expect(&buffer, NULL);
	}
	device_clear(memory);
	memset(container, 0, size);
	buffer_expect(&buffer, container);
	buffer_free(&buffer);
	free(container);
}

static void host_memory_and_overruns_are_refused(void **state)
{
	(void)state;
	struct buffer buffer = buffer_make(0, 100, NULL);
	struct device_memory memory;
	assert_int_equal(device_memory_find(&memory, &memory, 1, &problem), STATUS_INVALID);
	assert_says(problem.text, "not in a GPU's memory");
	const uint64_t sizes[] = {GIB, UINT64_MAX};
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		assert_int_equal(device_memory_find(&memory, buffer.pointer, sizes[i], &problem),
		                 STATUS_INVALID);
		assert_says(problem.text, "too small");
	}

	memory = buffer_memory(&buffer);
	struct device_stage *stage;
	assert_ok(device_stage_open(&stage, memory, &problem), problem);
	assert_false(device_stage_write(stage, 1, weights(), 100));
	assert_int_equal(device_stage_close(stage, &problem), STATUS_INVALID);
	struct device_file file = blob_make(150, CRC_32, false);
	assert_int_equal(device_read_file(memory, &file, 51, &route, &problem), STATUS_INVALID);
	setenv("STOKER_CUFILE", "maybe", true);
	assert_int_equal(device_read_file(memory, &file, 50, &route, &problem), STATUS_INVALID);
	assert_says(problem.text, "STOKER_CUFILE must be");
	blob_free(&file);
	buffer_expect(&buffer, NULL);
	buffer_free(&buffer);
}

static void earlier_work_on_the_programs_stream_comes_first(void **state)
{
	(void)state;
	struct buffer buffer = buffer_make(0, 8 * MIB, NULL);
	struct device_memory memory = buffer_memory(&buffer);
	struct CUstream_st *stream;
	assert_int_equal(program.cuStreamCreate(&stream, NV_CU_STREAM_NON_BLOCKING), 0);
	for (int byte = 1; byte <= (fake ? 2 : 200); byte++)
		assert_int_equal(program.cuMemsetD8Async(memory.address, byte, memory.size, stream),
		                 0);
	char last;
	assert_ok(device_wait(memory, &problem), problem);
	assert_ok(rig_copy_out(device_memory_part(memory, memory.size - 1, 1), &last, &problem),
	          problem);
	assert_int_equal((uint8_t)last, fake ? 2 : 200);
	assert_int_equal(program.cuStreamDestroy(stream), 0);
	buffer_free(&buffer);
}

static void memory_from_a_pool_is_served_in_the_primary_context(void **state)
{
	(void)state;
	cuda_address address;
	struct device_memory memory;
	char out[1000];
	assert_int_equal(program.cuMemAllocAsync(&address, sizeof out, NULL), 0);
	assert_int_equal(program.cuCtxSynchronize(), 0);
	rig_use_gpu(-1);
	assert_ok(device_memory_find(&memory, (void *)(uintptr_t)address, sizeof out, &problem),
	          problem);
	assert_ok(rig_copy_in(memory, weights(), &problem), problem);
	rig_use_gpu(0);
	assert_int_equal(program.cuMemcpyDtoH(out, address, sizeof out), 0);
	assert_memory_equal(out, weights(), sizeof out);
	assert_int_equal(program.cuMemFree(address), 0);
}

struct reader {
	pthread_t thread;
	struct buffer buffer;
	const struct device_file *file;
	struct CUctx_st *context; /* the thread's own: none, or perhaps another GPU's */
	struct problem problem;
	bool done;
};

static void *read_in_thread(void *argument)
{
	struct reader *reader = argument;
	struct device_memory memory;
	struct device_route taken;
	struct CUctx_st *after;
	reader->done = !program.cuCtxSetCurrent(reader->context) &&
	               !device_memory_find(&memory, reader->buffer.pointer, reader->buffer.size,
	                                   &reader->problem) &&
	               !device_wait(memory, &reader->problem) &&
	               !device_read_file(memory, reader->file, 9, &taken, &reader->problem) &&
	               !program.cuCtxGetCurrent(&after) && after == reader->context;
	return NULL;
}

static void threads_share_a_file_across_gpus_and_keep_their_contexts(void **state)
{
	(void)state;
	struct device_file file = blob_make(MIB, CRC_32C, true);
	struct reader readers[6] = {0};
	int gpus;
	assert_int_equal(program.cuDeviceGetCount(&gpus), 0);
	for (int i = 0; i < (int)COUNT_OF(readers); i++) {
		readers[i].context = i % 3 ? rig_use_gpu((i + 1) % gpus) : NULL;
		rig_use_gpu(i % gpus);
		readers[i].buffer = buffer_make(i, 300 * KIB, NULL);
		readers[i].file = &file;
		assert_int_equal(
			pthread_create(&readers[i].thread, NULL, read_in_thread, &readers[i]), 0);
	}
	for (int i = 0; i < (int)COUNT_OF(readers); i++) {
		pthread_join(readers[i].thread, NULL);
		assert_ok(!readers[i].done, readers[i].problem);
		assert_int_equal(buffer_memory(&readers[i].buffer).ordinal, i % gpus);
		buffer_expect(&readers[i].buffer, weights() + 9);
		buffer_free(&readers[i].buffer);
	}
	blob_free(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		device_test(any_range_reads_through_pinned_memory),
		device_test(any_range_reads_by_cufile_and_is_verified_on_the_device),
		device_test(without_kernels_cufile_serves_only_unverified_reads),
		device_test(small_reads_and_buffered_files_say_why_they_are_pinned),
		device_test(damage_anywhere_in_a_block_is_caught_on_either_path),
		device_test(a_stage_takes_and_gives_pieces_in_any_order),
		device_test(a_compressed_stage_gives_plain_bytes),
		device_test(the_kernels_agree_with_the_cpu_codec),
		device_test(without_kernels_the_host_codes_containers),
		device_test(a_damaged_container_is_refused_by_either_decoder),
		device_test(host_memory_and_overruns_are_refused),
		device_test(earlier_work_on_the_programs_stream_comes_first),
		device_test(memory_from_a_pool_is_served_in_the_primary_context),
		device_test(threads_share_a_file_across_gpus_and_keep_their_contexts),
	};
	return cmocka_run_group_tests(tests, rig_start, NULL);
}
