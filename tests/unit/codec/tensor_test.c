/* STOKER_SOAK_FP32 adds all 2^32 patterns of FP32. */
#include <fenv.h>

#include "codec/crc.h"
#include "codec/encoding.h"
#include "codec/tensor_path.h"
#include "numbers.h"

enum {
	block_size = tensor_block_size,
};

static const struct tensor_layout layouts[] = {
	{TENSOR_BF16, 0}, {TENSOR_BF16, 1}, {TENSOR_FP16, 0}, {TENSOR_FP16, 1}, {TENSOR_FP32, 0},
	{TENSOR_FP32, 1}, {TENSOR_FP32, 2}, {TENSOR_FP32, 3}, {TENSOR_RAW, 0},
};

/* Checks that the fastest and the portable path agree and are lossless. Returns the frame's head.
 */
static struct frame_head round_trip(struct tensor_layout layout, const uint8_t *block, size_t size)
{
	uint8_t *fast = exactly(tensor_frame_head_size + size), *back = exactly(size);
	uint8_t *portable = exactly(tensor_frame_head_size + size);
	size_t frame_size = tensor_encode(layout, block, size, fast);
	assert_int_equal(tensor_encode_by(&tensor_portable_path, layout, block, size, portable),
	                 frame_size);
	assert_same_bytes(fast, portable, frame_size);

	fast = must_realloc(fast, frame_size);
	assert_true(tensor_decode(fast, frame_size, back, size));
	assert_same_bytes(back, block, size);
	memset(back, 0x5a, size);
	assert_true(tensor_decode_by(&tensor_portable_path, fast, frame_size, back, size));
	assert_same_bytes(back, block, size);

	struct frame_head head = {0};
	assert_true(frame_read_head(fast, frame_size, &head));
	assert_int_equal(head.frame_size, frame_size);
	free(fast), free(portable), free(back);
	return head;
}

static struct frame_head round_trip_of(struct tensor_layout layout, enum texture texture,
                                       size_t size, uint64_t *seed)
{
	uint8_t *block = random_numbers(layout, texture, size, seed);
	struct frame_head head = round_trip(layout, block, size);
	free(block);
	return head;
}

static void any_length_and_phase_comes_back(void **state)
{
	(void)state;
	uint64_t seed = 1;
	for (size_t i = 0; i < COUNT_OF(layouts); i++) {
		for (size_t size = 0; size < 40; size++)
			round_trip_of(layouts[i], size % TEXTURE_COUNT, size, &seed);
		for (size_t size = 4090; size < 4090 + 140; size++)
			round_trip_of(layouts[i], size % 3, size, &seed);
		for (enum texture texture = 0; texture < TEXTURE_COUNT; texture++) {
			round_trip_of(layouts[i], texture, block_size - texture % 2, &seed);
			round_trip_of(layouts[i], texture, random_below(&seed, 3000), &seed);
		}
	}
}

static void a_wrong_layout_loses_nothing(void **state)
{
	(void)state;
	uint64_t seed = 2;
	for (size_t real = 0; real < COUNT_OF(layouts); real++) {
		uint8_t *block = random_numbers(layouts[real], WEIGHTS, 9001, &seed);
		for (size_t claimed = 0; claimed < COUNT_OF(layouts); claimed++)
			round_trip(layouts[claimed], block, 9001);
		free(block);
	}
}

/* Alone they would not shrink, so they go among numbers that get the top plane, or all, coded. */
static void check_patterns(enum tensor_kind kind, const uint32_t *patterns, size_t count)
{
	static const enum texture backgrounds[] = {WEIGHTS, ZEROS};
	uint64_t seed = 3;
	size_t width = element_width(kind), spacing = 7, batch = block_size / width / spacing;
	for (size_t i = 0; i < COUNT_OF(backgrounds); i++) {
		struct tensor_layout layout = {kind, 0};
		uint8_t *block = random_numbers(layout, backgrounds[i], block_size, &seed);
		for (size_t first = 0; first < count; first += batch) {
			for (size_t j = 0; j < batch; j++)
				little_store(block + j * spacing * width,
				             patterns[(first + j) % count], width);
			struct frame_head head = round_trip(layout, block, block_size);
			assert_int_equal(frame_plane_mode(&head, width - 1), PLANE_CODED);
			if (backgrounds[i] == ZEROS)
				assert_int_equal(frame_plane_mode(&head, 0), PLANE_CODED);
		}
		free(block);
	}
}

static void every_16_bit_pattern_comes_back(void **state)
{
	(void)state;
	static uint32_t patterns[1 << 16];
	for (uint32_t i = 0; i < COUNT_OF(patterns); i++)
		patterns[i] = i;
	check_patterns(TENSOR_BF16, patterns, COUNT_OF(patterns));
	check_patterns(TENSOR_FP16, patterns, COUNT_OF(patterns));
}

/* The mantissas make zeros, infinities, and quiet and signalling NaNs with each bit of payload. */
static void every_fp32_exponent_and_nan_class_comes_back(void **state)
{
	(void)state;
	static uint32_t patterns[512 * 24 * 3];
	size_t count = 0;
	for (uint32_t upper = 0; upper < 512; upper++) {
		for (uint32_t bit = 0; bit < 24; bit++) {
			uint32_t mantissa = 1u << bit & 0x7fffff;
			patterns[count++] = upper << 23 | mantissa;
			patterns[count++] = upper << 23 | mantissa | 0x400000;
			patterns[count++] = upper << 23 | (mantissa ^ 0x7fffff);
		}
	}
	check_patterns(TENSOR_FP32, patterns, count);
}

/* Each block has four exponents, so its top plane is coded. */
static void every_fp32_pattern_comes_back(void **state)
{
	(void)state;
	static uint8_t block[block_size];
	for (uint32_t number = 0; number < 1 << 18; number++) {
		uint32_t fixed = number >> 11 << 25 | (number & 0x7ff) << 12;
		for (uint32_t i = 0; i < block_size / 4; i++)
			little_store(block + 4 * i, fixed | (i & 3) << 23 | i >> 2, 4);
		struct frame_head head =
			round_trip((struct tensor_layout){TENSOR_FP32, 0}, block, block_size);
		assert_int_equal(frame_plane_mode(&head, 3), PLANE_CODED);
	}
}

/* The vector encoder divides in floating point, and a host program may have set any mode. */
static void the_rounding_mode_changes_no_byte(void **state)
{
	(void)state;
	static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
	uint64_t seed = 4;
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		fesetround(modes[i]);
		for (enum texture texture = WEIGHTS; texture <= SPARSE; texture++)
			round_trip_of((struct tensor_layout){TENSOR_FP16, 0}, texture, block_size,
			              &seed);
	}
}

static void numbers_shrink_to_near_their_entropy(void **state)
{
	(void)state;
	static const struct {
		enum tensor_kind kind;
		enum texture texture;
		uint32_t percent_max;
	} cases[] = {
		{TENSOR_BF16, WEIGHTS, 67}, {TENSOR_FP16, WEIGHTS, 86}, {TENSOR_FP32, WEIGHTS, 84},
		{TENSOR_FP16, WIDENED, 68}, {TENSOR_FP32, WIDENED, 34}, {TENSOR_BF16, SPARSE, 29},
		{TENSOR_FP32, ZEROS, 1},
	};
	uint64_t seed = 5;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct tensor_layout layout = {cases[i].kind, 0};
		struct frame_head head = round_trip_of(layout, cases[i].texture, block_size, &seed);
		assert_in_range(head.frame_size, 1, block_size * cases[i].percent_max / 100);
	}
}

static void what_does_not_shrink_stays_raw(void **state)
{
	(void)state;
	uint64_t seed = 6;
	for (size_t i = 0; i < COUNT_OF(layouts); i++) {
		assert_int_equal(round_trip_of(layouts[i], NOISE, block_size, &seed).kind,
		                 TENSOR_RAW);
		assert_int_equal(round_trip_of(layouts[i], NEARLY_NOISE, 8192, &seed).kind,
		                 TENSOR_RAW);
	}
}

static void sampling_finds_the_kind_and_the_phase(void **state)
{
	(void)state;
	uint64_t seed = 7;
	for (size_t i = 0; i < 4 * COUNT_OF(layouts); i++) {
		struct tensor_layout real = layouts[i / 4];
		size_t size = i % 2 ? block_size : 5003;
		uint8_t *block = random_numbers(real, i & 2 ? WIDENED : WEIGHTS, size, &seed);
		struct tensor_layout guess = tensor_guess(block, size);
		assert_int_equal(guess.kind, real.kind);
		/* Both bytes of widened FP16 cost the same, and so do both phases. */
		assert_true(guess.phase == real.phase || (real.kind == TENSOR_FP16 && i & 2));
		free(block);
	}
	for (size_t size = 0; size < 80; size++) {
		uint8_t *block = random_numbers(layouts[0], ZEROS, size, &seed);
		assert_true(size < 40 || tensor_guess(block, size).kind != TENSOR_RAW);
		round_trip(tensor_guess(block, size), block, size);
		free(block);
	}
}

static void the_phase_follows_from_the_offsets(void **state)
{
	(void)state;
	assert_int_equal(tensor_layout_at(TENSOR_FP32, 9, 0).phase, 1);
	assert_int_equal(tensor_layout_at(TENSOR_FP32, 9, 14).phase, 3);
	assert_int_equal(tensor_layout_at(TENSOR_BF16, 9, 65536).phase, 1);
	assert_int_equal(tensor_layout_at(TENSOR_RAW, 9, 2).phase, 0);
}

static void damage_is_refused_or_decodes_alike_on_every_path(void **state)
{
	(void)state;
	enum {
		size = 4003
	};
	uint64_t seed = 8;
	struct tensor_layout layout = {TENSOR_FP32, 1};
	uint8_t *block = random_numbers(layout, WIDENED, size, &seed), *other = exactly(size);
	uint8_t *frame = exactly(tensor_frame_head_size + size);
	size_t frame_size = tensor_encode(layout, block, size, frame), refused = 0;
	frame = must_realloc(frame, frame_size);
	assert_false(tensor_decode(frame, frame_size, block, size - 1));
	for (size_t at = 0; at < frame_size; at++) {
		uint8_t flip = 1 << random_below(&seed, 8);
		frame[at] ^= flip;
		bool decoded = tensor_decode(frame, frame_size, block, size);
		assert_int_equal(
			tensor_decode_by(&tensor_portable_path, frame, frame_size, other, size),
			decoded);
		assert_true(!decoded || !memcmp(block, other, size));
		refused += !decoded;
		frame[at] ^= flip;

		uint8_t *cut = copy_of(frame, at);
		little_store(cut, at, min_u64(at, 3));
		assert_false(tensor_decode(cut, at, block, size));
		free(cut);
	}
	assert_in_range(refused, 400, frame_size - size / 4); /* nothing guards the stored plane */
	free(block), free(other), free(frame);
}

/* Stored frames must decode for ever. */
static void the_golden_frame_stays_as_it_is(void **state)
{
	(void)state;
	static const char golden[] =
		"fd00002203001109eedd0bf200000000000000000000000000000080ff0000000000000000000000"
		"000000000006000b0010002000430080000001ff01fd03ddb4031120d20d02ddb403111e494000dd"
		"b4031120d20d02ddb4031190080800ddb4031120d20d02ddb403111e494000ddb4031120d20d02dd"
		"b403115e88000078777b086232830078777b081a09080078777b086232830078777b088c80000078"
		"777b086232830078777b081a09080078777b086232830078777b0831b000008c8857b831008c8814"
		"49144936006d80144914490a8b0a8b90880a8b0a8b0a8b0a8b90880a8b0a8b12105a18264926490a"
		"b89888264926495a4898881d10";
	enum {
		count = 400,
		size = 1 + 2 * count + 1,
		frame_size = sizeof(golden) / 2
	};
	uint8_t block[size] = {0xee}, frame[tensor_frame_head_size + size], back[size];
	for (size_t i = 0; i < count; i++)
		little_store(block + 1 + 2 * i, 0xbf85 - 0x80 * __builtin_ctz(i + 1), 2);
	block[size - 1] = 0xdd;
	char hex[sizeof(golden)] = "";
	struct tensor_layout layout = {TENSOR_BF16, 1};
	assert_int_equal(tensor_encode(layout, block, size, frame), frame_size);
	hex_encode(hex, frame, frame_size);
	assert_string_equal(hex, golden);
	assert_true(tensor_decode(frame, frame_size, back, size));
	assert_same_bytes(back, block, size);

	struct frame_head head = {0};
	assert_false(frame_read_head(frame, tensor_frame_head_size - 1, &head));
	assert_true(frame_read_head(frame, tensor_frame_head_size, &head));
	assert_true(head.frame_size == frame_size && head.block_size == size);
	assert_true(head.kind == TENSOR_BF16 && head.phase == 1);
}

static void containers_of_every_kind_stay_as_they_are(void **state)
{
	(void)state;
	enum {
		size = block_size + 5001
	};
	static uint8_t container[2 * size];
	uint64_t seed = 9, crc = 0;
	for (enum tensor_kind kind = TENSOR_RAW; kind <= TENSOR_FP32; kind++) {
		for (enum texture texture = 0; texture < TEXTURE_COUNT; texture++) {
			uint8_t *data = random_numbers((struct tensor_layout){kind, 0}, texture,
			                               size, &seed);
			size_t stored_size = tensor_container_encode(kind, data, size, container);
			crc = crc_update(CRC_64NVME, crc, container, stored_size);
			free(data);
		}
	}
	assert_int_equal(crc, UINT64_C(0xd96f1612cd06c7a9));
}

static void a_container_names_what_is_wrong_with_it(void **state)
{
	(void)state;
	enum {
		size = 2 * block_size + 7
	};
	uint64_t seed = 10;
	uint8_t *data = random_numbers(layouts[0], WEIGHTS, size, &seed), *back = exactly(size);
	uint8_t *container = exactly(tensor_container_size_max(size));
	size_t stored = tensor_container_encode(TENSOR_BF16, data, size, container);
	container = must_realloc(container, stored);
	struct problem problem;
	assert_true(tensor_container_decode_frames(container, stored, back, size, 1, 2, &problem));
	assert_true(tensor_container_decode_frames(container, stored, back, size, 0, 1, &problem));
	assert_same_bytes(back, data, size);

	assert_false(tensor_container_decode(data, size, back, size, &problem));
	assert_non_null(strstr(problem.text, "no compressed tensor"));
	assert_false(tensor_container_decode(container, stored - 1, back, size, &problem));
	assert_non_null(strstr(problem.text, "bytes, not its"));
	assert_false(tensor_container_decode(container, stored, back, size - 1, &problem));
	assert_string_equal(problem.text, "the compressed tensor holds 131079 bytes, not 131078");
	for (size_t at = 0; at < container_entry_offset(3) + tensor_frame_head_size; at++) {
		container[at] ^= 1 << at % 8;
		assert_false(tensor_container_decode(container, stored, back, size, &problem));
		container[at] ^= 1 << at % 8;
	}
	container[stored * 5 / 8] ^= 1;
	assert_false(tensor_container_decode(container, stored, back, size, &problem));
	assert_string_equal(problem.text, "frame 1 of the compressed tensor is damaged");
	free(data), free(back), free(container);
}

int main(void)
{
	const struct CMUnitTest soak[] = {cmocka_unit_test(every_fp32_pattern_comes_back)};
	if (getenv("STOKER_SOAK_FP32"))
		return cmocka_run_group_tests(soak, NULL, NULL);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_length_and_phase_comes_back),
		cmocka_unit_test(a_wrong_layout_loses_nothing),
		cmocka_unit_test(every_16_bit_pattern_comes_back),
		cmocka_unit_test(every_fp32_exponent_and_nan_class_comes_back),
		cmocka_unit_test(the_rounding_mode_changes_no_byte),
		cmocka_unit_test(numbers_shrink_to_near_their_entropy),
		cmocka_unit_test(what_does_not_shrink_stays_raw),
		cmocka_unit_test(sampling_finds_the_kind_and_the_phase),
		cmocka_unit_test(the_phase_follows_from_the_offsets),
		cmocka_unit_test(damage_is_refused_or_decodes_alike_on_every_path),
		cmocka_unit_test(the_golden_frame_stays_as_it_is),
		cmocka_unit_test(containers_of_every_kind_stay_as_they_are),
		cmocka_unit_test(a_container_names_what_is_wrong_with_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
