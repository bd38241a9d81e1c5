/* The kernels' source, run on the host with its lanes in lockstep, against the CPU's routines. */
#include "codec/numbers.h"
#include "kernels/kernels.h"

enum {
	block_size = tensor_block_size,
};

static uint64_t address(const void *pointer)
{
	return (uintptr_t)pointer;
}

static uint32_t verify(enum crc_kind kind, const uint8_t *data, size_t size, uint32_t block,
                       const uint32_t *checksums)
{
	uint32_t first_bad = KERNEL_NONE_BAD;
	struct kernel_verify_args args = {
		address(data), address(checksums), address(&first_bad), size, block, kind};
	kernels[KERNEL_VERIFY].run_on_host(&args, 2);
	return first_bad;
}

static uint32_t decode(const uint8_t *container, size_t stored_size, uint8_t *data, size_t size)
{
	uint32_t first_bad = KERNEL_NONE_BAD;
	struct kernel_decode_args args = {address(container), address(data), address(&first_bad),
	                                  size, stored_size};
	kernels[KERNEL_DECODE].run_on_host(
		&args, kernel_grid_size(KERNEL_DECODE, tensor_container_frame_count(size)));
	return first_bad;
}

static void check_codec(enum tensor_kind kind, const uint8_t *data, size_t size, uint32_t grid_size)
{
	uint8_t *by_cpu = exactly(tensor_container_size_max(size)), *back = exactly(size);
	uint8_t *by_lanes = exactly(tensor_container_size_max(size));
	uint8_t *scratch = exactly(kernel_scratch_size(size));
	size_t stored_size = tensor_container_encode(kind, data, size, by_cpu);
	struct kernel_encode_args args = {address(data), address(scratch), address(by_lanes), size,
	                                  kind};
	for (enum kernel_id id = KERNEL_ENCODE; id <= KERNEL_GATHER; id++)
		kernels[id].run_on_host(&args, grid_size);
	assert_same_bytes(by_lanes, by_cpu, stored_size);

	by_cpu = must_realloc(by_cpu, stored_size);
	assert_int_equal(decode(by_cpu, stored_size, back, size), KERNEL_NONE_BAD);
	assert_same_bytes(back, data, size);
	free(by_cpu), free(by_lanes), free(scratch), free(back);
}

static void checksums_match_the_cpus_and_name_the_first_bad_block(void **state)
{
	(void)state;
	static const uint32_t blocks[] = {1, 3, 127, 128, 129, 1000, 4096, block_size};
	uint64_t seed = 1;
	for (size_t i = 0; i < 2 * COUNT_OF(blocks); i++) {
		enum crc_kind kind = i % 2 ? CRC_32 : CRC_32C;
		uint32_t block = blocks[i / 2], checksums[4];
		size_t size = 3 * block + 1 + random_below(&seed, block);
		uint8_t *data = random_numbers((struct tensor_layout){0}, NOISE, size, &seed);
		for (size_t at = 0; at < size; at += block)
			checksums[at / block] =
				crc_update(kind, 0, data + at, min_u64(block, size - at));
		assert_int_equal(verify(kind, data, size, block, checksums), KERNEL_NONE_BAD);
		data[size - 1] ^= 0x80;
		assert_int_equal(verify(kind, data, size, block, checksums), 3);
		data[2 * block] ^= 1;
		assert_int_equal(verify(kind, data, size, block, checksums), 2);
		assert_int_equal(verify(kind, data, 0, block, checksums), KERNEL_NONE_BAD);
		free(data);
	}
}

static void lanes_write_and_read_the_cpus_bytes(void **state)
{
	(void)state;
	uint64_t seed = 2;
	for (enum tensor_kind kind = TENSOR_RAW; kind <= TENSOR_FP32; kind++) {
		for (enum texture texture = 0; texture < TEXTURE_COUNT; texture++) {
			size_t size = block_size + random_below(&seed, 9000);
			uint8_t *data = random_numbers((struct tensor_layout){kind, 0}, texture,
			                               size, &seed);
			check_codec(kind, data, size, 1 + texture % 3);
			check_codec(kind, data, texture, 1);
			for (int i = 0; i < 8; i++)
				check_codec(kind, data, random_below(&seed, 2500), 1);
			free(data);
		}
	}
}

static void lanes_code_every_16_bit_pattern(void **state)
{
	(void)state;
	enum {
		spacing = 3,
		size = 2 * spacing << 16
	};
	uint8_t *data = must_calloc(size, 1);
	for (size_t i = 0; i < 1 << 16; i++)
		little_store(data + 2 * spacing * i, i * 40503,
		             2); /* an odd factor permutes them */
	for (enum tensor_kind kind = TENSOR_BF16; kind <= TENSOR_FP32; kind++)
		check_codec(kind, data, size, 4);
	free(data);
}

static void more_frames_than_lanes_find_their_places(void **state)
{
	(void)state;
	enum {
		size = (lane_count + 1) * block_size + 10
	};
	uint8_t *data = must_calloc(size, 1);
	for (size_t at = 0; at < size; at += 5 * block_size)
		data[at] = 1;
	check_codec(TENSOR_BF16, data, size, 3);
	free(data);
}

/* The store's frames have phases, which no container that is encoded here has. */
static void lanes_decode_any_phase_and_refuse_what_the_cpu_refuses(void **state)
{
	(void)state;
	enum {
		size = 1503,
		start = tensor_container_head_size + tensor_container_entry_size
	};
	uint64_t seed = 3;
	struct tensor_layout layout = {TENSOR_FP32, 1};
	uint8_t *data = random_numbers(layout, WIDENED, size, &seed), *back = exactly(size);
	uint8_t *container = exactly(tensor_container_size_max(size));
	tensor_container_encode(layout.kind, data, size, container);
	size_t stored_size = start + tensor_encode(layout, data, size, container + start);
	container = must_realloc(container, stored_size);
	container_write_head(container, size, stored_size);
	little_store(container + container_entry_offset(0), stored_size, 8);
	assert_int_equal(decode(container, stored_size, back, size), KERNEL_NONE_BAD);
	assert_same_bytes(back, data, size);

	struct problem problem;
	for (size_t at = tensor_container_head_size; at < stored_size; at++) {
		uint8_t flip = 1 << random_below(&seed, 8);
		container[at] ^= flip;
		assert_false(tensor_container_decode(container, stored_size, back, size, &problem));
		assert_int_equal(decode(container, stored_size, back, size), 0);
		container[at] ^= flip;
	}
	free(data), free(back), free(container);
}

static void the_image_has_every_kernel(void **state)
{
	(void)state;
	size_t size;
	const uint8_t *image = kernel_image(&size);
	if (!image) {
		skip(); /* the build had no nvcc */
		return;
	}
	assert_int_equal(little_load(image, 4), 0xba55ed50);
	for (size_t id = 0; id < KERNEL_COUNT; id++)
		assert_non_null(
			memmem(image, size, kernels[id].name, strlen(kernels[id].name) + 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(checksums_match_the_cpus_and_name_the_first_bad_block),
		cmocka_unit_test(lanes_write_and_read_the_cpus_bytes),
		cmocka_unit_test(lanes_code_every_16_bit_pattern),
		cmocka_unit_test(more_frames_than_lanes_find_their_places),
		cmocka_unit_test(lanes_decode_any_phase_and_refuse_what_the_cpu_refuses),
		cmocka_unit_test(the_image_has_every_kernel),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
