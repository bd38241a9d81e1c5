#include "device/rig.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "kernels/kernels.h"

enum {
	guard_size = 4096,
	guard_byte = 0x5a,
	block_shift = 16,
};

struct program_functions program;
struct stand_in *fake;

/* libstoker then finds it by its name, as it finds one that PyTorch has loaded. */
static void *load_stand_in(const char *name)
{
	char path[PATH_MAX] = "";
	assert_true(readlink("/proc/self/exe", path, sizeof path - 64) > 0);
	sprintf(strrchr(path, '/'), "/../stand-ins/%s", name);
	return dlopen(path, RTLD_NOW);
}

void rig_use_cufile(bool on)
{
	setenv("STOKER_CUFILE", on && !getenv("STOKER_TEST_NO_CUFILE") ? "on" : "off", true);
}

void rig_load(bool with_cufile)
{
	bool real = getenv("STOKER_TEST_GPU");
	void *library = real ? dlopen("libcuda.so.1", RTLD_NOW) : load_stand_in("libcuda.so.1");
	if (!library || (!real && with_cufile && !load_stand_in("libcufile.so.0")))
		fail_msg("%s", dlerror());
	fake = real ? NULL : dlsym(library, "stand_in");
#define RIG_FIND(name, suffix, ...) assert_non_null(program.name = dlsym(library, #name suffix));
	CUDA_FUNCTIONS(RIG_FIND)
	CUDA_TEST_FUNCTIONS(RIG_FIND)
	rig_use_cufile(true);
	unsetenv("STOKER_KERNELS");
}

int rig_start(void **state)
{
	(void)state;
	rig_load(true);
	assert_int_equal(program.cuInit(0), 0);
	rig_use_gpu(0);
	return 0;
}

int rig_tidy(void **state)
{
	(void)state;
	rig_use_cufile(true);
	unsetenv("STOKER_KERNELS");
	if (fake)
		*fake = (struct stand_in){.held = fake->held};
	device_trim();
	rig_use_gpu(0);
	if (fake)
		assert_int_equal(fake->held, 0);
	return 0;
}

struct CUctx_st *rig_use_gpu(int ordinal)
{
	int gpu;
	struct CUctx_st *context = NULL;
	if (ordinal >= 0) {
		assert_int_equal(program.cuDeviceGet(&gpu, ordinal), 0);
		assert_int_equal(program.cuDevicePrimaryCtxRetain(&context, gpu), 0);
	}
	assert_int_equal(program.cuCtxSetCurrent(context), 0);
	return context;
}

bool rig_has_kernels(void)
{
	size_t size;
	return kernel_image(&size);
}

void rig_need_kernels(void)
{
	if (!rig_has_kernels()) {
		print_message("note: the kernels need a build with nvcc\n");
		skip();
	}
}

static size_t whole_size(const struct buffer *buffer)
{
	return buffer->skew + buffer->size + guard_size;
}

struct buffer buffer_make(size_t skew, size_t size, const void *contents)
{
	struct buffer buffer = {.skew = guard_size + skew, .size = size};
	char *bytes = must_realloc(NULL, whole_size(&buffer));
	memset(bytes, guard_byte, whole_size(&buffer));
	if (contents)
		memcpy(bytes + buffer.skew, contents, size);
	assert_int_equal(program.cuCtxGetCurrent(&buffer.context), 0);
	assert_int_equal(program.cuMemAlloc(&buffer.allocation, whole_size(&buffer)), 0);
	assert_int_equal(program.cuMemcpyHtoD(buffer.allocation, bytes, whole_size(&buffer)), 0);
	assert_int_equal(program.cuCtxSynchronize(), 0);
	free(bytes);
	buffer.pointer = (void *)(uintptr_t)(buffer.allocation + buffer.skew);
	return buffer;
}

struct device_memory buffer_memory(const struct buffer *buffer)
{
	struct device_memory memory;
	struct problem problem;
	assert_ok(device_memory_find(&memory, buffer->pointer, buffer->size, &problem), problem);
	return memory;
}

void buffer_expect(const struct buffer *buffer, const void *contents)
{
	char *bytes = must_realloc(NULL, whole_size(buffer));
	struct CUctx_st *context;
	assert_int_equal(program.cuCtxPushCurrent(buffer->context), 0);
	assert_int_equal(program.cuMemcpyDtoH(bytes, buffer->allocation, whole_size(buffer)), 0);
	assert_int_equal(program.cuCtxPopCurrent(&context), 0);
	char guard[guard_size];
	memset(guard, guard_byte, sizeof guard);
	const char *data = bytes + buffer->skew;
	assert_true(!memcmp(data - guard_size, guard, guard_size));
	assert_true(!memcmp(data + buffer->size, guard, guard_size));
	assert_true(!contents || !memcmp(data, contents, buffer->size));
	free(bytes);
}

void buffer_free(const struct buffer *buffer)
{
	struct CUctx_st *context;
	assert_int_equal(program.cuCtxPushCurrent(buffer->context), 0);
	assert_int_equal(program.cuMemFree(buffer->allocation), 0);
	assert_int_equal(program.cuCtxPopCurrent(&context), 0);
}

const char *weights(void)
{
	static _Alignas(4096) uint64_t words[weights_size / 8];
	/* Random signs and mantissas, under four exponents. */
	for (size_t i = words[0] ? COUNT_OF(words) : 0; i < COUNT_OF(words); i++)
		words[i] =
			(mix_u64(i) & UINT64_C(0x81ff81ff81ff81ff)) | UINT64_C(0x3c003c003c003c00);
	return (const char *)words;
}

struct device_file blob_make(uint64_t size, enum crc_kind kind, bool direct)
{
	const char *folder = getenv("TMPDIR");
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/stoker-device-XXXXXX", folder ? folder : "/tmp");
	int descriptor = mkstemp(path);
	assert_true(descriptor >= 0 && !unlink(path));
	assert_int_equal(write(descriptor, weights(), size), size);
	assert_int_equal(ftruncate(descriptor, (off_t)align_up(size, 4096)), 0);
	if (direct && fcntl(descriptor, F_SETFL, O_DIRECT)) {
		close(descriptor);
		print_message("note: TMPDIR has no O_DIRECT\n");
		skip();
	}
	uint32_t *checksums = must_calloc((size >> block_shift) + 1, sizeof *checksums);
	for (uint64_t at = 0; at < size; at += 1 << block_shift)
		checksums[at >> block_shift] =
			crc_update(kind, 0, weights() + at, min_u64(1 << block_shift, size - at));
	return (struct device_file){descriptor, size, kind, block_shift, checksums};
}

void blob_flip(const struct device_file *file, uint64_t offset)
{
	int flags = fcntl(file->descriptor, F_GETFL);
	char byte = (char)~weights()[offset];
	assert_int_equal(fcntl(file->descriptor, F_SETFL, 0), 0);
	assert_int_equal(pwrite(file->descriptor, &byte, 1, (off_t)offset), 1);
	assert_int_equal(fcntl(file->descriptor, F_SETFL, flags), 0);
}

void blob_free(const struct device_file *file)
{
	close(file->descriptor);
	free((void *)file->checksums);
}

enum status rig_copy_in(struct device_memory memory, const void *data, struct problem *problem)
{
	struct device_stage *stage;
	enum status status = device_stage_open(&stage, memory, problem);
	if (status)
		return status;
	device_stage_write(stage, 0, data, memory.size);
	return device_stage_close(stage, problem);
}

enum status rig_copy_out(struct device_memory memory, void *out, struct problem *problem)
{
	struct device_stage *stage;
	enum status status = device_stage_open(&stage, memory, problem);
	if (status)
		return status;
	device_stage_read(stage, 0, out, memory.size);
	return device_stage_close(stage, problem);
}
