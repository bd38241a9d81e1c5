#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>

#include "codec/checksum.h"
#include "codec/crc_fold.h"
#include "codec/crc_math.h"
#include "codec/encoding.h"

static uint8_t noise[200000];

static void make_noise(void)
{
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)mix_u64(i + 1);
}

static uint64_t crc_bit_by_bit(enum crc_kind kind, const uint8_t *bytes, size_t size)
{
	uint64_t ones = kind == CRC_64NVME ? UINT64_MAX : UINT32_MAX, crc = ones;
	for (size_t i = 0; i < size; i++) {
		crc ^= bytes[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? crc_polynomial(kind) : 0);
	}
	return crc ^ ones;
}

static void every_kind_gives_its_check_value(void **state)
{
	(void)state;
	static const char *const values[] = {
		[CHECKSUM_NONE] = "",
		[CHECKSUM_CRC32] = "cbf43926",
		[CHECKSUM_CRC32C] = "e3069283",
		[CHECKSUM_CRC64NVME] = "ae8b14860a799888",
		[CHECKSUM_SHA1] = "f7c3bc1d808e04732adf679965ccc34ca7ae3441",
		[CHECKSUM_SHA256] =
			"15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
		[CHECKSUM_MD5] = "25f9e794323b453885f5181f1b624d0b",
	};
	for (enum checksum_kind kind = CHECKSUM_NONE; kind <= CHECKSUM_MD5; kind++) {
		struct checksum checksum = checksum_of(kind, "123456789", 9);
		char hex[2 * checksum_size_max + 1] = "";
		hex_encode(hex, checksum.bytes, checksum_size(kind));
		assert_string_equal(hex, values[kind]);
	}
}

static void crcs_match_their_definition(void **state)
{
	(void)state;
	make_noise();
	for (enum crc_kind kind = CRC_32; kind <= CRC_64NVME; kind++)
		for (size_t size = 0; size < sizeof(noise) - 8; size += 1 + size / 8)
			assert_int_equal(crc_update(kind, 0, noise + size % 8, size),
			                 crc_bit_by_bit(kind, noise + size % 8, size));
}

static void assert_methods_agree(enum crc_kind kind, uint64_t start, const void *bytes, size_t size)
{
	uint64_t expected = crc_update_by(CRC_UNFOLDED, kind, start, bytes, size);
	for (enum crc_method method = CRC_FOLD_128; method <= crc_fastest_method(); method++)
		assert_int_equal(crc_update_by(method, kind, start, bytes, size), expected);
}

static void folding_matches_the_table_at_every_size_and_alignment(void **state)
{
	(void)state;
	make_noise();
	if (crc_fastest_method() == CRC_UNFOLDED)
		skip();
	for (size_t size = 0; size < sizeof(noise) - 33; size += size < 1400 ? 1 : size / 3)
		for (size_t offset = 0; offset <= 33; offset++) {
			uint64_t start = mix_u64(size * offset);
			assert_methods_agree(CRC_64NVME, start, noise + offset, size);
			assert_methods_agree(CRC_32, (uint32_t)start, noise + offset, size);
		}
}

static void combined_crcs_equal_the_crc_of_the_whole(void **state)
{
	(void)state;
	make_noise();
	for (enum crc_kind kind = CRC_32; kind <= CRC_64NVME; kind++)
		for (uint64_t round = 0; round < 200; round++) {
			size_t cut = mix_u64(round) % 1000;
			size_t size = round < 18 ? (1U << round) / 2 : mix_u64(~round) % 190000;
			uint64_t first = crc_update(kind, 0, noise, cut);
			uint64_t second = crc_update(kind, 0, noise + cut, size);
			uint64_t whole = crc_update(kind, 0, noise, cut + size);
			assert_int_equal(crc_combine(kind, first, second, size), whole);
			assert_int_equal(crc_update(kind, first, noise + cut, size), whole);
		}
}

static void combining_holds_for_sizes_too_large_to_try(void **state)
{
	(void)state;
	for (enum crc_kind kind = CRC_32; kind <= CRC_64NVME; kind++)
		for (uint64_t round = 1; round < 50; round++) {
			uint64_t size = mix_u64(round) >> 3;
			assert_int_equal(crc_combine(kind, crc_power_of_x(kind, 0), 0, size),
			                 crc_power_of_x(kind, 8 * size));
		}
}

static void interleaved_checksums_do_not_mix(void **state)
{
	(void)state;
	make_noise();
	for (enum checksum_kind kind = CHECKSUM_CRC32; kind <= CHECKSUM_MD5; kind++) {
		struct checksum_state states[2];
		for (size_t i = 0; i < 2; i++)
			checksum_begin(&states[i], kind);
		for (size_t done = 0; done < 1000; done += 100)
			for (size_t i = 0; i < 2; i++)
				checksum_update(&states[i], noise + i + done, 100);
		for (size_t i = 0; i < 2; i++) {
			struct checksum taken = checksum_end(&states[i]);
			struct checksum own = checksum_of(kind, noise + i, 1000);
			struct checksum other = checksum_of(kind, noise + 1 - i, 1000);
			assert_true(checksum_equal(&taken, &own));
			assert_false(checksum_equal(&taken, &other));
			assert_int_equal(checksum_end(&states[i]).kind, CHECKSUM_NONE);
		}
	}
}

static void *hash_nothing(void *checksum)
{
	*(struct checksum *)checksum = checksum_of(CHECKSUM_SHA256, NULL, 0);
	return NULL;
}

/* The leak checker sees the context of a thread that has ended. */
static void a_passing_thread_gets_the_same_digest(void **state)
{
	(void)state;
	struct checksum here, there;
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, hash_nothing, &there), 0);
	hash_nothing(&here);
	pthread_join(thread, NULL);
	assert_true(checksum_equal(&here, &there));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_gives_its_check_value),
		cmocka_unit_test(crcs_match_their_definition),
		cmocka_unit_test(folding_matches_the_table_at_every_size_and_alignment),
		cmocka_unit_test(combined_crcs_equal_the_crc_of_the_whole),
		cmocka_unit_test(combining_holds_for_sizes_too_large_to_try),
		cmocka_unit_test(interleaved_checksums_do_not_mix),
		cmocka_unit_test(a_passing_thread_gets_the_same_digest),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
