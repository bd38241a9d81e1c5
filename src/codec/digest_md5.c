/* MD5's block function (RFC 1321), written once for a plain word and for vectors of any width. */
#include "codec/digest_methods.h"
#include "codec/digest_vectors.h"

static const uint32_t sines[64] = {
	0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613,
	0xfd469501, 0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193,
	0xa679438e, 0x49b40821, 0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d,
	0x02441453, 0xd8a1e681, 0xe7d3fbc8, 0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed,
	0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a, 0xfffa3942, 0x8771f681, 0x6d9d6122,
	0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70, 0x289b7ec6, 0xeaa127fa,
	0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665, 0xf4292244,
	0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
	0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb,
	0xeb86d391,
};
static const uint8_t rotations[4][4] = {
	{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
static const uint8_t first_words[4] = {0, 1, 5, 0}, word_strides[4] = {1, 5, 3, 7};

/* A compiler adds a constant that it knows last, which lengthens the chain from step to step. */
ROUNDS_PART const uint32_t *hidden_sines(void)
{
	const uint32_t *hidden = sines;
	__asm__ volatile("" : "+r"(hidden));
	return hidden;
}

/* Only `b` is fresh from the step before, so each function uses it as late as it can. */
#define MD5_ROUNDS(type, state, block)                                                             \
	do {                                                                                       \
		const uint32_t *constants = hidden_sines();                                        \
		type a = (state)[0], b = (state)[1], c = (state)[2], d = (state)[3];               \
		UNROLLED                                                                           \
		for (unsigned step = 0; step < 64; step++) {                                       \
			unsigned round = step / 16;                                                \
			unsigned word = (first_words[round] + word_strides[round] * step) % 16;    \
			a += (block)[word] + constants[step];                                      \
			if (round == 0)                                                            \
				a += ((c ^ d) & b) ^ d;                                            \
			else if (round == 1)                                                       \
				a = a + (c & ~d) + (b & d);                                        \
			else if (round == 2)                                                       \
				a += (c ^ d) ^ b;                                                  \
			else                                                                       \
				a += (~d | b) ^ c;                                                 \
			type next = ROTATE_LEFT(a, rotations[round][step % 4]) + b;                \
			a = d, d = c, c = b, b = next;                                             \
		}                                                                                  \
		(state)[0] += a, (state)[1] += b, (state)[2] += c, (state)[3] += d;                \
	} while (0)

typedef uint32_t loose_word __attribute__((aligned(1), may_alias));

static ROUNDS void run_plain(struct digest_lane *const lanes[], size_t count, size_t blocks)
{
	(void)count;
	uint32_t state[4];
	memcpy(state, lanes[0]->words, sizeof(state));
	for (const loose_word *block = (const void *)lanes[0]->data; blocks--; block += block_words)
		MD5_ROUNDS(uint32_t, state, block);
	memcpy(lanes[0]->words, state, sizeof(state));
}

DEFINE_LANES(run_4, , lanes_4, 4, MD5_ROUNDS)
DEFINE_LANES(run_8, , lanes_8, 4, MD5_ROUNDS)
#ifdef __x86_64__
DEFINE_LANES(run_avx2_8, AVX2, lanes_8, 4, MD5_ROUNDS)
DEFINE_LANES(run_avx2_16, AVX2, lanes_16, 4, MD5_ROUNDS)
DEFINE_LANES(run_avx512_8, AVX512, lanes_8, 4, MD5_ROUNDS)
DEFINE_LANES(run_avx512_16, AVX512, lanes_16, 4, MD5_ROUNDS)
#endif

void md5_find_methods(struct digest_methods *methods)
{
#ifdef __x86_64__
	if (has_avx512()) {
		digest_offer(methods, (struct digest_method){"AVX-512", 9, 16, run_avx512_16});
		digest_offer(methods, (struct digest_method){"AVX-512", 2, 8, run_avx512_8});
	}
	if (__builtin_cpu_supports("avx2")) {
		digest_offer(methods, (struct digest_method){"AVX2", 15, 16, run_avx2_16});
		digest_offer(methods, (struct digest_method){"AVX2", 2, 8, run_avx2_8});
	}
#endif
	digest_offer(methods, (struct digest_method){"128-bit vectors", 7, 8, run_8});
	digest_offer(methods, (struct digest_method){"128-bit vectors", 3, 4, run_4});
	digest_offer(methods, (struct digest_method){"plain", 1, 1, run_plain});
}
