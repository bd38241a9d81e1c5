/* SHA-256's block function (FIPS 180-4). */
#define OPENSSL_SUPPRESS_DEPRECATED /* only the older interface lets a state be set and read */
#include <openssl/sha.h>

#include "codec/digest_methods.h"
#include "codec/digest_vectors.h"

static void run_openssl(struct digest_lane *const lanes[], size_t count, size_t blocks)
{
	(void)count;
	SHA256_CTX context;
	SHA256_Init(&context);
	memcpy(context.h, lanes[0]->words, sizeof(context.h));
	SHA256_Update(&context, lanes[0]->data, blocks * digest_block_size);
	memcpy(lanes[0]->words, context.h, sizeof(context.h));
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define SHA_NI __attribute__((target("sha,sse4.1")))

static const _Alignas(16) uint32_t cube_roots[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
	0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
	0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
	0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
	0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
	0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
	0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
	0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
	0xc67178f2,
};

/* One stream in the registers of the SHA instructions. */
struct stream {
	__m128i abef, cdgh;
	__m128i schedule[4]; /* a ring of the last 16 words */
};

ROUNDS_PART SHA_NI void four_rounds(struct stream *stream, const uint8_t *block, unsigned step)
{
	__m128i *ring = stream->schedule, words;
	if (step < 4) {
		words = _mm_shuffle_epi8(
			_mm_loadu_si128((const __m128i *)block + step),
			_mm_set_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203));
	} else {
		__m128i last = ring[(step + 3) % 4];
		words = _mm_sha256msg1_epu32(ring[step % 4], ring[(step + 1) % 4]);
		words = _mm_add_epi32(words, _mm_alignr_epi8(last, ring[(step + 2) % 4], 4));
		words = _mm_sha256msg2_epu32(words, last);
	}
	ring[step % 4] = words;
	words = _mm_add_epi32(words, _mm_load_si128((const __m128i *)cube_roots + step));
	stream->cdgh = _mm_sha256rnds2_epu32(stream->cdgh, stream->abef, words);
	stream->abef =
		_mm_sha256rnds2_epu32(stream->abef, stream->cdgh, _mm_shuffle_epi32(words, 0x0e));
}

ROUNDS_PART SHA_NI struct stream load_stream(const uint32_t words[8])
{
	return (struct stream){(__m128i)(lanes_4){words[5], words[4], words[1], words[0]},
	                       (__m128i)(lanes_4){words[7], words[6], words[3], words[2]}};
}

ROUNDS_PART SHA_NI void add_stream(struct stream *stream, const struct stream *before)
{
	stream->abef = _mm_add_epi32(stream->abef, before->abef);
	stream->cdgh = _mm_add_epi32(stream->cdgh, before->cdgh);
}

ROUNDS_PART SHA_NI void store_stream(uint32_t words[8], const struct stream *stream)
{
	lanes_4 abef = (lanes_4)stream->abef, cdgh = (lanes_4)stream->cdgh;
	words[0] = abef[3], words[1] = abef[2], words[2] = cdgh[3], words[3] = cdgh[2];
	words[4] = abef[1], words[5] = abef[0], words[6] = cdgh[1], words[7] = cdgh[0];
}

/* Two streams fill the unit and the 16 registers: three or four are slower. */
static ROUNDS SHA_NI void run_pair(struct digest_lane *const lanes[], size_t count, size_t blocks)
{
	(void)count;
	const struct digest_lane first = *lanes[0], second = *lanes[1];
	struct stream one = load_stream(first.words), other = load_stream(second.words);
	for (size_t offset = 0; offset < blocks * digest_block_size; offset += digest_block_size) {
		struct stream one_before = one, other_before = other;
		UNROLLED
		for (unsigned step = 0; step < 16; step++) {
			four_rounds(&one, first.data + offset, step);
			four_rounds(&other, second.data + offset, step);
		}
		add_stream(&one, &one_before);
		add_stream(&other, &other_before);
	}
	store_stream(first.words, &one);
	store_stream(second.words, &other);
}

#define ROTATE_RIGHT(value, bits) ROTATE_LEFT(value, 32 - (bits))
#define MIX(value, first, second) (ROTATE_RIGHT(value, first) ^ ROTATE_RIGHT(value, second))

/* `block` becomes the ring of the last 16 words. */
#define SHA256_ROUNDS(type, state, block)                                                          \
	do {                                                                                       \
		__auto_type ring = (block);                                                        \
		type a = (state)[0], b = (state)[1], c = (state)[2], d = (state)[3];               \
		type e = (state)[4], f = (state)[5], g = (state)[6], h = (state)[7];               \
		for (unsigned i = 0; i < 16; i++)                                                  \
			ring[i] = ROTATE_LEFT(ring[i] & 0xff00ff00, 8) |                           \
			          ROTATE_RIGHT(ring[i] & 0x00ff00ff, 8);                           \
		for (unsigned first = 0; first < 64; first += 16) {                                \
			UNROLLED                                                                   \
			for (unsigned i = 0; i < 16; i++) {                                        \
				type early = ring[(i + 1) % 16], late = ring[(i + 14) % 16];       \
				if (first)                                                         \
					ring[i] += (MIX(early, 7, 18) ^ early >> 3) +              \
					           ring[(i + 9) % 16] +                            \
					           (MIX(late, 17, 19) ^ late >> 10);               \
				type sum = h + ring[i] + cube_roots[first + i] +                   \
				           (((f ^ g) & e) ^ g) +                                   \
				           (MIX(e, 6, 11) ^ ROTATE_RIGHT(e, 25));                  \
				h = g, g = f, f = e, e = d + sum;                                  \
				sum += (((a ^ b) & (b ^ c)) ^ b) +                                 \
				       (MIX(a, 2, 13) ^ ROTATE_RIGHT(a, 22));                      \
				d = c, c = b, b = a, a = sum;                                      \
			}                                                                          \
		}                                                                                  \
		(state)[0] += a, (state)[1] += b, (state)[2] += c, (state)[3] += d;                \
		(state)[4] += e, (state)[5] += f, (state)[6] += g, (state)[7] += h;                \
	} while (0)

DEFINE_LANES(run_avx2_8, AVX2, lanes_8, 8, SHA256_ROUNDS)
DEFINE_LANES(run_avx512_8, AVX512, lanes_8, 8, SHA256_ROUNDS)

static bool has_sha_ni(void)
{
	unsigned eax, ebx, ecx, edx;
	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx & bit_SHA;
}
#endif

void sha256_find_methods(struct digest_methods *methods)
{
#ifdef __x86_64__
	if (has_sha_ni())
		digest_offer(methods, (struct digest_method){"SHA-NI", 2, 2, run_pair});
	if (has_avx512())
		digest_offer(methods, (struct digest_method){"AVX-512", 3, 8, run_avx512_8});
	if (__builtin_cpu_supports("avx2"))
		digest_offer(methods, (struct digest_method){"AVX2", 4, 8, run_avx2_8});
#endif
	digest_offer(methods, (struct digest_method){"OpenSSL", 1, 1, run_openssl});
}
