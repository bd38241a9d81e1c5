/* Fails call N of NVIDIA's libraries for rising N, and sees a clear error or the right bytes. */
#include <fcntl.h>
#include <unistd.h>

#include "codec/tensor_container.h"
#include "device/rig.h"

static struct problem problem;
static struct device_route route;
static struct device_file file;
static char *container, *out;
static size_t container_size;

static enum status read_file(struct device_memory memory)
{
	return device_read_file(memory, &file, 0, &route, &problem);
}

static enum status copy_in(struct device_memory memory)
{
	return rig_copy_in(memory, weights(), &problem);
}

static enum status decode(struct device_memory memory)
{
	return device_decode(memory, container, container_size, &problem);
}

static enum status stage_out(struct device_memory memory, enum tensor_kind kind)
{
	struct device_stage *stage;
	enum status status = device_stage_open(&stage, memory, &problem);
	if (status)
		return status;
	memset(out, 0, memory.size);
	device_stage_compress(stage, kind);
	bool read = device_stage_read(stage, 0, out, memory.size);
	status = device_stage_close(stage, &problem);
	/* An upload may have sent whatever a read gave, whatever happens later. */
	assert_true(read ? !memcmp(out, weights(), memory.size) : status != STATUS_OK);
	return status;
}

static enum status copy_out(struct device_memory memory)
{
	return stage_out(memory, TENSOR_RAW);
}

static enum status copy_out_encoded(struct device_memory memory)
{
	return stage_out(memory, TENSOR_BF16);
}

static enum status encode(struct device_memory memory)
{
	void *made = NULL;
	size_t size;
	enum status status = device_encode(memory, TENSOR_BF16, &made, &size, &problem);
	assert_true(status ? !made : size == container_size && !memcmp(made, container, size));
	free(made);
	return status;
}

struct scene {
	enum status (*act)(struct device_memory memory);
	size_t size;
	bool filled; /* the memory is the source */
};

static int lowest_free_descriptor(void)
{
	int descriptor = fcntl(file.descriptor, F_DUPFD_CLOEXEC, 3);
	close(descriptor);
	return descriptor;
}

/* Returns whether the call that was to fail was reached. */
static bool play(struct scene scene, const struct buffer *buffer, struct stand_in plan,
                 enum status *status)
{
	if (!scene.filled)
		assert_int_equal(
			program.cuMemcpyHtoD((uintptr_t)buffer->pointer, weights() + 1, scene.size),
			0);
	int descriptor = lowest_free_descriptor();
	struct CUctx_st *before = rig_use_gpu(1), *after;
	plan.held = fake->held;
	*fake = plan;
	problem.text[0] = '\0';
	struct device_memory memory;
	*status = device_memory_find(&memory, buffer->pointer, scene.size, &problem);
	if (!*status)
		*status = device_wait(memory, &problem);
	if (!*status)
		*status = scene.act(memory);
	bool reached = !fake->fault;
	*fake = (struct stand_in){.held = fake->held};

	assert_int_equal(program.cuCtxGetCurrent(&after), 0);
	assert_ptr_equal(after, before);
	rig_use_gpu(0);
	assert_int_equal(program.cuCtxSynchronize(), 0);
	buffer_expect(buffer, *status ? NULL : weights());
	assert_true(!*status || (reached && problem.text[0]));
	assert_true(!*status || *status == STATUS_BUSY || *status == STATUS_IO_ERROR);
	device_trim();
	assert_int_equal(fake->held, plan.held);
	assert_int_equal(lowest_free_descriptor(), descriptor);
	return reached;
}

static void sweep(struct scene scene, unsigned calls_min)
{
	struct buffer buffer = buffer_make(0, scene.size, weights());
	enum status status;
	/* What fails only once in a process is start_test's to sweep. */
	play(scene, &buffer, (struct stand_in){0}, &status);
	assert_ok(status, problem);
	unsigned spared = 0;
	for (bool reached = true; reached; spared++)
		for (enum stand_in_fault fault = FAULT_ERROR; fault <= FAULT_DEAD; fault++)
			if (scene.size < MIB || spared % 3 == fault % 3)
				reached = play(scene, &buffer,
				               (struct stand_in){fault, .spared = spared}, &status);
	assert_true(spared > calls_min);
	buffer_free(&buffer);
}

enum {
	staged_size = (4 << 20) + 1, /* uses a slot twice */
	cufile_size = 256 << 10,
	coded_size = 65 << 10,
};

static void every_call_of_a_pinned_read_may_fail(void **state)
{
	(void)state;
	rig_use_cufile(false);
	sweep((struct scene){read_file, cufile_size}, 25);
}

static void every_call_of_a_cufile_read_may_fail(void **state)
{
	(void)state;
	rig_need_kernels();
	sweep((struct scene){read_file, cufile_size}, 45);
}

static void every_call_of_a_stage_may_fail(void **state)
{
	(void)state;
	sweep((struct scene){copy_in, staged_size}, 40);
	sweep((struct scene){copy_out, staged_size, true}, 40);
}

static void every_call_of_the_codec_may_fail(void **state)
{
	(void)state;
	sweep((struct scene){encode, coded_size, true}, 25);
	sweep((struct scene){decode, coded_size}, 25);
	sweep((struct scene){copy_out_encoded, coded_size, true}, 25);
}

static void whatever_cufile_gets_wrong_is_read_again_and_named(void **state)
{
	(void)state;
	rig_need_kernels();
	static const struct {
		struct stand_in plan;
		const char *reason;
	} cases[] = {
		{{FAULT_ERROR, "cuFileHandleRegister"}, "5008: CU_FILE_IO_NOT_SUPPORTED"},
		{{FAULT_ERROR, "cuFileBufRegister"}, "CU_FILE_GPU_MEMORY_PINNING_FAILED"},
		{{FAULT_ERROR, "cuFileRead"}, "cuFileRead failed with 5010"},
		{{FAULT_NO_MEMORY, "cuFileRead"}, "cuFileRead failed: Cannot allocate memory"},
		{{FAULT_FLIP, "cuFileRead"}, "failed their checksum"},
		{{FAULT_NO_MEMORY, "cuMemAlloc", 1}, "no memory left for cuFile"},
		{{.full = true}, "no memory left for checksums"},
		{{FAULT_SHORT, "cuFileRead"}, NULL},
	};
	struct buffer buffer = buffer_make(0, cufile_size, NULL);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		enum status status;
		assert_true(play((struct scene){read_file, cufile_size}, &buffer, cases[i].plan,
		                 &status));
		assert_ok(status, problem);
		assert_int_equal(route.path,
		                 cases[i].reason ? DEVICE_PATH_PINNED : DEVICE_PATH_CUFILE);
		if (cases[i].reason)
			assert_says(route.reason, cases[i].reason);
	}
	buffer_free(&buffer);
}

static void the_pinned_path_goes_on_where_cufile_stopped(void **state)
{
	(void)state;
	struct buffer buffer = buffer_make(0, weights_size, NULL);
	struct device_file unverified = file;
	unverified.checksums = NULL;
	*fake = (struct stand_in){FAULT_ERROR, "cuFileRead", 1, .held = fake->held};
	assert_ok(device_read_file(buffer_memory(&buffer), &unverified, 0, &route, &problem),
	          problem);
	buffer_expect(&buffer, weights());
	assert_int_equal(fake->bytes_by_cufile, 8 * MIB);
	assert_int_equal(fake->bytes_to_device, MIB);
	buffer_free(&buffer);
}

static void a_full_gpu_leaves_the_coding_to_the_host(void **state)
{
	(void)state;
	const struct scene scenes[] = {{encode, coded_size, true},
	                               {copy_out_encoded, coded_size, true},
	                               {decode, coded_size}};
	struct buffer buffer = buffer_make(0, coded_size, weights());
	for (size_t i = 0; i < COUNT_OF(scenes); i++) {
		enum status status;
		play(scenes[i], &buffer, (struct stand_in){.full = true}, &status);
		assert_ok(status, problem);
	}
	buffer_free(&buffer);
}

static void a_context_that_was_reset_is_started_afresh(void **state)
{
	(void)state;
	for (int life = 0; life < 2; life++) {
		int gpu;
		rig_use_gpu(0);
		struct buffer buffer = buffer_make(0, coded_size, NULL);
		assert_ok(decode(buffer_memory(&buffer)), problem);
		buffer_expect(&buffer, weights());
		assert_int_equal(program.cuDeviceGet(&gpu, 0), 0);
		assert_int_equal(program.cuDevicePrimaryCtxReset(gpu), 0);
	}
}

static int start(void **state)
{
	unsetenv("STOKER_TEST_GPU");
	file = blob_make(weights_size, CRC_32C, true);
	out = must_realloc(NULL, staged_size);
	container = must_realloc(NULL, tensor_container_size_max(coded_size));
	container_size = tensor_container_encode(TENSOR_BF16, weights(), coded_size, container);
	return rig_start(state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		device_test(every_call_of_a_pinned_read_may_fail),
		device_test(every_call_of_a_cufile_read_may_fail),
		device_test(every_call_of_a_stage_may_fail),
		device_test(every_call_of_the_codec_may_fail),
		device_test(whatever_cufile_gets_wrong_is_read_again_and_named),
		device_test(the_pinned_path_goes_on_where_cufile_stopped),
		device_test(a_full_gpu_leaves_the_coding_to_the_host),
		device_test(a_context_that_was_reset_is_started_afresh),
	};
	return cmocka_run_group_tests(tests, start, NULL);
}
