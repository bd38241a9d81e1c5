/*
 * Folding: a 16-byte lane times x^distance has the same remainder as that lane followed by
 * `distance` zero bits, so it can be added to the lane that lies so much further on. Several lanes
 * run side by side to hide the multiplier's latency, and the unfolded CRC reduces the last one.
 */
#include "codec/crc_fold.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <pthread.h>
#include <string.h>

#include "codec/crc_math.h"

enum {
	lane_size = 16,
	lane_count = 8,
	stride_128 = lane_count * lane_size,
	stride_256 = 2 * stride_128,
};

struct folding {
	enum crc_kind kind;
	uint64_t ones; /* a CRC is its register with these bits inverted */
	uint64_t over_lane[2], over_stride_128[2], over_stride_256[2];
};

static uint64_t tables[8][256];
static struct folding foldings[CRC_64NVME + 1];
static enum crc_method fastest;
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static uint64_t by_table(uint64_t state, const uint8_t *bytes, size_t size)
{
	for (; size >= 8; bytes += 8, size -= 8) {
		uint64_t word;
		memcpy(&word, bytes, sizeof(word));
		word = le64toh(word) ^ state;
		state = 0;
#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			state ^= tables[7 - i][word >> 8 * i & 0xff];
	}
	for (size_t i = 0; i < size; i++)
		state = tables[0][(state ^ bytes[i]) & 0xff] ^ state >> 8;
	return state;
}

static uint64_t unfolded(enum crc_kind kind, uint64_t crc, const void *bytes, size_t size)
{
	return kind == CRC_32 ? crc32_gzip_refl((uint32_t)crc, bytes, size)
	                      : ~by_table(~crc, bytes, size);
}

#if defined(__x86_64__)
#include <immintrin.h>
#define FOLDS_128 __attribute__((target("pclmul")))
#define FOLDS_256 __attribute__((target("pclmul,avx2,vpclmulqdq")))
typedef __m128i lane;

static inline FOLDS_128 lane lane_fold(lane value, lane factors)
{
	return _mm_clmulepi64_si128(value, factors, 0x00) ^
	       _mm_clmulepi64_si128(value, factors, 0x11);
}

static enum crc_method detect_method(void)
{
	__builtin_cpu_init();
	if (!__builtin_cpu_supports("pclmul"))
		return CRC_UNFOLDED;
	bool wide = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
	return wide ? CRC_FOLD_256 : CRC_FOLD_128;
}
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include <arm_neon.h>
#include <sys/auxv.h>
#ifdef __clang__
#define FOLDS_128 __attribute__((target("crypto")))
#else
#define FOLDS_128 __attribute__((target("+crypto")))
#endif
typedef uint64x2_t lane;

static inline FOLDS_128 lane lane_fold(lane value, lane factors)
{
	return vreinterpretq_u64_p128(vmull_p64(value[0], factors[0])) ^
	       vreinterpretq_u64_p128(vmull_high_p64(vreinterpretq_p64_u64(value),
	                                             vreinterpretq_p64_u64(factors)));
}

static enum crc_method detect_method(void)
{
	return getauxval(AT_HWCAP) & HWCAP_PMULL ? CRC_FOLD_128 : CRC_UNFOLDED;
}
#else
static enum crc_method detect_method(void)
{
	return CRC_UNFOLDED;
}
#endif

#ifdef FOLDS_128
static inline lane lane_load(const void *bytes)
{
	lane value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* Folds the lanes in `folded`, then the bytes that follow them, into the CRC. */
static FOLDS_128 uint64_t fold_rest(const struct folding *folding, const void *folded,
                                    size_t folded_size, const uint8_t *bytes, size_t size)
{
	lane factors = lane_load(folding->over_lane), sum = lane_load(folded);
	for (size_t i = lane_size; i < folded_size; i += lane_size)
		sum = lane_fold(sum, factors) ^ lane_load((const uint8_t *)folded + i);
	for (; size >= lane_size; bytes += lane_size, size -= lane_size)
		sum = lane_fold(sum, factors) ^ lane_load(bytes);
	uint64_t crc = unfolded(folding->kind, folding->ones, &sum, sizeof(sum));
	return size ? unfolded(folding->kind, crc, bytes, size) : crc;
}

static FOLDS_128 uint64_t by_folding_128(const struct folding *folding, uint64_t crc,
                                         const uint8_t *bytes, size_t size)
{
	lane factors = lane_load(folding->over_stride_128), lanes[lane_count];
	memcpy(lanes, bytes, sizeof(lanes));
	lanes[0] ^= lane_load((uint64_t[2]){crc ^ folding->ones});
	size_t done = stride_128;
	for (; size - done >= stride_128; done += stride_128) {
#pragma GCC unroll 8
		for (size_t i = 0; i < lane_count; i++)
			lanes[i] = lane_fold(lanes[i], factors) ^
			           lane_load(bytes + done + i * sizeof(*lanes));
	}
	return fold_rest(folding, lanes, sizeof(lanes), bytes + done, size - done);
}
#endif

#ifdef FOLDS_256
static FOLDS_256 uint64_t by_folding_256(const struct folding *folding, uint64_t crc,
                                         const uint8_t *bytes, size_t size)
{
	__m256i factors = _mm256_broadcastsi128_si256(lane_load(folding->over_stride_256));
	__m256i lanes[lane_count];
	memcpy(lanes, bytes, sizeof(lanes));
	lanes[0] ^= _mm256_set_epi64x(0, 0, 0, (long long)(crc ^ folding->ones));
	size_t done = stride_256;
	for (; size - done >= stride_256; done += stride_256) {
#pragma GCC unroll 8
		for (size_t i = 0; i < lane_count; i++)
			lanes[i] = _mm256_clmulepi64_epi128(lanes[i], factors, 0x00) ^
			           _mm256_clmulepi64_epi128(lanes[i], factors, 0x11) ^
			           _mm256_loadu_si256((const __m256i_u *)(bytes + done) + i);
	}
	/* What follows is SSE code, which some CPUs slow down while the upper halves are in use. */
	_mm256_zeroupper();
	return fold_rest(folding, lanes, sizeof(lanes), bytes + done, size - done);
}
#endif

/*
 * A product of reflected values comes out one bit short, which the exponents make up for. As a
 * 64-bit factor, a shorter remainder takes the high bits.
 */
static void prepare_factors(enum crc_kind kind, uint64_t factors[2], uint64_t distance_bytes)
{
	int shift = kind == CRC_64NVME ? 0 : 32;
	factors[0] = crc_power_of_x(kind, 8 * distance_bytes + 63) << shift;
	factors[1] = crc_power_of_x(kind, 8 * distance_bytes - 1) << shift;
}

static void prepare_folding(struct folding *folding, enum crc_kind kind)
{
	folding->kind = kind;
	folding->ones = kind == CRC_64NVME ? UINT64_MAX : UINT32_MAX;
	prepare_factors(kind, folding->over_lane, lane_size);
	prepare_factors(kind, folding->over_stride_128, stride_128);
	prepare_factors(kind, folding->over_stride_256, stride_256);
}

static void prepare(void)
{
	uint64_t polynomial = crc_polynomial(CRC_64NVME);
	for (size_t byte = 0; byte < COUNT_OF(tables[0]); byte++) {
		uint64_t state = byte;
		for (size_t table = 0; table < COUNT_OF(tables); table++) {
			for (int bit = 0; bit < 8; bit++)
				state = state >> 1 ^ (polynomial & -(state & 1));
			tables[table][byte] = state;
		}
	}
	prepare_folding(&foldings[CRC_32], CRC_32);
	prepare_folding(&foldings[CRC_64NVME], CRC_64NVME);
	fastest = detect_method();
}

enum crc_method crc_fastest_method(void)
{
	pthread_once(&prepared, prepare);
	return fastest;
}

uint64_t crc_update_by(enum crc_method method, enum crc_kind kind, uint64_t crc, const void *data,
                       size_t size)
{
	pthread_once(&prepared, prepare);
	assert(method <= fastest && (kind == CRC_32 || kind == CRC_64NVME));
#ifdef FOLDS_256
	if (method >= CRC_FOLD_256 && size >= (size_t)2 * stride_256)
		return by_folding_256(&foldings[kind], crc, data, size);
#endif
#ifdef FOLDS_128
	if (method >= CRC_FOLD_128 && size >= stride_128)
		return by_folding_128(&foldings[kind], crc, data, size);
#endif
	return unfolded(kind, crc, data, size);
}
