#include "codec/digest.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

#include "codec/digest_methods.h"

static struct digest_methods md5_methods, sha256_methods;

static void find_methods(void)
{
	md5_find_methods(&md5_methods);
	sha256_find_methods(&sha256_methods);
}

const struct digest_methods *digest_methods(enum checksum_kind kind)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, find_methods);
	assert(kind == CHECKSUM_MD5 || kind == CHECKSUM_SHA256);
	return kind == CHECKSUM_MD5 ? &md5_methods : &sha256_methods;
}

const struct digest_method *digest_method_for(enum checksum_kind kind, size_t streams)
{
	assert(streams);
	const struct digest_method *method = digest_methods(kind)->all;
	while (method->lanes_min > streams)
		method++;
	return method;
}

void digest_run(const struct digest_method *method, struct digest_lane *const lanes[], size_t count,
                size_t blocks)
{
	assert(count >= method->lanes_min && count <= method->lanes_max);
	method->run(lanes, count, blocks);
	for (size_t i = 0; i < count; i++) {
		assert(blocks <= lanes[i]->blocks);
		lanes[i]->data += blocks * digest_block_size;
		lanes[i]->blocks -= blocks;
	}
}

static void run_alone(enum checksum_kind kind, struct digest_lane lane)
{
	if (lane.blocks)
		digest_run(digest_method_for(kind, 1), &(struct digest_lane *){&lane}, 1,
		           lane.blocks);
}

void digest_begin(struct digest *digest, enum checksum_kind kind)
{
	static const struct digest md5 = {CHECKSUM_MD5,
	                                  {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}};
	static const struct digest sha256 = {CHECKSUM_SHA256,
	                                     {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
	                                      0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
	assert(kind == CHECKSUM_MD5 || kind == CHECKSUM_SHA256);
	*digest = kind == CHECKSUM_MD5 ? md5 : sha256;
}

struct digest_lane digest_defer(struct digest *digest, const void *data, size_t size)
{
	struct digest_lane lane = {digest->words, data};
	if (!digest->kind || !size)
		return lane;
	size_t held = digest->size % digest_block_size;
	digest->size += size;
	if (held) {
		size_t added = min_u64(size, digest_block_size - held);
		memcpy(digest->tail + held, data, added);
		if (held + added < digest_block_size)
			return lane;
		run_alone(digest->kind, (struct digest_lane){digest->words, digest->tail, 1});
		lane.data += added;
		size -= added;
	}
	lane.blocks = size / digest_block_size;
	memcpy(digest->tail, lane.data + lane.blocks * digest_block_size, size % digest_block_size);
	return lane;
}

void digest_update(struct digest *digest, const void *data, size_t size)
{
	run_alone(digest->kind, digest_defer(digest, data, size));
}

struct checksum digest_end(struct digest *digest)
{
	static const uint8_t padding[digest_block_size] = {0x80};
	bool big_endian = digest->kind == CHECKSUM_SHA256;
	uint64_t bits = big_endian ? htobe64(8 * digest->size) : htole64(8 * digest->size);
	digest_update(digest, padding,
	              digest_block_size - (digest->size + sizeof(bits)) % digest_block_size);
	digest_update(digest, &bits, sizeof(bits));

	struct checksum checksum = {.kind = digest->kind};
	for (size_t i = 0; i < checksum_size(digest->kind) / sizeof(uint32_t); i++) {
		uint32_t word = big_endian ? htobe32(digest->words[i]) : htole32(digest->words[i]);
		memcpy(checksum.bytes + i * sizeof(word), &word, sizeof(word));
	}
	digest->kind = CHECKSUM_NONE;
	return checksum;
}
